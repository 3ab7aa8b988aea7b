//! Sends a job's output, whole or as it comes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::dialect::{Dialect, Framing};
use crate::error::ApiError;
use crate::http::{LateFailure, Outcome};
use crate::service::{Job, Update, blocking, joined};

/// The longest that a stream stays silent, since proxies drop one that does.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// The same before its plugins have started, since a failure there should have its proper status.
const START_SILENCE: Duration = Duration::from_secs(30);

/// How a route shows its output.
pub trait Format: Send + 'static {
    /// From one update for each sample, in order.
    fn whole(self, samples: Vec<Update>) -> impl Serialize;

    /// Before the first update of a stream.
    fn open(&mut self, _events: &mut Events) {}

    fn stream(&mut self, update: Update, events: &mut Events);

    /// After the last update of a stream that didn't fail.
    fn close(&mut self, _events: &mut Events) {}

    /// The end of one that did. `body` is the error in the dialect's shape.
    fn fail(&mut self, _error: &ApiError, body: Value, events: &mut Events) {
        events.send(&body);
    }
}

/// The next bytes of a stream.
pub struct Events {
    framing: &'static Framing,
    text: String,
}

impl Events {
    pub fn send(&mut self, event: &impl Serialize) {
        // Only a map whose keys aren't text could fail, and no event has one.
        self.send_text(&serde_json::to_string(event).unwrap_or_default());
    }

    /// As a server-sent event that has the name of its `type`.
    pub fn send_typed(&mut self, event: &Value) {
        self.text.extend(["event: ", event["type"].as_str().unwrap_or_default(), "\n"]);
        self.send(event);
    }

    pub fn send_text(&mut self, text: &str) {
        self.text.extend([self.framing.before_event, text, self.framing.after_event]);
    }
}

/// The end of every generating route.
pub async fn deliver(dialect: &'static Dialect, job: Job, mut format: impl Format) -> Outcome {
    let (is_streamed, on_queued) = (job.is_streamed, Arc::clone(&job.on_queued));
    let mut updates = job.run()?.fuse();
    if !is_streamed {
        let samples = joined(updates.boxed()).await?;
        return blocking(move || Ok(Json(format.whole(samples)).into_response())).await;
    }
    // Until something is sent, a failure can have its proper status.
    let silence = async { tokio::join!(on_queued.notified(), sleep(KEEP_ALIVE)) };
    let (first, has_waited) = tokio::select! {
        first = updates.try_next() => (first?, false),
        _ = timeout(START_SILENCE, silence) => (None, true),
    };
    let updates = stream::iter(first.map(Ok::<_, ApiError>)).chain(updates);
    let new_events = move || Events { framing: &dialect.framing, text: String::new() };
    let mut opening = new_events();
    opening.text.extend(has_waited.then_some(dialect.framing.keep_alive));
    format.open(&mut opening);
    let failure = LateFailure::default();
    let chunks =
        stream::unfold(Some((updates, format, failure.clone())), move |running| async move {
            let ((mut updates, mut format, failure), mut events) = (running?, new_events());
            let next = timeout(KEEP_ALIVE, updates.next()).await;
            let goes_on = matches!(next, Err(_) | Ok(Some(Ok(_))));
            match next {
                Err(_) => events.text.push_str(dialect.framing.keep_alive),
                Ok(Some(Ok(update))) => format.stream(update, &mut events),
                Ok(Some(Err(error))) => {
                    failure.record(&error);
                    format.fail(&error, (dialect.error_body)(&error), &mut events);
                }
                Ok(None) => format.close(&mut events),
            }
            Some((events.text, goes_on.then_some((updates, format, failure))))
        });
    let body =
        Body::from_stream(stream::iter([opening.text]).chain(chunks).map(Ok::<_, Infallible>));
    let headers = [(CONTENT_TYPE, dialect.framing.content_type), (CACHE_CONTROL, "no-cache")];
    Ok((headers, Extension(failure), body).into_response())
}
