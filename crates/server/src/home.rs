//! Where data lives: `LOGITBOX_HOME`, or the platform's cache folder.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use logitbox_models::{Source, Store};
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
    Ok(store()?.resolve(source, &ProgressBars::default())?)
}

/// Like `model_file`, for a load: a stored file is checked for damage.
pub fn checked_model_file(source: &Source) -> Result<PathBuf> {
    Ok(store()?.resolve_checked(source, &ProgressBars::default())?)
}

pub fn store() -> Result<Store> {
    // Otherwise its quantiser would print a line for each tensor.
    logitbox_engine::initialise();
    Ok(Store::new(home()?.join("models")))
}

/// Of the trials of models' files.
pub fn verdicts() -> Result<PathBuf> {
    Ok(home()?.join("verdicts"))
}

pub fn chat_history() -> Result<PathBuf> {
    Ok(home()?.join("chat-history"))
}

/// The process has one, so that its bound on memory holds across reloads.
pub fn sandbox() -> Result<&'static Sandbox> {
    static SANDBOX: OnceLock<Sandbox> = OnceLock::new();
    if let Some(sandbox) = SANDBOX.get() {
        return Ok(sandbox);
    }
    let sandbox = Sandbox::new(home()?.join("compiled"))?;
    Ok(SANDBOX.get_or_init(|| sandbox))
}
