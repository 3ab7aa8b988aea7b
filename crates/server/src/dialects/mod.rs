//! Other servers' wire formats. Each dialect only translates: its request to a `Job`, and the
//! job's `Part`s to its replies.

mod call;
mod delivery;
mod embedding;
mod fields;
mod input;
mod job;
mod kobold;
mod llama;
mod ollama;
mod openai;
mod options;
mod shown;
mod unsupported;

use std::sync::Arc;

use axum::Json;
use axum::extract::Request;
use axum::http::header::CONTENT_LENGTH;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::Value;

pub use kobold::ABORT_ROUTE;
pub use ollama::GREETING as OLLAMA_GREETING;

use crate::error::ApiError;
use crate::service::Service;

type Router = axum::Router<Arc<Service>>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Dialect {
    OpenAi,
    Ollama,
    Llama,
    Kobold,
}

impl Dialect {
    /// `None` for the native API.
    fn of(path: &str) -> Option<Self> {
        let prefix = if path.starts_with("/models/") { 3 } else { 1 };
        let mut parts = path.split('/').skip(prefix);
        match (parts.next()?, parts.next()) {
            ("models" | "chat", _) => Some(Self::OpenAi),
            ("v1", Some("models" | "chat" | "completions" | "embeddings")) => Some(Self::OpenAi),
            ("api", Some("v1" | "extra")) => Some(Self::Kobold),
            ("api", _) => Some(Self::Ollama),
            ("completion" | "completions" | "apply-template" | "props", None)
            | ("tokenize" | "detokenize" | "tokenizer_info", None) => Some(Self::Llama),
            _ => None,
        }
    }

    fn error_body(self, error: &ApiError) -> Value {
        match self {
            Self::OpenAi => openai::error_body(error),
            Self::Ollama => ollama::error_body(error),
            Self::Llama => llama::error_body(error),
            Self::Kobold => kobold::error_body(error),
        }
    }
}

/// The routes that need a key where there are keys.
pub fn router() -> Router {
    openai::router().merge(ollama::router()).merge(llama::router()).merge(kobold::router())
}

/// Gives every error on a dialect's path that dialect's shape, whichever layer raised it.
pub async fn reshape_errors(request: Request, next: Next) -> Response {
    let dialect = Dialect::of(request.uri().path());
    let response = next.run(request).await;
    let Some((dialect, error)) = dialect.zip(response.extensions().get::<ApiError>()) else {
        return response;
    };
    let body = Json(dialect.error_body(error));
    let (mut head, _) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    (head, body).into_response()
}
