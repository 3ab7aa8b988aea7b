//! llama-server's API, and the tokenizer routes that lm-eval looks for beside it.

mod completion;
mod settings;
mod text;

use axum::routing::{get, post};
use serde_json::{Value, json};

use super::Router;
use super::call::Call;
use super::delivery::generate;
use crate::error::ApiError;

pub(super) fn router() -> Router {
    let complete = post(|call| generate(call, completion::prepare));
    let tokenizer = Router::new()
        .route("/tokenize", post(|call: Call| call.answer(text::tokenize)))
        .route("/detokenize", post(|call: Call| call.answer(text::detokenize)))
        .route("/tokenizer_info", get(|call: Call| call.answer(text::tokenizer_info)));
    Router::new()
        .route("/completion", complete.clone())
        .route("/completions", complete)
        .route("/apply-template", post(|call: Call| call.answer(text::apply_template)))
        .route("/props", get(|call: Call| call.answer(settings::props)))
        .merge(tokenizer.clone())
        // lm-eval names no model to these, but keeps its URL's prefix.
        .nest("/models/{model}", tokenizer)
}

pub(super) fn error_body(error: &ApiError) -> Value {
    let status = error.code.status().as_u16();
    let kind = match status {
        _ if error.lengths.is_some() => "exceed_context_size_error",
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        429 | 503 => "unavailable_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    let mut body = json!({"code": status, "message": error.message, "type": kind});
    if let Some((prompt, window)) = error.lengths {
        (body["n_prompt_tokens"], body["n_ctx"]) = (prompt.into(), window.into());
    }
    json!({"error": body})
}
