//! What every route shares: keys, bodies and errors.

mod auth;
mod binary;
mod body;
mod pages;

use std::sync::Arc;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router, middleware};
use serde::Serialize;

pub use binary::{Floats, WantsBinary};
pub use body::JsonBytes;
pub use pages::Pages;

use crate::config::Key;
use crate::dialects;
use crate::error::{ApiError, Code, ErrorBody};
use crate::native::routes;
use crate::service::Service;

pub fn router(service: Service, keys: Vec<Key>, pages: Pages) -> Router {
    let keys: auth::Keys = keys.into_iter().map(Arc::new).collect();
    let (keyed, open) = routes::routers();
    keyed
        .merge(dialects::router(!keys.is_empty()))
        .layer(middleware::from_fn_with_state(keys, auth::identify))
        .merge(open)
        .merge(dialects::open_router())
        .fallback(unknown_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(Pages::cors())
        .layer(middleware::from_fn_with_state(pages, Pages::check))
        .layer(middleware::from_fn(dialects::reshape_errors))
        .with_state(Arc::new(service))
}

/// Runs work that takes a while off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let finished = tokio::task::spawn_blocking(work).await;
    finished.map_err(|_| ApiError::new(Code::Internal, "the server failed on this request"))?
}

/// Writing a reply of many megabytes would hold up the streams on an async thread.
pub async fn large_json(reply: impl Serialize + Send + 'static) -> Result<Response, ApiError> {
    blocking(move || Ok(Json(reply).into_response())).await
}

/// A message can quote the request, so only a debug log has it.
pub fn log_failure(error: &ApiError) {
    let (code, plugin) = (error.code, error.plugin.as_deref());
    match code {
        Code::Internal => tracing::error!(reason = error.message, "a request failed"),
        Code::PluginFailed => tracing::warn!(plugin, "a plugin failed"),
        _ => tracing::info!(?code, "refused"),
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
