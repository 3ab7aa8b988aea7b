//! The config file.

mod editor;
mod keep_alive;
mod model;
mod param_files;
mod plugins;
mod policy;
mod preset;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Deserializer};

pub use editor::Editor;
pub use keep_alive::KeepAlive;
pub use model::ModelConfig;
pub use plugins::{Grant, PluginConfig, Plugins};
pub use policy::Policy;
pub use preset::{PluginEntry, Preset};

use crate::limits::Limits;

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// Ollama's default.
const MAX_LOADED: NonZeroUsize = NonZeroUsize::new(3).unwrap();

#[derive(Debug, Default)]
pub struct Config {
    pub server: Server,
    /// The first is the default.
    pub models: Vec<ModelConfig>,
    /// The settings of every stored model, where nobody has chosen models.
    pub for_stored: Option<ModelConfig>,
    pub presets: Vec<Preset>,
    pub limits: Limits,
    pub plugins: Plugins,
    pub keys: Vec<Key>,
    /// Whether its file sets anything at all.
    pub has_settings: bool,
}

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    server: Server,
    models: Vec<ModelConfig>,
    presets: Vec<Preset>,
    limits: Limits,
    plugins: plugins::Section,
    policy: Vec<Policy>,
    keys: Vec<Key>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen: String,
    /// Whether it may listen beyond loopback without keys.
    pub allow_keyless: bool,
    pub threads: Option<NonZeroUsize>,
    /// Models in memory at once.
    pub max_loaded: NonZeroUsize,
    /// Web origins whose pages may use the server, beside its own.
    pub origins: Vec<String>,
    /// Names that a server without keys answers to, beside `localhost`.
    pub hosts: Vec<String>,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 8470)).to_string(),
            allow_keyless: false,
            threads: None,
            max_loaded: MAX_LOADED,
            origins: Vec::new(),
            hosts: Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    #[serde(deserialize_with = "sha256")]
    pub sha256: [u8; 32],
    /// Absent: all that are allowed.
    pub plugins: Option<Vec<String>>,
    /// Requests at once.
    pub max_requests: Option<NonZeroUsize>,
    /// Whether it may look inside the model. Absent: it may.
    pub inside: Option<bool>,
    /// Whether it may change how long a model stays loaded. Absent: as `inside`.
    pub unload: Option<bool>,
}

impl Config {
    /// The file at `path`, or the defaults.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Self::parse("", Path::new(""));
        };
        let read = || {
            let base = path.parent().unwrap_or(Path::new(""));
            Self::parse(&std::fs::read_to_string(path)?, base)
        };
        read().with_context(|| format!("config file {}", path.display()))
    }

    fn parse(text: &str, base: &Path) -> Result<Self> {
        let mut file: File = toml::from_str(text).map_err(|error| {
            // Without the line itself, which can hold a secret and goes to the log.
            let line = error.span().map(|span| format!("line {}: ", line_at(text, span.start)));
            anyhow!("{}{}", line.unwrap_or_default(), error.message())
        })?;
        for model in &mut file.models {
            model.base = base.to_owned();
        }
        file.presets.iter_mut().try_for_each(|preset| preset.read_plugins(base))?;
        let for_stored = file.models.is_empty().then(ModelConfig::default);
        if file.models.is_empty() {
            file.models.push(ModelConfig::from_source(DEFAULT_MODEL));
        }
        if let Some(name) = duplicate(file.keys.iter().map(|key| &key.name)) {
            bail!("two keys are named {name:?}");
        }
        let hashes = file.keys.iter().map(|key| &key.sha256);
        ensure!(duplicate(hashes).is_none(), "two keys have the same sha256");
        let config = Self {
            plugins: file.plugins.resolve(file.policy, text, base)?,
            limits: file.limits,
            server: file.server,
            models: file.models,
            for_stored,
            presets: file.presets,
            keys: file.keys,
            has_settings: text.parse::<toml::Table>().is_ok_and(|table| !table.is_empty()),
        };
        config.with_models_checked()
    }

    fn with_models_checked(mut self) -> Result<Self> {
        for preset in &mut self.presets {
            preset.name.truncate(untagged(&preset.name).len());
            ensure!(!preset.name.is_empty(), "a preset has an empty name");
        }
        let names = self.models.iter().flat_map(ModelConfig::names).map(String::as_str);
        if let Some(name) = duplicate(names.clone()) {
            bail!("two models are named {name:?}; give each a `name` of its own under [[models]]");
        }
        let models = HashSet::<&str>::from_iter(names.map(untagged));
        let presets = self.presets.iter().map(|preset| preset.name.as_str());
        if let Some(name) = duplicate(models.into_iter().chain(presets)) {
            bail!("two models or presets are named {name:?}");
        }
        if let [only] = &mut self.models[..] {
            only.stand_alone();
        }
        let preloaded = self.models.iter().filter(|model| model.preloads()).count();
        let most = self.server.max_loaded.get();
        ensure!(preloaded <= most, "{preloaded} models have `preload`, but max_loaded is {most}");
        Ok(self)
    }

    /// Keeps these models only, with their presets. Each is the configured one with this name or
    /// source, or else a new one.
    pub fn with_only(mut self, wanted: &[String]) -> Result<Self> {
        // The default is there only because the file has no model.
        let configured = if self.for_stored.take().is_some() { &[] } else { &self.models[..] };
        let select = |wanted: &String| {
            let new = ModelConfig::from_source(wanted);
            let source = new.source().ok();
            let has_source = |m: &&ModelConfig| source.is_some() && m.source().ok() == source;
            let by_name = configured.iter().find(|model| model.answers_to(wanted));
            by_name.or_else(|| configured.iter().find(has_source)).cloned().unwrap_or(new)
        };
        let models = Vec::from_iter(wanted.iter().map(select));
        self.presets.retain(|Preset { name, model, .. }| {
            let is_served = models.iter().any(|served| served.answers_to(model));
            if !is_served {
                tracing::warn!("the preset {name:?} is left out, because no --model is {model:?}");
            }
            is_served
        });
        Self { models, ..self }.with_models_checked()
    }

    /// Among several models, `context` doesn't hold for one that was trained on less.
    pub fn override_models(&mut self, context: Option<NonZeroUsize>, parallel: Option<usize>) {
        let is_lone = self.models.len() == 1 && self.for_stored.is_none();
        for model in self.models.iter_mut().chain(&mut self.for_stored) {
            model.parallel = parallel.or(model.parallel);
            if context.is_some() {
                (model.context, model.longest_context) = (context.filter(|_| is_lone), context);
            }
        }
    }
}

/// Ollama's clients add `:latest` to a name without a tag.
pub fn untagged(name: &str) -> &str {
    name.strip_suffix(":latest").unwrap_or(name)
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}

fn duplicate<T: Eq + std::hash::Hash + Copy>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    items.find(|&item| !seen.insert(item))
}

fn sha256<'de, D: Deserializer<'de>>(deserializer: D) -> Result<[u8; 32], D::Error> {
    let digits = String::deserialize(deserializer)?;
    let expected = |_| serde::de::Error::custom("expected a SHA-256, as 64 hex digits");
    hex::FromHex::from_hex(digits).map_err(expected)
}
