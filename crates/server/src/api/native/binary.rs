//! Replies of plain numbers, for clients that ask for them.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use logitbox_engine::Usage;
use utoipa::ToSchema;

const BINARY: &str = "application/octet-stream";

/// Whether `Accept` lists binary, and not after JSON.
pub struct WantsBinary(pub bool);

impl<S: Sync> FromRequestParts<S> for WantsBinary {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let lists = parts.headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        let ranges = lists.flat_map(|list| list.split(','));
        let is_refused =
            |range: &str| range.split_once("q=").is_some_and(|(_, q)| q.trim().parse() == Ok(0.0));
        let mut types = ranges
            .filter(|range| !is_refused(range))
            .filter_map(|range| range.split(';').next())
            .map(str::to_lowercase);
        let first = types.find(|name| [BINARY, "application/json"].contains(&name.trim()));
        Ok(Self(first.is_some_and(|name| name.trim() == BINARY)))
    }
}

/// Little-endian f32. The header `Logitbox-Shape` has the array's dimensions, and
/// `Logitbox-Cached-Tokens` how much of the prompt needed no evaluation.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Floats(Response);

impl Floats {
    pub fn new<'a>(
        parts: impl IntoIterator<Item = &'a Vec<f32>>,
        shape: &[usize],
        usage: &Usage,
    ) -> Self {
        let mut bytes = Vec::with_capacity(shape.iter().product::<usize>() * size_of::<f32>());
        for part in parts {
            bytes.extend(part.iter().flat_map(|value| value.to_le_bytes()));
        }
        let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
        let headers = [
            ("logitbox-shape", shape.join(",")),
            ("logitbox-cached-tokens", usage.cached_tokens.to_string()),
        ];
        Self((headers, bytes).into_response())
    }
}

impl IntoResponse for Floats {
    fn into_response(self) -> Response {
        self.0
    }
}
