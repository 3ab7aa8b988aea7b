use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};
use futures_lite::future::block_on;
use serde_json::Value;

use crate::catalog::Catalog;
use crate::config::{self, Config, DEFAULT_MODEL};
use crate::error::{ApiError, Code};
use crate::native::request::{ChatMessage, GenerateRequest, PluginEntry};
use crate::native::response::{ErrorBody, Reply};
use crate::service::{Caller, Service, unknown};
use crate::terminal::printable;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Run {
    /// A GGUF file, a safetensors folder, or a Hugging Face id (owner/name[:Q4_K_M]).
    #[arg(long, value_name = "M", default_value = DEFAULT_MODEL)]
    model: String,
    /// A plugin and its params, as JSON or as @FILE. Plugins run in the order given.
    #[arg(long, value_name = "NAME|FILE.wasm[=JSON]", value_parser = parse_plugin)]
    plugin: Vec<PluginFlag>,
    /// Continue PROMPT as it is, and don't send it as a chat message.
    #[arg(long)]
    raw: bool,
    /// Fixes the output [default: random].
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// 0 is greedy [default: 1].
    #[arg(long, value_name = "T")]
    temperature: Option<f32>,
    /// The most to generate [default: 256].
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// Threads for the model [default: one per core].
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print the response of /v1/generate.
    #[arg(long)]
    json: bool,
    prompt: String,
}

#[derive(Clone)]
struct PluginFlag {
    name_or_file: String,
    params: Option<Value>,
}

fn parse_plugin(flag: &str) -> Result<PluginFlag, String> {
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

impl Run {
    pub fn run(self) -> Result<()> {
        let json = self.json;
        let result = self.generate();
        if let Some(error) = result.as_ref().err().and_then(|e| e.downcast_ref::<ApiError>())
            && json
        {
            print_json(&ErrorBody { error })?;
        }
        result
    }

    fn generate(self) -> Result<()> {
        let (catalog, plugins) = load_plugins(self.plugin)?;
        let model = config::Model::from_source(&self.model);
        let mut options = model.options(self.threads);
        options.parallel = 1;
        let service = Service::load([(&model, options)], catalog)?;

        let mut request = GenerateRequest {
            plugins: Some(plugins),
            seed: self.seed,
            temperature: self.temperature,
            max_tokens: self.max_tokens,
            ..GenerateRequest::default()
        };
        if self.raw {
            request.prompt = Some(self.prompt.into());
        } else {
            let (role, content) = ("user".into(), self.prompt);
            request.messages = Some(vec![ChatMessage { role, content }]);
        }
        let reply = request.start(&service, &Caller::default())?;
        match self.json {
            true => print_json(&block_on(reply.whole())?),
            false => print_stream(reply),
        }
    }
}

/// Loads only the plugins that were named.
fn load_plugins(flags: Vec<PluginFlag>) -> Result<(Catalog, Vec<PluginEntry>)> {
    let bundled = Config::load(None)?.plugins;
    let is_named = |name: &String| flags.iter().any(|flag| flag.name_or_file == *name);
    let mut catalog = Catalog::load(bundled.allowed.iter().filter(|(name, _)| is_named(name)))?;
    let mut entries: Vec<PluginEntry> = Vec::new();
    for PluginFlag { name_or_file, params } in flags {
        if name_or_file.contains(['.', '/', '\\']) {
            let plugin = catalog.load_file(name_or_file.as_ref(), &bundled.limits)?;
            catalog.plugins.insert(name_or_file.clone(), plugin);
        }
        let plugin = catalog.plugins.get(&name_or_file).ok_or_else(|| {
            unknown(Code::UnknownPlugin, "plugin", &name_or_file, bundled.allowed.keys())
                .with_plugin(&name_or_file)
        })?;
        let mut id = plugin.manifest().name.clone();
        if entries.iter().any(|entry| entry.id.as_ref() == Some(&id)) {
            id = format!("{id}#{}", entries.len() + 1);
        }
        entries.push(PluginEntry { name: name_or_file, id: Some(id), params });
    }
    Ok((catalog, entries))
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string(value).context("cannot write the response")?;
    Ok(writeln!(std::io::stdout(), "{json}")?)
}

fn print_stream(mut reply: Reply) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let mut line_is_open = false;
    let ending = loop {
        let output = match block_on(reply.next()) {
            Ok(output) => output,
            Err(error) => break Err(error),
        };
        let text = if out.is_terminal() { printable(&output.text) } else { output.text };
        out.write_all(text.as_bytes())?;
        out.flush()?;
        line_is_open = text.chars().last().map_or(line_is_open, |last| last != '\n');
        for event in output.events.iter().flatten() {
            eprintln!("{}", printable(&serde_json::to_string(event)?));
        }
        if let Some(totals) = output.totals {
            break Ok(totals.finish_reason);
        }
    };
    if line_is_open {
        writeln!(out)?;
    }
    if ending? == "length" {
        eprintln!("[cut short by --max-tokens or the context window]");
    }
    Ok(())
}
