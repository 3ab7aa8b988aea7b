//! Keys, and what each may do.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::header::AUTHORIZATION;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::{Extension, Router};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::holding::until_sent;
use crate::config::Key;
use crate::error::{ApiError, Code};
use crate::service::Caller;

/// By a key's name, which outlasts a reload. Each open request holds a clone of its key's entry.
pub type OpenRequests = Arc<Mutex<HashMap<String, Arc<()>>>>;

/// Makes these routes need a key where there are keys. `uncounted` ones don't count as its requests.
pub fn with_keys(
    routes: Router,
    open: &OpenRequests,
    uncounted: &'static [&'static str],
) -> Router {
    routes.route_layer(from_fn_with_state((Arc::clone(open), uncounted), identify))
}

/// Gives the request's `Caller` its key, or refuses it.
async fn identify(
    State((open, uncounted)): State<(OpenRequests, &[&str])>,
    Extension(mut caller): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let mut place = None;
    if !caller.rules.keys.is_empty() {
        let key = find_key(&caller.rules.keys, &request)?;
        tracing::Span::current().record("key", &key.name);
        // A caller at its limit can still list things, and end what it began.
        if request.method() == Method::POST && !uncounted.contains(&request.uri().path()) {
            place = Some(take_place(&open, &key)?);
        }
        caller.key = Some(key);
    }
    request.extensions_mut().insert(caller.clone());
    Ok(until_sent(caller.in_time(next.run(request)).await?, place, caller.deadline()))
}

/// For the routes that look inside the model.
pub async fn require_inside(
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    caller.check_inside()?;
    Ok(next.run(request).await)
}

fn find_key(keys: &[Arc<Key>], request: &Request) -> Result<Arc<Key>, ApiError> {
    let refuse = |message| ApiError::new(Code::Unauthorized, message);
    let token = bearer_token(request).or_else(|| request.headers().get("x-api-key")?.to_str().ok());
    let hash =
        Sha256::digest(token.ok_or_else(|| {
            refuse("send a key as `Authorization: Bearer KEY` or `x-api-key: KEY`")
        })?);
    // Every key is compared in full, wherever the match is.
    let matches: Vec<_> = keys.iter().filter(|key| key.sha256.ct_eq(&hash).into()).collect();
    matches.into_iter().next().cloned().ok_or_else(|| refuse("the key is not known"))
}

fn take_place(open: &OpenRequests, key: &Key) -> Result<Arc<()>, ApiError> {
    let mut open = open.lock();
    let entry = open.entry(key.name.clone()).or_default();
    match key.max_requests.filter(|most| Arc::strong_count(entry) > most.get()) {
        Some(most) => {
            Err(ApiError::new(Code::Busy, format!("this key is at its max_requests = {most}")))
        }
        None => Ok(Arc::clone(entry)),
    }
}

fn bearer_token(request: &Request) -> Option<&str> {
    let value = request.headers().get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
