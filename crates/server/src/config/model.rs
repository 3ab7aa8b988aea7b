//! One entry of `[[models]]`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use logitbox_engine::ModelOptions;
use logitbox_models::Source;
use serde::Deserialize;

use super::KeepAlive;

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
    context: Option<NonZeroUsize>,
    parallel: Option<usize>,
    pub queue: Option<usize>,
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
}

impl ModelConfig {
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

    /// From `file`, or else from the one that the config names.
    pub fn read_template(&mut self, file: Option<&Path>) -> Result<()> {
        let configured = self.chat_template.as_ref().map(|path| self.base.join(path));
        if let Some(path) = file.or(configured.as_deref()) {
            let read = || {
                let source =
                    std::fs::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned();
                logitbox_chat::check_template(&source).map(|()| source).map_err(anyhow::Error::msg)
            };
            self.template =
                Some(read().with_context(|| format!("chat template {}", path.display()))?);
        }
        Ok(())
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
