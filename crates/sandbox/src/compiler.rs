//! Turns a plugin into native code.
//!
//! A plugin is compiled to run its `prepare`, and again with the memory that this left. The
//! functions are the same, so the second time takes them from the first.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::{CacheStore, Engine};

use crate::LoadError;
use crate::runtime::engine_config;
use crate::slicing::slice_long_writes;

#[derive(Default)]
pub(crate) struct Compiler(Arc<Functions>);

#[derive(Debug, Default)]
struct Functions(Mutex<HashMap<Vec<u8>, Vec<u8>>>);

impl CacheStore for Functions {
    fn get(&self, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.0.lock().get(key).cloned().map(Cow::Owned)
    }

    fn insert(&self, key: &[u8], code: Vec<u8>) -> bool {
        self.0.lock().insert(key.into(), code);
        true
    }
}

impl Compiler {
    /// wasmtime's artefact for a component.
    pub fn compile(&self, component: &[u8]) -> Result<Vec<u8>, LoadError> {
        let sliced = slice_long_writes(component)?;
        let compile = || {
            let mut config = engine_config();
            config.enable_incremental_compilation(Arc::clone(&self.0) as _)?;
            Engine::new(&config)?.precompile_component(&sliced)
        };
        compile().map_err(|error| LoadError::NotWasm(format!("{error:#}")))
    }

    /// Frees the functions, which are as large as the code.
    pub fn forget(&self) {
        *self.0.0.lock() = HashMap::new();
    }
}
