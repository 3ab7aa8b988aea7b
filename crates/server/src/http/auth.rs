use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::config::Key;
use crate::error::{ApiError, Code};
use crate::service::Caller;

pub type Keys = Arc<[Arc<Key>]>;

/// Gives the request its `Caller`, or refuses it.
pub async fn identify(
    State(keys): State<Keys>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    // This future is dropped when the client leaves.
    let presence = Arc::new(());
    let mut caller = Caller { key: None, presence: Some(Arc::downgrade(&presence)) };
    if !keys.is_empty() {
        let refuse = |message| ApiError::new(Code::Unauthorized, message);
        let token = bearer_token(&request);
        let token = token.ok_or_else(|| refuse("send a key as `Authorization: Bearer KEY`"))?;
        let hash = Sha256::digest(token);
        let key = keys.iter().find(|key| key.sha256.ct_eq(&hash).into());
        caller.key = Some(Arc::clone(key.ok_or_else(|| refuse("the key is not known"))?));
    }
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

fn bearer_token(request: &Request) -> Option<&str> {
    let value = request.headers().get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
