use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::error::{ApiError, Code};

/// Room for the longest prompts as token ids. The parser limits nesting to 128 levels.
const MAX_BODY_BYTES: usize = 2 << 20;

/// A body that is read as JSON whatever its content type, because `curl -d` sends a form's.
pub struct JsonBytes(Bytes);

impl<S: Send + Sync> FromRequest<S> for JsonBytes {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, ApiError> {
        DefaultBodyLimit::max(MAX_BODY_BYTES).apply(&mut request);
        let bytes = Bytes::from_request(request, state).await;
        bytes.map(Self).map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(
                Code::TooLarge,
                format!("the body is over the limit of {MAX_BODY_BYTES} bytes"),
            ),
            _ => ApiError::new(Code::InvalidRequest, rejection.body_text()),
        })
    }
}

impl JsonBytes {
    pub fn is_blank(&self) -> bool {
        self.0.trim_ascii().is_empty()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let bad_body = |why: &dyn std::fmt::Display| {
            ApiError::new(Code::InvalidRequest, format!("the body is not a JSON object: {why}"))
        };
        let text = str::from_utf8(&self.0).map_err(|error| bad_body(&error))?;
        let text = text.trim_start_matches('\u{feff}');
        // Serde would also read a struct from a list of its fields.
        if !text.trim_start().starts_with('{') {
            return Err(bad_body(&"it must begin with `{`"));
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let parsed = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            let is_known = |part: &Segment| !matches!(part, Segment::Unknown);
            match error.path().iter().next_back().is_some_and(is_known) {
                true => {
                    ApiError::invalid(&format!("{:.200}", error.path().to_string()), error.inner())
                }
                false if error.inner().is_data() => {
                    ApiError::new(Code::InvalidRequest, error.inner().to_string())
                }
                false => bad_body(error.inner()),
            }
        })?;
        json.end().map_err(|error| bad_body(&error))?;
        Ok(parsed)
    }
}
