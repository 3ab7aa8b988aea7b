//! A request's JSON, within the limits on size and time.

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use http_body::Body as _;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::error::{ApiError, Code};
use crate::limits::{LARGE_BODIES_AT_ONCE, LARGE_BODY_BYTES, Limits, MAX_NESTING};
use crate::numbers::{in_plain_words, is_about_a_float, write_as_integers};
use crate::service::{Caller, blocking};

static LARGE_BODIES: Semaphore = Semaphore::const_new(LARGE_BODIES_AT_ONCE);

/// A body that is read as JSON whatever its content type, because `curl -d` sends a form's.
/// Keep it until its text is tokenized: a large one holds a turn for that work.
pub struct JsonBytes {
    pub caller: Caller,
    bytes: Bytes,
    turn: Option<SemaphorePermit<'static>>,
}

impl<S: Send + Sync> FromRequest<S> for JsonBytes {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let (head, body) = request.into_parts();
        let stray = || ApiError::new(Code::Internal, "the request has no caller");
        let caller = head.extensions.get::<Caller>().ok_or_else(stray)?.clone();
        let bytes = read(body, &caller.rules.limits).await?;
        let turn = match bytes.len() > LARGE_BODY_BYTES {
            true => LARGE_BODIES.acquire().await.ok(),
            false => None,
        };
        Ok(Self { caller, bytes, turn })
    }
}

async fn read(body: Body, limits: &Limits) -> Result<Bytes, ApiError> {
    let most = limits.body_kb.get() as usize * 1024;
    let too_large =
        || ApiError::new(Code::TooLarge, format!("the body is over the limit of {most} bytes"));
    if body.size_hint().lower() > most as u64 {
        return Err(too_large());
    }
    match timeout(limits.read_s.duration(), Limited::new(body, most).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => {
            Err(ApiError::new(Code::InvalidRequest, format!("the body broke off: {error}")))
        }
        Err(_) => {
            let message = format!("the body took longer than read_s = {}", limits.read_s.0);
            Err(ApiError::new(Code::TimedOut, message))
        }
    }
}

/// The entries of all lists and objects, where an empty one counts as one.
fn count_items(json: &[u8]) -> usize {
    let (mut count, mut is_text, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_text = !is_text,
            b',' | b'[' | b'{' if !is_text => count += 1,
            _ => {}
        }
    }
    count
}

impl JsonBytes {
    pub fn is_large(&self) -> bool {
        self.turn.is_some()
    }

    pub fn is_blank(&self) -> bool {
        self.bytes.trim_ascii().is_empty()
    }

    /// Parses it and acts on it off the async threads.
    pub async fn then<T: DeserializeOwned + 'static, R: Send + 'static>(
        self,
        act: fn(T, &Caller) -> Result<R, ApiError>,
    ) -> Result<R, ApiError> {
        blocking(move || act(self.parse()?, &self.caller)).await
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let bad_body = |why: &dyn std::fmt::Display| {
            ApiError::new(Code::InvalidRequest, format!("the body is not a JSON object: {why}"))
        };
        let (items, most) =
            (count_items(&self.bytes), self.caller.rules.limits.items.get() as usize);
        if items > most {
            let message = format!("the body has {items} items, over the limit of {most}");
            return Err(ApiError::new(Code::TooLarge, message));
        }
        let text = str::from_utf8(&self.bytes).map_err(|error| bad_body(&error))?;
        let text = text.trim_start_matches('\u{feff}');
        // Serde would also read a struct from a list of its fields.
        if !text.trim_start().starts_with('{') {
            return Err(bad_body(&"it must begin with `{`"));
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let mut parsed = serde_path_to_error::deserialize(&mut json);
        if parsed.as_ref().is_err_and(|error| is_about_a_float(error.inner())) {
            json = serde_json::Deserializer::from_str(text);
            parsed = serde_path_to_error::deserialize(&mut json).and_then(|mut body: Value| {
                write_as_integers(&mut body);
                serde_path_to_error::deserialize(body)
            });
        }
        let parsed = parsed.map_err(|error| {
            if error.path().iter().len() >= MAX_NESTING {
                return bad_body(&format!("it passes the recursion limit of {MAX_NESTING} levels"));
            }
            let is_known = |part: &Segment| !matches!(part, Segment::Unknown);
            match error.path().iter().next_back().is_some_and(is_known) {
                true => ApiError::invalid(
                    &format!("{:.200}", error.path().to_string()),
                    in_plain_words(error.inner()),
                ),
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
