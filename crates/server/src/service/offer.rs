//! The names that a request can choose from: configured models, stored models and presets.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{Listing, ModelPool};
use crate::config::{Config, ModelConfig, Preset, untagged};
use crate::home;

pub struct Offer {
    pool: Arc<ModelPool>,
    threads: Option<NonZeroUsize>,
    queue: usize,
    /// The first is the default.
    configured: Vec<Arc<Listing>>,
    /// The settings of the store's models, if they are offered.
    for_stored: Option<ModelConfig>,
    /// As the store was when it was last read.
    stored: Mutex<Vec<Arc<Listing>>>,
    presets: Vec<Arc<Preset>>,
}

/// What one name stands for.
#[derive(Clone)]
pub struct Offered {
    pub listing: Arc<Listing>,
    pub preset: Option<Arc<Preset>>,
}

impl Offered {
    pub fn name(&self) -> &str {
        self.preset.as_ref().map_or(self.listing.name(), |preset| &preset.name)
    }
}

impl Offer {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let pool = Arc::new(ModelPool::new(config.server.max_loaded.get())?);
        Self::with(pool, config.server.threads, Vec::new(), config)
    }

    /// For a reload. A model whose source and settings are the same stays in memory.
    pub(super) fn successor(&self, config: &Config) -> Result<Self> {
        Self::with(Arc::clone(&self.pool), self.threads, self.models(), config)
    }

    fn with(
        pool: Arc<ModelPool>,
        threads: Option<NonZeroUsize>,
        earlier: Vec<Arc<Listing>>,
        config: &Config,
    ) -> Result<Self> {
        let mut offer = Self {
            pool,
            threads,
            queue: config.limits.queue,
            configured: Vec::new(),
            for_stored: config.for_stored.clone(),
            stored: Mutex::default(),
            presets: config.presets.iter().cloned().map(Arc::new).collect(),
        };
        let listing = |model: &ModelConfig| offer.listing(model.clone(), &earlier);
        offer.configured = config.models.iter().map(listing).collect();
        offer.stored = Mutex::new(offer.read_store(&earlier)?);
        for Preset { name, model, .. } in &config.presets {
            let names = || Vec::from_iter(offer.models().iter().map(|own| own.name().to_owned()));
            offer.model(model).with_context(|| {
                format!(
                    "the preset {name:?}: there is no model {model:?}; available: {}{}",
                    names().join(", "),
                    offer.advice()
                )
            })?;
        }
        Ok(offer)
    }

    fn listing(&self, config: ModelConfig, earlier: &[Arc<Listing>]) -> Arc<Listing> {
        let options = config.options(self.threads, self.queue);
        Arc::new(Listing::new(config, options, &self.pool, earlier))
    }

    fn read_store(&self, earlier: &[Arc<Listing>]) -> Result<Vec<Arc<Listing>>> {
        let Some(settings) = &self.for_stored else {
            return Ok(Vec::new());
        };
        let mut stored = home::store()?.list()?;
        stored
            .retain(|model| !self.configured.iter().any(|own| own.config.answers_to(&model.name)));
        Ok(stored.into_iter().map(|m| self.listing(settings.of_stored(m), earlier)).collect())
    }

    pub(super) fn configured(&self) -> &[Arc<Listing>] {
        &self.configured
    }

    /// Whether the operator chose one model at most, whatever else is in the store.
    pub fn has_lone_model(&self) -> bool {
        self.configured.len() == 1
    }

    /// For a name that it doesn't have.
    pub(super) fn advice(&self) -> &'static str {
        if self.for_stored.is_some() { ". `logitbox pull` adds one" } else { "" }
    }

    /// The default first. Where the store is offered, this reads its folders.
    pub fn models(&self) -> Vec<Arc<Listing>> {
        let mut stored = self.stored.lock();
        match self.read_store(&stored) {
            Ok(current) => *stored = current,
            Err(error) => tracing::error!(reason = format!("{error:#}"), "cannot read the store"),
        }
        [&self.configured[..], &stored].concat()
    }

    /// The models, and then the presets.
    pub(super) fn all(&self) -> Vec<Offered> {
        let models = self.models();
        let of_preset = |preset: &Arc<Preset>| {
            let listing = named(&models, &preset.model)?;
            Some(Offered { listing, preset: Some(Arc::clone(preset)) })
        };
        let is_free = |listing: &&Arc<Listing>| self.preset(listing.name()).is_none();
        let plain = models.iter().filter(is_free).cloned();
        let plain = plain.map(|listing| Offered { listing, preset: None });
        plain.chain(self.presets.iter().filter_map(of_preset)).collect()
    }

    /// No name is the default model's.
    pub fn find(&self, name: Option<&str>) -> Option<Offered> {
        let preset = name.and_then(|name| self.preset(name)).cloned();
        let listing = match preset.as_ref().map(|preset| preset.model.as_str()).or(name) {
            Some(name) => self.model(name)?,
            None => Arc::clone(&self.configured[0]),
        };
        Some(Offered { listing, preset })
    }

    fn preset(&self, name: &str) -> Option<&Arc<Preset>> {
        self.presets.iter().find(|preset| preset.name == untagged(name))
    }

    fn model(&self, name: &str) -> Option<Arc<Listing>> {
        named(&self.configured, name).or_else(|| named(&self.models(), name))
    }
}

fn named(models: &[Arc<Listing>], name: &str) -> Option<Arc<Listing>> {
    let find = |name| models.iter().find(|model| model.config.answers_to(name));
    find(name).or_else(|| find(untagged(name))).cloned()
}
