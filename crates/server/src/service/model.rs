//! A loaded model, with every plugin prepared for its vocabulary.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use logitbox_engine::{Engine, Vocabulary};
use logitbox_sandbox::PreparedPlugin;
use sha2::{Digest, Sha256};

use super::Listing;
use crate::catalog::Catalog;
use crate::home;

pub struct Model {
    name: String,
    engine: Engine,
    parallel: usize,
    pub(super) plugins: BTreeMap<String, PreparedPlugin>,
    /// The weights, open since the load in case the path is replaced, and their hash once asked for.
    file: Mutex<(File, Option<String>)>,
}

impl Model {
    pub(super) fn load(listing: &Listing, catalog: &Catalog) -> Result<Self> {
        let (name, parallel) = (listing.name().to_owned(), listing.options.parallel);
        let path = home::model_file(&listing.config.source()?)?;
        let engine = Engine::load(&path, &listing.options)?;
        let file = Mutex::new((File::open(&path)?, None));
        let mut plugins = BTreeMap::new();
        for (plugin_name, plugin) in &catalog.plugins {
            if engine.check_generates().is_ok() {
                let prepared = plugin.prepare(engine.tokenizer());
                let context = || format!("cannot prepare the plugin `{plugin_name}` for {name}");
                plugins.insert(plugin_name.clone(), prepared.with_context(context)?);
            }
        }
        let (context, exact) = (engine.window(), engine.is_exact());
        tracing::info!(model = name, context, parallel, exact, "loaded");
        Ok(Self { name, engine, parallel, plugins, file })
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
        let (file, known) = &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner);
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
