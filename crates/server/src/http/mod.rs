//! What every route shares: connections, keys, bodies and errors.

mod auth;
mod binary;
mod body;
mod connections;
mod holding;
mod observe;
mod origins;
mod page;
mod unread;

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, Uri};
use axum::middleware::{from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;

pub use auth::require_inside;
pub use binary::{Floats, WantsBinary};
pub use body::JsonBytes;
pub use connections::serve;
pub use origins::check_lists;

use crate::dialects;
use crate::error::{ApiError, Code, ErrorBody};
use crate::native::routes;
use crate::service::Service;

pub type Shared = State<Arc<Service>>;
pub type Outcome = Result<Response, ApiError>;

/// A request meets the layers from the last to the first.
fn router(service: &Arc<Service>) -> Router {
    let (keyed, open) = routes::routers();
    keyed
        .merge(dialects::router())
        .layer(from_fn_with_state(Arc::default(), auth::identify))
        .merge(open)
        .merge(page::router())
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(origins::cors())
        .layer(from_fn(origins::check))
        .layer(from_fn(dialects::reshape_errors))
        .layer(from_fn(unread::settle))
        .layer(from_fn_with_state(Arc::clone(service), observe::observe))
        .with_state(Arc::clone(service))
}

/// Runs work that takes a while off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let span = tracing::Span::current();
    let finished = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    finished.map_err(|_| ApiError::new(Code::Internal, "the server failed on this request"))?
}

/// Writing a reply of many megabytes would hold up the streams on an async thread.
pub async fn large_json(reply: impl Serialize + Send + 'static) -> Result<Response, ApiError> {
    blocking(move || Ok(Json(reply).into_response())).await
}

/// Waits for a stream's first item: until something is sent, a failure can have its proper status.
pub async fn begun<T>(
    items: impl Stream<Item = Result<T, ApiError>>,
) -> Result<impl Stream<Item = Result<T, ApiError>>, ApiError> {
    let mut items = Box::pin(items.fuse());
    let first = items.try_next().await?;
    Ok(stream::iter(first.map(Ok)).chain(items).inspect_err(log_failure))
}

/// A message can quote the request, so only a debug log has it.
fn log_failure(error: &ApiError) {
    match error.code {
        Code::Internal => tracing::error!(reason = error.message, "a request failed"),
        code => tracing::info!(?code, "refused"),
    }
    tracing::debug!(reason = error.message);
}

async fn unknown_route(uri: Uri) -> ApiError {
    ApiError::new(Code::UnknownRoute, format!("there is no route {}", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    ApiError::new(Code::MethodNotAllowed, format!("{} doesn't take {method}", uri.path()))
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        log_failure(&self);
        let code = self.code;
        let body = Json(ErrorBody { error: self.clone() });
        // A dialect rewrites the body from the extension.
        let mut response = (code.status(), Extension(self), body).into_response();
        let header = match code {
            Code::Busy => Some((RETRY_AFTER, "1")),
            Code::Unauthorized => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let header = header.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(header);
        response
    }
}
