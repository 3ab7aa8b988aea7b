//! KoboldCpp's API.

mod abort;
mod generate;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use super::compat::options::{Conventions, DefaultOrder};
use super::compat::{Incoming, input};
use super::dialect::{Dialect, Framing, SERVER_SENT_EVENTS};
use crate::error::{ApiError, Code};
use crate::limits::SHOWN_TOKENS;
use crate::service::Purpose;

/// The release whose features these routes have. SillyTavern chooses its fields by it.
const VERSION: &str = "1.76";
const KOBOLDAI_VERSION: &str = "1.2.5";

const ABORT_ROUTE: &str = "/api/extra/abort";

pub(super) static DIALECT: Dialect = Dialect {
    routes,
    uncounted_routes: &[ABORT_ROUTE],
    prefixes: &["/api/v1", "/api/extra"],
    error_body,
    framing: Framing { before_event: "event: message\ndata: ", ..SERVER_SENT_EVENTS },
    takes_any_model_name: true,
};

const CONVENTIONS: Conventions = Conventions {
    cuts: (0.7, 100, 0.9, 0.0),
    order: DefaultOrder::Numbered,
    penalty_window: 320,
    xtc_threshold: 0.2,
    dry_breakers: &[],
    max_tokens: 180,
    most_samples: 1,
    zero_dry_window_is_off: false,
    ..Conventions::LLAMA_CPP
};

fn routes() -> Router {
    let window = get(|incoming: Incoming| incoming.answer(window));
    Router::new()
        .route(
            "/api/v1/generate",
            post(|running, incoming| generate::answer(running, incoming, false)),
        )
        .route(
            "/api/extra/generate/stream",
            post(|running, incoming| generate::answer(running, incoming, true)),
        )
        .route(ABORT_ROUTE, post(abort::abort))
        .route("/api/extra/tokencount", post(|incoming: Incoming| incoming.answer(count_tokens)))
        .route("/api/v1/model", get(|incoming: Incoming| incoming.answer(model)))
        .route("/api/v1/config/max_context_length", window.clone())
        .route("/api/extra/true_max_context_length", window)
        .route("/api/v1/info/version", get(Json(json!({"result": KOBOLDAI_VERSION}))))
        .route("/api/extra/version", get(version))
        .layer(Extension(Arc::new(abort::Running::default())))
}

/// KoboldCpp's clients read `detail`, and in a stream SillyTavern reads `error`.
fn error_body(error: &ApiError) -> Value {
    let kind = match error.code {
        Code::Unauthorized => "unauthorized",
        Code::Busy | Code::ModelUnavailable | Code::ShuttingDown => "service_unavailable",
        Code::Internal => "server_error",
        _ => "bad_input",
    };
    json!({"detail": {"msg": error.message, "type": kind}, "error": error})
}

async fn version(incoming: Incoming) -> Json<Value> {
    Json(json!({
        "result": "KoboldCpp",
        "version": VERSION,
        "protected": incoming.caller.key.is_some(),
        "txt2img": false,
        "vision": false,
        "transcribe": false,
    }))
}

fn model(incoming: &Incoming) -> Result<Value, ApiError> {
    Ok(json!({"result": incoming.chosen()?.name()}))
}

fn window(incoming: &Incoming) -> Result<Value, ApiError> {
    incoming.describe().map(|(chosen, card)| json!({"value": chosen.listing.window(&card)}))
}

fn count_tokens(incoming: &Incoming) -> Result<Value, ApiError> {
    let prompt = Value::String(incoming.fields.get("prompt")?.unwrap_or_default());
    let add_special = incoming.fields.any(&["special"], true)?;
    let ids = input::tokens("prompt", &prompt, add_special, &incoming.model()?, Purpose::Show)?;
    SHOWN_TOKENS.check(&[ids.len()], "send the text in parts")?;
    Ok(json!({"value": ids.len(), "ids": ids}))
}
