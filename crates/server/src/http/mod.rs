//! What every route shares: connections, keys, bodies and errors. It knows no dialect.

mod auth;
mod body;
mod connections;
mod holding;
mod observe;
mod origins;
mod unread;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, Uri};
use axum::middleware::from_fn;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router};
use serde::Serialize;

pub use auth::{OpenRequests, require_inside, with_keys};
pub use body::JsonBytes;
pub use connections::serve;
pub use observe::LateFailure;
pub use origins::check_lists;

use crate::error::{ApiError, Code};
use crate::service::blocking;

pub type Outcome = Result<Response, ApiError>;

/// Ends a route that stands for all the paths that have none.
pub const UNKNOWN_REST: &str = "{*unknown}";

/// Refuses a page that isn't allowed, and then a wrong method.
pub fn with_guards(routes: Router) -> Router {
    routes
        .method_not_allowed_fallback(wrong_method)
        .layer(origins::cors())
        .layer(from_fn(origins::check))
}

/// Writing a reply of many megabytes would hold up the streams on an async thread.
pub async fn large_json(reply: impl Serialize + Send + 'static) -> Result<Response, ApiError> {
    blocking(move || Ok(Json(reply).into_response())).await
}

/// A message can quote the request, so only a debug log has it.
fn log_failure(error: &ApiError) {
    match error.code {
        Code::Internal => tracing::error!(reason = error.message, "a request failed"),
        code => tracing::info!(?code, "refused"),
    }
    tracing::debug!(reason = error.message);
}

pub async fn unknown_route(uri: Uri) -> ApiError {
    ApiError::new(Code::UnknownRoute, format!("there is no route {}", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    ApiError::new(Code::MethodNotAllowed, format!("{} doesn't take {method}", uri.path()))
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        log_failure(&self);
        let code = self.code;
        // The route's dialect writes the body from the extension.
        let mut response = (code.status(), Extension(self)).into_response();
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
