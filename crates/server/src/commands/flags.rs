//! The flags that the commands which load a model share.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use logitbox_sandbox::{Plugin, Power};
use serde_json::Value;

use crate::api::native::generate::GenerateRequest;
use crate::api::native::prompt::ChatMessage;
use crate::api::tokens::TextOrIds;
use crate::catalog::Catalog;
use crate::config::{Config, DEFAULT_MODEL, Grant, ModelConfig, PluginEntry};
use crate::error::Code;
use crate::service::{Caller, Service, unknown};

#[derive(clap::Args)]
pub struct LoadFlags {
    /// A GGUF file, a safetensors folder, a stored model, or a Hugging Face id (owner/name[:Q4_K_M]).
    #[arg(long, value_name = "M", default_value = DEFAULT_MODEL)]
    model: String,
    /// A Jinja file to use in place of the model's own chat template.
    #[arg(long, value_name = "FILE")]
    chat_template: Option<PathBuf>,
    /// Tokens of prompt and output together [default: the model's own, up to 32768].
    #[arg(long, value_name = "N")]
    context: Option<NonZeroUsize>,
    /// Threads for the model [default: one per free core].
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl LoadFlags {
    pub fn load_with(&self, catalog: Catalog) -> Result<Caller> {
        let has_companions = |plugin: &Plugin| plugin.powers().contains(&Power::Companions);
        self.load_beside(catalog.plugins.values().any(has_companions), catalog)
    }

    /// With `offers_stored`, a plugin can name any stored model.
    pub fn load_beside(&self, offers_stored: bool, catalog: Catalog) -> Result<Caller> {
        let mut config = Config::default().with_only(std::slice::from_ref(&self.model))?;
        config.override_models(self.context, Some(1));
        if offers_stored {
            config.for_stored = Some(ModelConfig::default());
        }
        config.server.threads = self.threads;
        config.models[0].read_template(self.chat_template.as_deref())?;
        Ok(Service::new(&config, catalog)?.start()?.caller())
    }
}

#[derive(clap::Args)]
pub struct ModelFlags {
    #[command(flatten)]
    source: LoadFlags,
    /// Print the result as JSON.
    #[arg(long)]
    pub json: bool,
}

impl ModelFlags {
    pub fn load(&self) -> Result<Caller> {
        self.source.load_with(Catalog::load([])?)
    }
}

pub fn user_message(content: String) -> ChatMessage {
    ChatMessage::new("user", content)
}

/// A request's `prompt` and `messages`.
pub fn prompt_fields(text: String, chat: bool) -> (Option<TextOrIds>, Option<Vec<ChatMessage>>) {
    match chat {
        true => (None, Some(vec![user_message(text)])),
        false => (Some(TextOrIds::Text(text)), None),
    }
}

#[derive(clap::Args)]
pub struct SamplingFlags {
    /// A plugin and its params, as JSON or as @FILE. Plugins run in the order given.
    #[arg(long, value_name = "NAME|FILE.wasm[=JSON]", value_parser = parse_plugin)]
    pub plugin: Vec<PluginFlag>,
    /// A system message.
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// Whether the model reasons before it answers [default: as its template has it].
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    pub think: Option<bool>,
    /// Fixes the output [default: random].
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// 0 is greedy [default: 1].
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// Keep this many tokens.
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Keep the fewest best tokens whose probabilities reach this sum.
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Keep tokens with at least this share of the best one's probability.
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,
    /// The stages' names, in the order that they run.
    #[arg(long, value_name = "STAGE,…", value_delimiter = ',')]
    order: Option<Vec<String>>,
    /// The most to generate [default: 256 for run and eval, 1 for inspect, no limit for chat].
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
}

impl SamplingFlags {
    /// Without a prompt or plugins.
    pub fn request(&self) -> GenerateRequest {
        GenerateRequest {
            thinking: self.think,
            seed: self.seed,
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            order: self.order.clone(),
            max_tokens: self.max_tokens,
            ..GenerateRequest::default()
        }
    }

