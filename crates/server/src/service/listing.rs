//! A model that the server offers, loaded or not.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use logitbox_engine::{Engine, ModelOptions};
use logitbox_models::Card;
use parking_lot::Mutex;

use super::pool::{Lease, Refusal, Terms};
use super::{LoadedModel, ModelPool};
use crate::config::ModelConfig;
use crate::home;

pub struct Listing {
    pub config: ModelConfig,
    pub options: ModelOptions,
    residence: Arc<Residence>,
}

/// A model's place in the pool. It outlasts a reload that leaves the model as it is, and the model
/// is unloaded once no listing has it.
struct Residence {
    pool: Arc<ModelPool>,
    index: usize,
    /// Its file as it was last found.
    found: Mutex<Option<(PathBuf, Arc<Card>)>>,
    /// Whether its file was missing or didn't load, the last time that was tried.
    has_failed: AtomicBool,
}

impl Drop for Residence {
    fn drop(&mut self) {
        self.pool.set_terms(self.index, Terms { keep_alive: Duration::ZERO, most_waiting: 0 });
    }
}

fn terms(config: &ModelConfig, options: &ModelOptions) -> Terms {
    let most_waiting = options.parallel.saturating_add(options.queue).max(1);
    Terms { keep_alive: config.keep_alive(), most_waiting }
}

impl Listing {
    /// It shares its place with an `earlier` one that loads the same.
    pub(super) fn new(
        config: ModelConfig,
        options: ModelOptions,
        pool: &Arc<ModelPool>,
        earlier: &[Arc<Self>],
    ) -> Self {
        let residence = match earlier.iter().find(|earlier| earlier.config.loads_as(&config)) {
            Some(earlier) => Arc::clone(&earlier.residence),
            None => {
                let index = pool.add(terms(&config, &options));
                let (found, has_failed) = Default::default();
                Arc::new(Residence { pool: Arc::clone(pool), index, found, has_failed })
            }
        };
        Self { config, options, residence }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// It fetches nothing, so it is `None` for a configured model until `find` has succeeded.
    pub fn card(&self) -> Option<Arc<Card>> {
        let found = if self.config.is_from_store() { self.find().ok() } else { self.found() };
        found.map(|(_, card)| card)
    }

    /// Puts its idle time and its queue in force.
    pub(super) fn apply_terms(&self) {
        self.residence.pool.set_terms(self.residence.index, terms(&self.config, &self.options));
    }

    /// Blocks until the model is loaded, unless it is no longer wanted. The request has `held` already.
    pub(super) fn lease(
        &self,
        held: &[&Lease<LoadedModel>],
        is_wanted: impl Fn() -> bool,
    ) -> Result<Lease<LoadedModel>, Refusal> {
        let load = || self.noting(LoadedModel::load(self)).map_err(|error| format!("{error:#}"));
        self.residence.pool.lease(self.residence.index, held, is_wanted, load)
    }

    /// Unloads the model now, or once it is no longer in use. This blocks.
    pub fn dismiss(&self) {
        self.residence.pool.dismiss(self.residence.index);
    }

    /// For a loaded model, how long it stays if no request comes.
    pub fn time_left(&self) -> Option<Duration> {
        self.residence.pool.time_left(self.residence.index)
    }

    /// Takes a quick look at a loaded model, which doesn't count as a use.
    pub(super) fn peek<T>(&self, look: impl FnOnce(&Engine) -> T) -> Option<T> {
        self.residence.pool.peek(self.residence.index, |model| look(model.engine()))
    }

    pub(super) fn is_failing(&self) -> bool {
        let has_failed = self.residence.has_failed.load(Ordering::Relaxed);
        self.peek(Engine::is_running).map_or(has_failed, |is_running| !is_running)
    }

    fn noting<T>(&self, outcome: Result<T>) -> Result<T> {
        self.residence.has_failed.store(outcome.is_err(), Ordering::Relaxed);
        outcome
    }

    /// The operator's chat template, or else the model's own.
    pub fn template<'a>(&'a self, card: &'a Card) -> Option<&'a str> {
        self.config.template.as_deref().or(card.chat_template())
    }

    /// Tokens per sequence. Before a load it isn't known whether memory will shorten that.
    pub fn window(&self, card: &Card) -> usize {
        self.peek(Engine::window).unwrap_or(self.options.window(card.trained_context()))
    }

    /// The model's file and what it says, fetched or imported if need be. A loaded model is described
    /// as it was loaded, whatever has happened to its file since.
    pub fn find(&self) -> Result<(PathBuf, Arc<Card>)> {
        let is_current = |(path, card): &(PathBuf, Arc<Card>)| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time == card.modified)
        };
        if let Some(found) = self.found().filter(|f| self.time_left().is_some() || is_current(f)) {
            return Ok(found);
        }
        let read = || {
            let path = home::model_file(&self.config.source()?)?;
            Ok((path.clone(), Arc::new(Card::read(&path)?)))
        };
        let found = self.noting(read())?;
        *self.residence.found.lock() = Some(found.clone());
        Ok(found)
    }

    /// `reason` without the folders of this machine, which are no client's business.
    pub fn without_folders(&self, reason: &str) -> String {
        let file = self.found().map(|(path, _)| path);
        let source = self.config.source_path();
        let home = home::home().ok();
        let folders = [file.as_deref().and_then(Path::parent), source.parent(), home.as_deref()];
        let folders = folders.into_iter().flatten().filter(|folder| folder.is_absolute());
        let folders = folders.filter(|folder| folder.parent().is_some());
        folders.fold(reason.to_owned(), |reason, folder| {
            reason.replace(&*folder.to_string_lossy(), "…")
        })
    }

    fn found(&self) -> Option<(PathBuf, Arc<Card>)> {
        self.residence.found.lock().clone()
    }
}
