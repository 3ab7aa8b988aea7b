//! Turns a plugin into native code.
//!
//! The same functions come up again and again: a plugin is compiled to run its `prepare`, then with
//! the memory that this left for each model, and every Python or JavaScript plugin holds the same
//! interpreter. So compiled functions are kept, in one file for plugins that are alike.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmparser::{Parser, Payload};
use wasmtime::{CacheStore, Engine};

use crate::LoadError;
use crate::cache::Cache;
use crate::runtime::engine_config;
use crate::slicing::slice_long_writes;

/// By cranelift's hash of all that a function's code depends on.
#[derive(Debug)]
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

/// wasmtime's artefact for a component.
pub(crate) fn compile(component: &[u8], cache: &Cache) -> Result<Vec<u8>, LoadError> {
    let sliced = slice_long_writes(component)?;
    let name = cache.name(&[&Sha256::digest(kinship(&sliced).to_le_bytes()).into()], "functions");
    let stored = cache.read_bytes(&name).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
    let functions = Arc::new(Functions(Mutex::new(stored.unwrap_or_default())));
    let known = functions.0.lock().len();
    let compile = || {
        let mut config = engine_config();
        config.enable_incremental_compilation(Arc::clone(&functions) as _)?;
        Engine::new(&config)?.precompile_component(&sliced)
    };
    let artefact = compile().map_err(|error| LoadError::NotWasm(format!("{error:#}")))?;
    let functions = functions.0.lock();
    // Some of them differ each time, and aren't worth writing the file again.
    if functions.len() > known + known / 4
        && let Ok(bytes) = postcard::to_allocvec(&*functions)
    {
        // The artefact goes to the same folder next, and a failure is reported there.
        let _ = cache.write(&name, &bytes);
    }
    Ok(artefact)
}

/// The size of the largest function, which is the same for plugins that share their main library.
/// Others that have it by chance only share a file.
fn kinship(component: &[u8]) -> usize {
    let payloads = Parser::new(0).parse_all(component).map_while(Result::ok);
    let sizes = payloads.filter_map(|payload| match payload {
        Payload::CodeSectionEntry(function) => Some(function.range().len()),
        _ => None,
    });
    sizes.max().unwrap_or(0)
}
