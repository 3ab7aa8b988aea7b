//! A loaded model, and the plugins that are prepared for its vocabulary.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use logitbox_chat::Chat;
use logitbox_engine::{Budget, Engine, Vocabulary};
use logitbox_sandbox::Preparations;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Listing;
use crate::home;
use crate::vetting::{Stamp, vet};

pub struct LoadedModel {
    name: String,
    engine: Engine,
    pub chat: Chat,
    parallel: usize,
    pub(super) plugins: Preparations,
    /// The weights, open since the load in case the path is replaced, and their hash once asked for.
    file: Mutex<(File, Option<String>)>,
    modified: SystemTime,
}

impl LoadedModel {
    pub(super) fn load(listing: &Listing) -> Result<Self> {
        let (name, parallel) = (listing.name().to_owned(), listing.options.parallel);
        let path = home::checked_model_file(&listing.config.source()?)?;
        let card = listing.find()?.1;
        let template = listing.template(&card);
        let stamp = vet(&path, &listing.options)?;
        let (file, engine) = (File::open(&path)?, Engine::load(&path, &listing.options)?);
        let is_same = Stamp::of(&path)? == stamp && file.metadata()?.modified()? == card.modified;
        ensure!(is_same, "{} changed while it was being loaded", path.display());
        let chat = Chat::new(engine.tokenizer(), template, crate::rendering::compile_apart)
            .map_err(anyhow::Error::msg)?;
        let Budget { window: context, reason: why, running_tokens, bytes, .. } = *engine.budget();
        let (threads, exact) = (listing.options.thread_count(), engine.is_exact());
        let cache_mb = bytes >> 20;
        tracing::info!(
            model = name,
            context,
            why,
            parallel,
            running_tokens,
            cache_mb,
            threads,
            exact,
            "loaded"
        );
        Ok(Self {
            name,
            plugins: Preparations::new(engine.tokenizer()),
            engine,
            chat,
            parallel,
            file: Mutex::new((file, None)),
            modified: card.modified,
        })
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
        if file.metadata()?.modified()? != self.modified {
            return Err(io::Error::other("the file was overwritten after the model was loaded"));
        }
        Ok(known.insert(hex::encode(hash.finalize())).clone())
    }

    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        self.engine.tokenizer().vocabulary()
    }
}

impl Drop for LoadedModel {
    fn drop(&mut self) {
        tracing::info!(model = self.name, "freed");
    }
}
