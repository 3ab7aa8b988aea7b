//! Where data lives: `LOGITBOX_HOME`, or the platform's cache folder.

use std::path::PathBuf;

use anyhow::{Context, Result};
use logitbox_models::{Hub, Source, Store};
use logitbox_sandbox::Sandbox;

use crate::terminal::ProgressBars;

pub fn home() -> Result<PathBuf> {
    let chosen = std::env::var_os("LOGITBOX_HOME").filter(|path| !path.is_empty());
    let default = || dirs::cache_dir().map(|cache| cache.join("logitbox"));
    let home = chosen.map(PathBuf::from).or_else(default);
    home.context("there is no cache folder here; set LOGITBOX_HOME")
}

/// The model's GGUF file, fetched or imported if need be.
pub fn model_file(source: &Source) -> Result<PathBuf> {
    let store = Store::new(home()?.join("models"), Hub::from_env());
    Ok(store.resolve(source, &ProgressBars::default())?)
}

pub fn sandbox() -> Result<Sandbox> {
    Ok(Sandbox::new(home()?.join("compiled"))?)
}
