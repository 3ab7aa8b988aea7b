//! Sends a job's output, whole or as it comes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::convert::Infallible;

use axum::Json;
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::Dialect;
use super::call::Call;
use super::job::{Job, Part, Parts};
use crate::error::ApiError;
use crate::http::{Outcome, begun, blocking};
use crate::limits::WholeReply;

/// How a route shows its output.
pub(super) trait Format: Send + 'static {
    /// From one part for each sample, in order.
    fn whole(self, samples: Vec<Part>) -> impl Serialize;

    /// Before the first part of a stream.
    fn open(&mut self, _events: &mut Events) {}

    fn stream(&mut self, part: Part, events: &mut Events);

    /// After the last part of a stream that didn't fail.
    fn close(&mut self, _events: &mut Events) {}
}

/// The next bytes of a stream.
pub(super) struct Events {
    dialect: Dialect,
    bytes: Vec<u8>,
}

impl Events {
    pub fn send(&mut self, event: &impl Serialize) {
        // Only a map whose keys aren't text could fail, and no event has one.
        self.send_text(&serde_json::to_string(event).unwrap_or_default());
    }

    pub fn send_text(&mut self, text: &str) {
        let (before, after) = match self.dialect {
            Dialect::OpenAi | Dialect::Llama => ("data: ", "\n\n"),
            Dialect::Kobold => ("event: message\ndata: ", "\n\n"),
            Dialect::Ollama => ("", "\n"),
        };
        self.bytes.extend([before, text, after].map(str::as_bytes).concat());
    }
}

/// The whole of a generating route. `prepare` may block.
pub(super) async fn generate<F: Format>(
    call: Call,
    prepare: impl FnOnce(&Call) -> Result<(Job, F), ApiError> + Send + 'static,
) -> Outcome {
    let (job, format) = blocking(move || prepare(&call)).await?;
    job.check_reply()?;
    let streamed = job.is_streamed.then_some(job.dialect);
    deliver(job.run(), format, streamed).await
}

/// `streamed` is the dialect whose framing a stream gets.
pub(super) async fn deliver(
    parts: Parts,
    format: impl Format,
    streamed: Option<Dialect>,
) -> Outcome {
    match streamed {
        Some(dialect) => as_it_comes(parts, format, dialect).await,
        None => whole(parts, format).await,
    }
}

async fn whole(mut parts: Parts, format: impl Format) -> Outcome {
    let (mut samples, mut size) = (BTreeMap::new(), WholeReply::default());
    while let Some(part) = parts.try_next().await? {
        let alternatives = part.piece.logprobs.iter().map(|entry| entry.top.len());
        size.add_tokens(part.piece.tokens.len() + alternatives.sum::<usize>())?;
        size.add_events(&part.piece)?;
        match samples.entry(part.index) {
            Entry::Vacant(place) => _ = place.insert(part),
            Entry::Occupied(mut so_far) => {
                so_far.get_mut().piece.append(part.piece);
                so_far.get_mut().summary = part.summary;
            }
        }
    }
    drop(parts);
    blocking(move || Ok(Json(format.whole(samples.into_values().collect())).into_response())).await
}

async fn as_it_comes(parts: Parts, mut format: impl Format, dialect: Dialect) -> Outcome {
    let parts = Box::pin(begun(parts).await?);
    let mut opening = Events { dialect, bytes: Vec::new() };
    format.open(&mut opening);
    let chunks = stream::unfold(Some((parts, format)), move |running| async move {
        let (mut parts, mut format) = running?;
        let mut events = Events { dialect, bytes: Vec::new() };
        match parts.next().await {
            Some(Ok(part)) => {
                format.stream(part, &mut events);
                return Some((events.bytes, Some((parts, format))));
            }
            Some(Err(error)) => events.send(&dialect.error_body(&error)),
            None => format.close(&mut events),
        }
        Some((events.bytes, None))
    });
    let kind =
        if dialect == Dialect::Ollama { "application/x-ndjson" } else { "text/event-stream" };
    let body =
        Body::from_stream(stream::iter([opening.bytes]).chain(chunks).map(Ok::<_, Infallible>));
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "no-cache")], body).into_response())
}