    pub fn system_message(&self) -> Option<ChatMessage> {
        Some(ChatMessage::new("system", self.system.clone()?))
    }
}

#[derive(clap::Args)]
pub struct GenerateFlags {
    #[command(flatten)]
    sampling: SamplingFlags,
    /// Continue PROMPT as it is, and don't send it as a chat message.
    #[arg(long, conflicts_with_all = ["system", "think"])]
    pub raw: bool,
    /// Token ids to take in place of the first draws.
    #[arg(long, value_name = "ID,…", value_delimiter = ',')]
    forced: Option<Vec<u32>>,
    #[command(flatten)]
    pub model: ModelFlags,
}

impl GenerateFlags {
    /// The request without a prompt or plugins.
    pub fn settings(&self) -> GenerateRequest {
        GenerateRequest { forced: self.forced.clone().map(Into::into), ..self.sampling.request() }
    }

    /// The request without plugins.
    pub fn request(&self, prompt: String) -> GenerateRequest {
        let mut request = self.settings();
        (request.prompt, request.messages) = prompt_fields(prompt, !self.raw);
        if let Some(messages) = &mut request.messages {
            messages.splice(..0, self.sampling.system_message());
        }
        request
    }

    /// Loads the model and the plugins.
    pub fn load(&self, prompt: String) -> Result<(Caller, GenerateRequest)> {
        let (catalog, plugins) = load_plugins(self.sampling.plugin.clone())?;
        let request = GenerateRequest { plugins: Some(plugins), ..self.request(prompt) };
        Ok((self.model.source.load_with(catalog)?, request))
    }
}

#[derive(Clone)]
pub struct PluginFlag {
    name_or_file: String,
    params: Option<Value>,
}

pub fn parse_plugin(flag: &str) -> Result<PluginFlag, String> {
    let (name_or_file, params) = match flag.split_once('=') {
        // A path may hold an `=` of its own.
        Some(_) if Path::new(flag).is_file() => (flag, None),
        Some((name_or_file, params)) => (name_or_file, Some(params)),
        None => (flag, None),
    };
    let read = |params: &str| {
        let json = match params.strip_prefix('@') {
            Some(path) => std::fs::read_to_string(path).map_err(|e| format!("{path}: {e}"))?,
            None => params.to_owned(),
        };
        let parsed = serde_json::from_str(json.trim_start_matches('\u{feff}'));
        parsed.map_err(|error| format!("the params are not JSON: {error}"))
    };
    Ok(PluginFlag { name_or_file: name_or_file.to_owned(), params: params.map(read).transpose()? })
}

/// Loads only the plugins that were named.
pub fn load_plugins(flags: Vec<PluginFlag>) -> Result<(Catalog, Vec<PluginEntry>)> {
    let bundled = Config::load(None)?.plugins;
    let is_named = |name: &String| flags.iter().any(|flag| flag.name_or_file == *name);
    let mut catalog = Catalog::load(bundled.allowed.iter().filter(|(name, _)| is_named(name)))?;
    let mut entries: Vec<PluginEntry> = Vec::new();
    for PluginFlag { name_or_file, params } in flags {
        if name_or_file.contains(['.', '/', '\\']) {
            let plugin = catalog.load_file(name_or_file.as_ref(), &bundled.limits)?;
            catalog.plugins.insert(name_or_file.clone(), plugin);
            catalog.grants.insert(name_or_file.clone(), Grant::all());
        }
        let plugin = catalog.plugins.get(&name_or_file).ok_or_else(|| {
            unknown(Code::UnknownPlugin, "plugin", &name_or_file, bundled.allowed.keys())
                .with_plugin(&name_or_file)
        })?;
        let mut id = plugin.manifest().name.clone();
        if entries.iter().any(|entry| entry.id.as_ref() == Some(&id)) {
            id = format!("{id}#{}", entries.len() + 1);
        }
        entries.push(PluginEntry { name: name_or_file, id: Some(id), params, scope: None });
    }
    Ok((catalog, entries))
}
