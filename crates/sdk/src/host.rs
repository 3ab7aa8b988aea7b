//! What a plugin can ask of the server, beside the [vocabulary](crate::vocab).

use serde::Serialize;

use crate::{Result, imports};

/// A number in [0, 1), from a stream that the request's seed fixes. Not for `prepare` or `draft`.
pub fn random() -> f64 {
    imports::random()
}

/// Which of the request's `n` samples this is, from 0. Not for `prepare`.
pub fn sample() -> usize {
    imports::request::sample() as usize
}

/// Sends a value to the client, with the response. Not for `prepare` or `draft`.
pub fn emit(value: &impl Serialize) -> Result<()> {
    imports::emit(&serde_json::to_string(value)?);
    Ok(())
}

/// Writes a line to the operator's log.
pub fn log(message: impl AsRef<str>) {
    imports::log(message.as_ref());
}
