//! Ollama's API.

mod embed;
mod generate;
mod models;
mod reply;
mod thinking;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::Router;
use super::call::Call;
use crate::config::KeepAlive;
use crate::error::ApiError;
use crate::service::Lease;

/// The release whose API this is. Clients choose their features by it.
const VERSION: &str = "0.24.0";

/// Clients look for a server at `/`, and some check these words.
pub const GREETING: &str = "Ollama is running";

pub(super) fn router() -> Router {
    Router::new()
        .route("/api/version", get(Json(json!({"version": VERSION}))))
        .route("/api/tags", get(models::list))
        .route("/api/ps", get(models::loaded))
        .route("/api/show", post(|call: Call| call.answer(models::show)))
        .route("/api/pull", post(|call: Call| call.answer(models::pull)))
        .route("/api/generate", post(generate::generate))
        .route("/api/chat", post(generate::chat))
        .route("/api/embed", post(embed::embed))
        .route("/api/embeddings", post(embed::embed_one))
}

pub(super) fn error_body(error: &ApiError) -> Value {
    json!({"error": error.message})
}

/// When a request began, and how long its model took to load.
#[derive(Clone, Copy)]
struct Clock {
    began: Instant,
    loading: Duration,
}

/// This blocks.
fn load(call: &Call) -> Result<(Lease, Clock), ApiError> {
    let began = Instant::now();
    Ok((call.model()?, Clock { began, loading: began.elapsed() }))
}

/// Keeps the model for as long as the request says, once that is known to be in order.
fn keep_alive(call: &Call, model: &Lease) -> Result<(), ApiError> {
    if let Some(KeepAlive(time)) = call.fields.get("keep_alive")? {
        model.keep_alive(time);
    }
    Ok(())
}

/// The name that the client used.
fn shown_name(call: &Call) -> Result<String, ApiError> {
    Ok(call.model_name()?.unwrap_or(call.service.listing(None)?.name().to_owned()))
}

fn timestamp(time: SystemTime) -> String {
    // The format has no room for other years, which a file's date can have.
    let year_9999 = UNIX_EPOCH + Duration::from_secs(253_370_764_800);
    humantime::format_rfc3339_micros(time.clamp(UNIX_EPOCH, year_9999)).to_string()
}
