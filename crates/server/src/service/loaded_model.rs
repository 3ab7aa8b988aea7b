//! A loaded model, and the plugins that are prepared for its vocabulary.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use anyhow::Result;
use logitbox_chat::Chat;
use logitbox_engine::{Engine, Vocabulary};
use logitbox_sandbox::Preparations;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Listing;
use crate::home;

pub struct LoadedModel {
    name: String,
    engine: Engine,
    pub chat: Chat,
    parallel: usize,
    pub(super) plugins: Preparations,
    /// The weights, open since the load in case the path is replaced, and their hash once asked for.
    file: Mutex<(File, Option<String>)>,
}

impl LoadedModel {
    pub(super) fn load(listing: &Listing) -> Result<Self> {
        let (name, parallel) = (listing.name().to_owned(), listing.options.parallel);
        let path = home::checked_model_file(&listing.config.source()?)?;
        let engine = Engine::load(&path, &listing.options)?;
        let chat = Chat::new(engine.tokenizer(), listing.template(&listing.find()?.1));
        let chat = chat.map_err(anyhow::Error::msg)?;
        let file = Mutex::new((File::open(&path)?, None));
        let (context, exact) = (engine.window(), engine.is_exact());
        let threads = listing.options.thread_count();
        tracing::info!(model = name, context, parallel, threads, exact, "loaded");
        Ok(Self {
            name,
            plugins: Preparations::new(engine.tokenizer()),
            engine,
            chat,
            parallel,
            file,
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
