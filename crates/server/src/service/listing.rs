//! A configured model, loaded or not.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use logitbox_engine::ModelOptions;
use logitbox_models::Card;
use parking_lot::Mutex;

use crate::{config, home};

pub struct Listing {
    pub config: config::ModelConfig,
    pub options: ModelOptions,
    /// Its file as it was last found.
    found: Mutex<Option<(PathBuf, Arc<Card>)>>,
}

impl Listing {
    pub fn new(config: config::ModelConfig, options: ModelOptions) -> Self {
        Self { config, options, found: Mutex::default() }
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    /// `None` until `find` has succeeded.
    pub fn card(&self) -> Option<Arc<Card>> {
        self.found().map(|(_, card)| card)
    }

    /// The operator's chat template, or else the model's own.
    pub fn template<'a>(&'a self, card: &'a Card) -> Option<&'a str> {
        self.config.template.as_deref().or(card.chat_template())
    }

    /// Tokens per sequence.
    pub fn window(&self, card: &Card) -> usize {
        self.options.window(card.trained_context())
    }

    /// The model's file and what it says, fetched or imported if need be.
    pub fn find(&self) -> Result<(PathBuf, Arc<Card>)> {
        let is_current = |(path, card): &(PathBuf, Arc<Card>)| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time == card.modified)
        };
        if let Some(found) = self.found().filter(is_current) {
            return Ok(found);
        }
        let path = home::model_file(&self.config.source()?)?;
        let found = (path.clone(), Arc::new(Card::read(&path)?));
        *self.found.lock() = Some(found.clone());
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
        self.found.lock().clone()
    }
}
