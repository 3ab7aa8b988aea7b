//! Ollama's API.

mod embed;
mod generate;
mod models;
mod reply;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use axum::routing::{get, post};
use axum::{Json, Router};
use logitbox_models::Card;
use serde_json::json;

use super::compat::Incoming;
use super::compat::options::Conventions;
use super::dialect::{Dialect, Framing};
use crate::config::KeepAlive;
use crate::error::ApiError;
use crate::service::{Lease, Listing};

/// The release whose API this is. Clients choose their features by it.
const VERSION: &str = "0.24.0";

/// Clients look for a server at `/`, and some check these words.
pub const GREETING: &str = "Ollama is running";

pub(super) static DIALECT: Dialect = Dialect {
    routes,
    uncounted_routes: &[],
    prefixes: &["/api"],
    error_body: |error| json!({"error": error.message}),
    // Its clients take every line for an event, but JSON may begin with spaces.
    framing: Framing {
        content_type: "application/x-ndjson",
        before_event: "",
        after_event: "\n",
        keep_alive: " ",
    },
    takes_any_model_name: false,
};

const CONVENTIONS: Conventions = Conventions {
    cuts: (0.8, 40, 0.9, 0.0),
    most_samples: 1,
    zero_tokens_is_unlimited: true,
    ..Conventions::LLAMA_CPP
};

fn routes() -> Router {
    Router::new()
        .route("/api/version", get(Json(json!({"version": VERSION}))))
        .route("/api/tags", get(|incoming: Incoming| incoming.answer(models::list)))
        .route("/api/ps", get(|incoming: Incoming| incoming.answer(models::loaded)))
        .route("/api/show", post(|incoming: Incoming| incoming.answer(models::show)))
        .route("/api/pull", post(|incoming: Incoming| incoming.answer(models::pull)))
        .route("/api/generate", post(generate::generate))
        .route("/api/chat", post(generate::chat))
        .route("/api/embed", post(embed::embed))
        .route("/api/embeddings", post(embed::embed_one))
}

fn reasons(listing: &Listing, card: &Card) -> bool {
    listing.template(card).is_some_and(logitbox_chat::reasons)
}

/// When a request began, and how long its model took to load.
#[derive(Clone, Copy)]
struct Timing {
    began: Instant,
    loading: Duration,
}

/// This blocks.
fn load(incoming: &Incoming) -> Result<(Lease, Timing), ApiError> {
    let began = Instant::now();
    Ok((incoming.model()?, Timing { began, loading: began.elapsed() }))
}

/// Keeps the model for as long as the request says, once that is known to be in order. For a caller
/// who may not change that, the operator's time holds: clients send this field unasked.
fn keep_alive(incoming: &Incoming, model: &Lease) -> Result<(), ApiError> {
    if let Some(KeepAlive(time)) = incoming.fields.get("keep_alive")?
        && incoming.caller.may_unload()
    {
        model.keep_alive(time);
    }
    Ok(())
}

/// The name that the client used.
fn shown_name(incoming: &Incoming) -> Result<String, ApiError> {
    incoming.model_name()?.map_or_else(|| Ok(incoming.chosen()?.name().to_owned()), Ok)
}

fn timestamp(time: SystemTime) -> String {
    // The format has no room for other years, which a file's date can have.
    let year_9999 = UNIX_EPOCH + Duration::from_secs(253_370_764_800);
    humantime::format_rfc3339_micros(time.clamp(UNIX_EPOCH, year_9999)).to_string()
}
