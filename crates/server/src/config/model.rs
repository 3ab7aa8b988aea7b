//! One entry of `[[models]]`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use logitbox_engine::ModelOptions;
use logitbox_models::{HubId, Source, StoredModel};
use serde::Deserialize;

use super::KeepAlive;
use crate::home;

/// Ollama's default.
const KEEP_ALIVE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub name: String,
    #[serde(default)]
    pub aliases: Vec<String>,
    source: String,
    preload: Option<bool>,
    keep_alive: Option<KeepAlive>,
    pub(super) context: Option<NonZeroUsize>,
    /// Where `context` is absent.
    #[serde(skip)]
    pub(super) longest_context: Option<NonZeroUsize>,
    cache_mb: Option<NonZeroUsize>,
    mmap: Option<bool>,
    pub(super) parallel: Option<usize>,
    queue: Option<usize>,
    exact: Option<bool>,
    own_kernels: Option<bool>,
    gpu_layers: Option<u32>,
    /// A Jinja file to use in place of the model's own template.
    chat_template: Option<PathBuf>,
    /// What that file holds.
    #[serde(skip)]
    pub template: Option<String>,
    /// What a path in `source` is relative to.
    #[serde(skip)]
    pub(super) base: PathBuf,
    /// In place of `source`, for a model that is offered because it is in the store.
    #[serde(skip)]
    stored: Option<StoredModel>,
}

impl ModelConfig {
    /// With default settings. A path is named by its last part, which tells clients of no folder.
    pub fn from_source(source: &str) -> Self {
        let is_path =
            matches!(Source::parse(source, "".as_ref()), Ok(Source::Gguf(_) | Source::Folder(..)));
        let last_part = Path::new(source).file_name().filter(|_| is_path);
        let name = last_part.map_or(source.into(), |part| part.to_string_lossy());
        Self {
            name: name.trim_end_matches(".gguf").to_owned(),
            source: source.to_owned(),
            ..Self::default()
        }
    }

    /// With these settings.
    pub fn of_stored(&self, model: StoredModel) -> Self {
        Self { name: model.name.clone(), stored: Some(model), ..self.clone() }
    }

    pub fn is_from_store(&self) -> bool {
        self.stored.is_some()
    }

    /// Whether a model that was loaded for one can serve the other.
    pub fn loads_as(&self, other: &Self) -> bool {
        let essence = |config: &Self| {
            let Self { name, source, base, stored, template, .. } = config.clone();
            let options = Self { queue: None, ..config.clone() }.options(None, 0);
            (name, source, base, stored, template, options)
        };
        essence(self) == essence(other)
    }

    /// From `file`, or else from the one that the config names.
    pub fn read_template(&mut self, file: Option<&Path>) -> Result<()> {
        let configured = self.chat_template.as_ref().map(|path| self.base.join(path));
        if let Some(path) = file.or(configured.as_deref()) {
            let read = || {
                let source =
                    std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned();
                logitbox_chat::compile_here(&source).map(|_| source).map_err(anyhow::Error::msg)
            };
            self.template =
                Some(read().with_context(|| format!("chat template {}", path.display()))?);
        }
        Ok(())
    }

    /// A server with one model has nothing to wait for, and no other use for its memory.
    pub(super) fn stand_alone(&mut self) {
        self.preload.get_or_insert(true);
    }

    pub fn preloads(&self) -> bool {
        self.preload == Some(true)
    }

    pub fn keep_alive(&self) -> Duration {
        let default = if self.preloads() { KeepAlive::FOR_EVER.0 } else { KEEP_ALIVE };
        self.keep_alive.map_or(default, |time| time.0)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> + Clone {
        [&self.name].into_iter().chain(&self.aliases)
    }

    pub fn answers_to(&self, name: &str) -> bool {
        let id = HubId::parse(name);
        self.names().any(|own| own == name || id.is_some() && HubId::parse(own) == id)
    }

    /// Where `source` points if it is a path.
    pub fn source_path(&self) -> PathBuf {
        self.base.join(&self.source)
    }

    /// A folder that was imported can also be named as the store lists it.
    pub fn source(&self) -> Result<Source> {
        if let Some(stored) = &self.stored {
            return Ok(stored.source());
        }
        let by_name = || Some(home::store().ok()?.find(&self.source).ok()?.source());
        Ok(Source::parse(&self.source, &self.base).or_else(|error| by_name().ok_or(error))?)
    }

    /// `queue` holds unless it has its own.
    pub fn options(&self, threads: Option<NonZeroUsize>, queue: usize) -> ModelOptions {
        let mut options = ModelOptions::default();
        options.threads = threads;
        options.context = self.context;
        options.longest_context = self.longest_context;
        options.cache_mb = self.cache_mb;
        options.mmap = self.mmap.unwrap_or(options.mmap);
        options.gpu_layers = self.gpu_layers;
        options.parallel = self.parallel.unwrap_or(options.parallel);
        options.queue = self.queue.unwrap_or(queue);
        options.exact = self.exact.unwrap_or(options.exact);
        options.own_kernels = self.own_kernels.unwrap_or(options.own_kernels);
        options
    }
}
