//! The plugins that have been prepared for one model.

use std::sync::{Arc, OnceLock, Weak};

use logitbox_engine::Tokenizer;
use parking_lot::Mutex;

use crate::{Plugin, PreparedPlugin};

type Preparation = Arc<OnceLock<Result<PreparedPlugin, String>>>;

/// Each is prepared when it is first needed, and kept until its `Plugin` is gone.
pub struct Preparations {
    tokenizer: Arc<Tokenizer>,
    known: Mutex<Vec<(Weak<()>, Preparation)>>,
}

impl Preparations {
    pub fn new(tokenizer: &Arc<Tokenizer>) -> Self {
        Self { tokenizer: Arc::clone(tokenizer), known: Mutex::default() }
    }

    /// The first call for a plugin can take seconds, and holds up no call for another. A failure is kept too.
    pub fn get(&self, plugin: &Plugin) -> Result<PreparedPlugin, String> {
        let identity = Arc::downgrade(&plugin.identity);
        let mut known = self.known.lock();
        known.retain(|(other, _)| other.strong_count() > 0);
        let found = known.iter().find(|(other, _)| other.ptr_eq(&identity));
        let preparation =
            found.map(|(_, preparation)| Arc::clone(preparation)).unwrap_or_else(|| {
                let preparation = Preparation::default();
                known.push((identity, Arc::clone(&preparation)));
                preparation
            });
        drop(known);
        let prepare = || plugin.prepare(&self.tokenizer).map_err(|error| error.to_string());
        preparation.get_or_init(prepare).clone()
    }
}
