use std::sync::Arc;

use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use futures_lite::{StreamExt, stream};

use super::request::GenerateRequest;
use super::response::{ErrorBody, Output, PluginList, Reply};
use crate::error::ApiError;
use crate::http::{JsonBytes, blocking, log_failure};
use crate::service::{Caller, Service};

pub fn router() -> Router<Arc<Service>> {
    Router::new().route("/v1/generate", post(generate)).route("/v1/plugins", get(plugins))
}

async fn generate(
    State(service): State<Arc<Service>>,
    Extension(caller): Extension<Caller>,
    body: JsonBytes,
) -> Result<Response, ApiError> {
    let (streamed, mut reply) = blocking(move || {
        let request: GenerateRequest = body.parse()?;
        Ok((request.stream == Some(true), request.start(&service, &caller)?))
    })
    .await?;
    if !streamed {
        return Ok(Json(reply.whole().await?).into_response());
    }
    // Until something is sent, a failure can still have its proper status.
    let first = reply.next().await?;
    Ok(stream_events(first, reply))
}

fn stream_events(first: Output, reply: Reply) -> Response {
    let rest = stream::unfold(reply, async |mut reply| match reply.is_finished() {
        true => None,
        false => Some((reply.next().await, reply)),
    });
    let events = stream::once(Ok(first)).chain(rest).map(|next| match next {
        Ok(output) => Event::default().json_data(output),
        Err(error) => {
            log_failure(&error);
            Event::default().json_data(ErrorBody { error: &error })
        }
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}

async fn plugins(
    State(service): State<Arc<Service>>,
    Extension(caller): Extension<Caller>,
) -> Response {
    Json(PluginList::new(service.plugins(&caller))).into_response()
}
