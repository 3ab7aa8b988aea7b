//! `POST /api/extra/abort`, which ends a generation early and lets it answer with what it has.

use std::sync::Arc;

use axum::{Extension, Json};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::api::compat::Incoming;
use crate::error::ApiError;

/// The generations of KoboldCpp's routes. No other can be aborted.
#[derive(Default)]
pub(super) struct Running(Mutex<Vec<Entry>>);

struct Entry {
    owner: Option<String>,
    genkey: String,
    /// Dropping it aborts.
    abort: oneshot::Sender<()>,
}

impl Running {
    /// The result completes when the generation is to end.
    pub fn enter(&self, incoming: &Incoming) -> Result<oneshot::Receiver<()>, ApiError> {
        let (abort, aborted) = oneshot::channel();
        let entry = Entry { owner: incoming.caller.owner(), genkey: genkey(incoming)?, abort };
        self.entries().push(entry);
        Ok(aborted)
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        let mut entries = self.0.lock();
        entries.retain(|entry| !entry.abort.is_closed());
        entries
    }
}

fn genkey(incoming: &Incoming) -> Result<String, ApiError> {
    Ok(incoming.fields.get("genkey")?.unwrap_or_default())
}

/// Without a `genkey`, it can only mean a caller's one generation that has none.
pub(super) async fn abort(
    Extension(running): Extension<Arc<Running>>,
    incoming: Incoming,
) -> Result<Json<Value>, ApiError> {
    let (owner, genkey) = (incoming.caller.owner(), genkey(&incoming)?);
    let is_meant = |entry: &Entry| entry.owner == owner && entry.genkey == genkey;
    let mut entries = running.entries();
    let count = entries.iter().filter(|entry| is_meant(entry)).count();
    let succeeds = count == 1 || (count > 1 && !genkey.is_empty());
    entries.retain(|entry| !(succeeds && is_meant(entry)));
    // KoboldCpp sends these as strings.
    Ok(Json(json!({"success": succeeds.to_string(), "done": succeeds.to_string()})))
}
