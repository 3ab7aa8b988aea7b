//! OpenAI's API.

mod chat;
mod completions;
mod embeddings;
mod envelope;
mod models;

use axum::Router;
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::compat::Incoming;
use super::compat::options::Conventions;
use super::dialect::{Dialect, SERVER_SENT_EVENTS};
use crate::error::{ApiError, Code};

pub(super) static DIALECT: Dialect = Dialect {
    routes,
    uncounted_routes: &[],
    prefixes: &["/v1/chat", "/chat"],
    error_body,
    framing: SERVER_SENT_EVENTS,
    takes_any_model_name: false,
};

const CONVENTIONS: Conventions = Conventions::OPENAI;

fn routes() -> Router {
    let chat = post(|incoming: Incoming| incoming.generate(chat::prepare));
    let complete = post(|incoming: Incoming| incoming.generate(completions::prepare));
    Router::new()
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*name}", get(models::one))
        .route("/v1/chat/completions", chat.clone())
        .route("/v1/completions", complete.clone())
        .route("/models/{model}/v1/completions", complete)
        // llama-server's clients can leave the prefix out.
        .route("/models", get(models::list))
        .route("/chat/completions", chat)
        .route("/v1/embeddings", post(embeddings::embed))
}

fn error_body(error: &ApiError) -> Value {
    let code = match error.code {
        Code::ContextOverflow => json!("context_length_exceeded"),
        Code::UnknownModel => json!("model_not_found"),
        Code::Unauthorized => json!("invalid_api_key"),
        code => json!(code),
    };
    let kind = match error.code {
        Code::Busy => "rate_limit_error",
        code if code.status().is_server_error() => "server_error",
        _ => "invalid_request_error",
    };
    let mut body =
        json!({"message": error.message, "type": kind, "param": error.param, "code": code});
    if let Some(plugin) = &error.plugin {
        body["plugin"] = plugin.as_str().into();
    }
    json!({"error": body})
}
