//! Anthropic's Messages API.

mod reply;
mod request;

use axum::Router;
use axum::routing::post;
use serde_json::{Value, json};

use super::compat::Incoming;
use super::compat::options::Conventions;
use super::dialect::{Dialect, SERVER_SENT_EVENTS};
use crate::error::{ApiError, Code};

pub(super) static DIALECT: Dialect = Dialect {
    routes,
    uncounted_routes: &[],
    prefixes: &["/v1/messages"],
    error_body,
    framing: SERVER_SENT_EVENTS,
    // Claude Code names a second, smaller model for its side tasks.
    takes_any_model_name: true,
};

const CONVENTIONS: Conventions = Conventions {
    most_samples: 1,
    answer_formats: &["output_config.format", "output_format"],
    ..Conventions::OPENAI
};

fn routes() -> Router {
    Router::new()
        .route("/v1/messages", post(|incoming: Incoming| incoming.generate(request::prepare)))
        .route(
            "/v1/messages/count_tokens",
            post(|incoming: Incoming| incoming.answer(request::count_tokens)),
        )
}

fn error_body(error: &ApiError) -> Value {
    let kind = match error.code.status().as_u16() {
        401 => "authentication_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    // Claude Code shortens its conversation when it reads these words.
    let prefix = if error.code == Code::ContextOverflow { "prompt is too long: " } else { "" };
    json!({"type": "error", "error": {"type": kind, "message": format!("{prefix}{}", error.message)}})
}
