use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use super::{LoadedModel, pool};
use crate::config::Preset;

/// Keeps a model loaded. A request takes a second only through `Caller::model_beside`.
#[derive(Clone)]
pub struct Lease {
    pub(super) held: pool::Lease<LoadedModel>,
    /// If the request chose the model through one.
    pub preset: Option<Arc<Preset>>,
}

impl Lease {
    /// For a reply: the preset's name, or else the model's.
    pub fn chosen_name(&self) -> &str {
        self.preset.as_ref().map_or(self.name(), |preset| &preset.name)
    }

    /// Replaces the model's idle time until it next loads.
    pub fn keep_alive(&self, time: Duration) {
        self.held.keep_alive(time);
    }
}

impl Deref for Lease {
    type Target = LoadedModel;

    fn deref(&self) -> &LoadedModel {
        &self.held
    }
}
