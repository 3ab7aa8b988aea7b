//! A loaded model, and the plugins that are prepared for its vocabulary.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use logitbox_engine::{Engine, Vocabulary};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::stages::Prepared;
use super::{Listing, Rules};
use crate::home;

type Version = (Weak<Rules>, Arc<Prepared>);

pub struct Model {
    name: String,
    engine: Engine,
    parallel: usize,
    /// For each version of the rules that a request may still hold.
    plugins: Mutex<Vec<Version>>,
    /// The weights, open since the load in case the path is replaced, and their hash once asked for.
    file: Mutex<(File, Option<String>)>,
}

impl Model {
    pub(super) fn load(listing: &Listing) -> Result<Self> {
        let (name, parallel) = (listing.name().to_owned(), listing.options.parallel);
        let path = home::checked_model_file(&listing.config.source()?)?;
        let engine = Engine::load(&path, &listing.options)?;
        let file = Mutex::new((File::open(&path)?, None));
        let (context, exact) = (engine.window(), engine.is_exact());
        let threads = listing.options.thread_count();
        tracing::info!(model = name, context, parallel, threads, exact, "loaded");
        Ok(Self { name, engine, parallel, plugins: Mutex::default(), file })
    }

    pub(super) fn plugins(&self, rules: &Arc<Rules>) -> Arc<Prepared> {
        let mut versions = self.plugins.lock();
        versions.retain(|(version, _)| version.strong_count() > 0);
        let version = Arc::downgrade(rules);
        let place = versions.iter().position(|(known, _)| known.ptr_eq(&version));
        let place = place.unwrap_or_else(|| {
            versions.push((version, Arc::new(Prepared::new(rules, self.engine.tokenizer()))));
            versions.len() - 1
        });
        Arc::clone(&versions[place].1)
    }

    /// Whether the plugins that the operator named work with it.
    pub fn check(&self, rules: &Arc<Rules>) -> Result<()> {
        self.check_plugins(rules, |name| !rules.catalog.deferred.contains(name))
    }

    pub fn check_all(&self, rules: &Arc<Rules>) -> Result<()> {
        self.check_plugins(rules, |_| true)
    }

    fn check_plugins(&self, rules: &Arc<Rules>, is_wanted: impl Fn(&String) -> bool) -> Result<()> {
        if self.engine.check_generates().is_err() {
            return Ok(());
        }
        let names = rules.catalog.plugins.keys().filter(|name| is_wanted(name));
        self.plugins(rules)
            .check(rules, names)
            .with_context(|| format!("for the model {:?}", self.name))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Sequences at once.
    pub fn parallel(&self) -> usize {
        self.parallel
    }

    /// Of the GGUF file, in hex. The first call reads all of it.
    pub fn sha256(&self) -> io::Result<String> {
        let (file, known) = &mut *self.file.lock();
        if let Some(hash) = known {
            return Ok(hash.clone());
        }
        let mut hash = Sha256::new();
        file.rewind()?;
        io::copy(file, &mut hash)?;
        Ok(known.insert(hex::encode(hash.finalize())).clone())
    }

    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.engine.tokenizer().vocabulary()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        tracing::info!(model = self.name, "freed");
    }
}
