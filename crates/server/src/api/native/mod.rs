//! The native API. The doc comments of its routes and types become `/openapi.json`.

mod binary;
pub mod generate;
pub mod inspect;
pub mod logits;
mod openapi;
pub mod prompt;
pub mod reply;
mod routes;
pub mod score;
mod states;
mod text;
mod usage;

use futures_util::future::BoxFuture;
pub(super) use routes::keyless_routes;

use super::dialect::{Dialect, SERVER_SENT_EVENTS};
use crate::error::ApiError;

pub(super) static DIALECT: Dialect = Dialect {
    routes: routes::keyed_routes,
    uncounted_routes: &[],
    prefixes: &[],
    error_body: |error| serde_json::json!({"error": error}),
    framing: SERVER_SENT_EVENTS,
    takes_any_model_name: false,
};

/// The future of a question's answer. Getting this far blocks.
type Queued<T> = Result<BoxFuture<'static, Result<T, ApiError>>, ApiError>;

fn queued<T>(answer: impl Future<Output = Result<T, ApiError>> + Send + 'static) -> Queued<T> {
    Ok(Box::pin(answer))
}
