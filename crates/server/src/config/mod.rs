//! The config file.

mod keep_alive;
mod plugins;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use logitbox_engine::ModelOptions;
use logitbox_models::Source;
use serde::{Deserialize, Deserializer};

pub use keep_alive::KeepAlive;
pub use plugins::{PluginConfig, Plugins};

pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// Ollama's defaults.
const KEEP_ALIVE: Duration = Duration::from_secs(300);
const MAX_LOADED: NonZeroUsize = NonZeroUsize::new(3).unwrap();

#[derive(Debug, Default)]
pub struct Config {
    pub server: Server,
    /// The first is the default.
    pub models: Vec<Model>,
    pub plugins: Plugins,
    pub keys: Vec<Key>,
}

/// The file as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    server: Server,
    models: Vec<Model>,
    plugins: plugins::Section,
    keys: Vec<Key>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub listen: String,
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
            threads: None,
            max_loaded: MAX_LOADED,
            origins: Vec::new(),
            hosts: Vec::new(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub name: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    source: String,
    preload: Option<bool>,
    keep_alive: Option<KeepAlive>,
    context: Option<NonZeroUsize>,
    parallel: Option<usize>,
    queue: Option<usize>,
    exact: Option<bool>,
    own_kernels: Option<bool>,
    gpu_layers: Option<u32>,
    /// What a path in `source` is relative to.
    #[serde(skip)]
    base: PathBuf,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    #[serde(deserialize_with = "sha256")]
    pub sha256: [u8; 32],
    /// Absent: all that are allowed.
    pub plugins: Option<Vec<String>>,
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
        let mut file: File = toml::from_str(text)?;
        for model in &mut file.models {
            model.base = base.to_owned();
        }
        if file.models.is_empty() {
            file.models.push(Model::from_source(DEFAULT_MODEL));
        }
        if let Some(name) = duplicate(file.models.iter().flat_map(Model::names)) {
            bail!("two models are named {name:?}");
        }
        if let [only] = &mut file.models[..] {
            only.stand_alone();
        }
        let preloaded = file.models.iter().filter(|model| model.preloads()).count();
        let most = file.server.max_loaded.get();
        ensure!(preloaded <= most, "{preloaded} models have `preload`, but max_loaded is {most}");
        if let Some(name) = duplicate(file.keys.iter().map(|key| &key.name)) {
            bail!("two keys are named {name:?}");
        }
        let hashes = file.keys.iter().map(|key| &key.sha256);
        ensure!(duplicate(hashes).is_none(), "two keys have the same sha256");
        Ok(Self {
            plugins: file.plugins.resolve(text, base)?,
            server: file.server,
            models: file.models,
            keys: file.keys,
        })
    }

    /// Keeps one model only: the configured one with this name or source, or else a new one.
    pub fn select_model(&mut self, wanted: &str) {
        let new = Model::from_source(wanted);
        let source = new.source().ok();
        let has_source = |model: &Model| source.is_some() && model.source().ok() == source;
        let by_name = self.models.iter().position(|model| model.answers_to(wanted));
        let found = by_name.or_else(|| self.models.iter().position(has_source));
        self.models = vec![found.map_or(new, |index| self.models.swap_remove(index))];
        self.models[0].stand_alone();
    }
}

impl Model {
    /// With default settings. A path is named by its last part, which tells clients of no folder.
    pub fn from_source(source: &str) -> Self {
        let path = Path::new(source);
        let last_part = path.file_name().filter(|_| path.exists());
        let name = last_part.map_or(source.into(), |part| part.to_string_lossy());
        Self {
            name: name.trim_end_matches(".gguf").to_owned(),
            source: source.to_owned(),
            ..Self::default()
        }
    }

    /// A server with one model has nothing to wait for, and no other use for its memory.
    pub fn stand_alone(&mut self) {
        self.preload.get_or_insert(true);
    }

    pub fn preloads(&self) -> bool {
        self.preload == Some(true)
    }

    pub fn keep_alive(&self) -> Duration {
        let default = if self.preloads() { KeepAlive::FOR_EVER.0 } else { KEEP_ALIVE };
        self.keep_alive.map_or(default, |time| time.0)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.aliases)
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    /// Where `source` points if it is a path.
    pub fn source_path(&self) -> PathBuf {
        self.base.join(&self.source)
    }

    pub fn source(&self) -> Result<Source> {
        Ok(Source::parse(&self.source, &self.base)?)
    }

    pub fn options(&self, threads: Option<NonZeroUsize>) -> ModelOptions {
        let mut options = ModelOptions::default();
        options.threads = threads;
        options.context = self.context;
        options.gpu_layers = self.gpu_layers;
        options.parallel = self.parallel.unwrap_or(options.parallel);
        options.queue = self.queue.unwrap_or(options.queue);
        options.exact = self.exact.unwrap_or(options.exact);
        options.own_kernels = self.own_kernels.unwrap_or(options.own_kernels);
        options
    }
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
