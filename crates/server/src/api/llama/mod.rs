//! llama-server's API, and the tokenizer routes that lm-eval looks for beside it.

mod completion;
mod retrieval;
mod settings;
mod text;

use axum::Router;
use axum::routing::{get, post};
use serde_json::{Value, json};

use super::compat::Incoming;
use super::dialect::{Dialect, SERVER_SENT_EVENTS};
use crate::error::ApiError;

pub(super) static DIALECT: Dialect = Dialect {
    routes,
    uncounted_routes: &[],
    prefixes: &[],
    error_body,
    framing: SERVER_SENT_EVENTS,
    takes_any_model_name: true,
};

fn routes() -> Router {
    let complete = post(|incoming: Incoming| incoming.generate(completion::prepare));
    let tokenizer = Router::new()
        .route("/tokenize", post(|incoming: Incoming| incoming.answer(text::tokenize)))
        .route("/detokenize", post(|incoming: Incoming| incoming.answer(text::detokenize)))
        .route("/tokenizer_info", get(|incoming: Incoming| incoming.answer(text::tokenizer_info)));
    let reranking = ["/rerank", "/reranking", "/v1/rerank", "/v1/reranking"];
    reranking
        .into_iter()
        .fold(Router::new(), |routes, path| routes.route(path, post(retrieval::rerank)))
        .route("/embedding", post(retrieval::embed))
        .route("/embeddings", post(retrieval::embed))
        .route("/completion", complete.clone())
        .route("/completions", complete)
        .route("/apply-template", post(|incoming: Incoming| incoming.answer(text::apply_template)))
        .route("/props", get(|incoming: Incoming| incoming.answer(settings::props)))
        .merge(tokenizer.clone())
        // lm-eval names no model to these, but keeps its URL's prefix.
        .nest("/models/{model}", tokenizer)
}

fn error_body(error: &ApiError) -> Value {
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
