//! KoboldCpp's API.

mod abort;
mod generate;

use std::sync::Arc;

use axum::routing::{get, post};
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::call::Call;
use super::{Router, input};
use crate::error::{ApiError, Code};
use crate::limits::SHOWN_TOKENS;

/// The release whose features these routes have. SillyTavern chooses its fields by it.
const VERSION: &str = "1.76";
const KOBOLDAI_VERSION: &str = "1.2.5";

pub const ABORT_ROUTE: &str = "/api/extra/abort";

pub(super) fn router() -> Router {
    let window = get(|call: Call| call.answer(window));
    Router::new()
        .route("/api/v1/generate", post(|running, call| generate::answer(running, call, false)))
        .route(
            "/api/extra/generate/stream",
            post(|running, call| generate::answer(running, call, true)),
        )
        .route(ABORT_ROUTE, post(abort::abort))
        .route("/api/extra/tokencount", post(|call: Call| call.answer(count_tokens)))
        .route("/api/v1/model", get(|call: Call| call.answer(model)))
        .route("/api/v1/config/max_context_length", window.clone())
        .route("/api/extra/true_max_context_length", window)
        .route("/api/v1/info/version", get(Json(json!({"result": KOBOLDAI_VERSION}))))
        .route("/api/extra/version", get(version))
        .layer(Extension(Arc::new(abort::Running::default())))
}

/// KoboldCpp's clients read `detail`, and in a stream SillyTavern reads `error`.
pub(super) fn error_body(error: &ApiError) -> Value {
    let kind = match error.code {
        Code::Unauthorized => "unauthorized",
        Code::Busy | Code::ModelUnavailable => "service_unavailable",
        Code::Internal => "server_error",
        _ => "bad_input",
    };
    json!({"detail": {"msg": error.message, "type": kind}, "error": error})
}

async fn version(call: Call) -> Json<Value> {
    Json(json!({
        "result": "KoboldCpp",
        "version": VERSION,
        "protected": call.caller.key.is_some(),
        "txt2img": false,
        "vision": false,
        "transcribe": false,
    }))
}

fn model(call: &Call) -> Result<Value, ApiError> {
    Ok(json!({"result": call.service.listing(call.model_name()?.as_deref())?.name()}))
}

fn window(call: &Call) -> Result<Value, ApiError> {
    call.describe().map(|(listing, card)| json!({"value": listing.window(&card)}))
}

fn count_tokens(call: &Call) -> Result<Value, ApiError> {
    let prompt = Value::String(call.fields.get("prompt")?.unwrap_or_default());
    let add_special = call.fields.any(&["special"], true)?;
    let ids = input::tokens(
        "prompt",
        &prompt,
        add_special,
        &*call.model()?,
        crate::service::Purpose::Show,
    )?;
    SHOWN_TOKENS.check(&[ids.len()], "send the text in parts")?;
    Ok(json!({"value": ids.len(), "ids": ids}))
}
