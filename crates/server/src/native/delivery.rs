//! Sends a generation's reply, whole or as server-sent events.

use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{StreamExt, stream};

use super::reply::Reply;
use crate::error::ErrorBody;
use crate::http::{Outcome, begun, large_json};

pub(super) async fn deliver(reply: Reply, streamed: bool) -> Outcome {
    if !streamed {
        return large_json(reply.whole().await?).await;
    }
    let outputs = stream::unfold(reply, async |mut reply| match reply.is_finished() {
        true => None,
        false => Some((reply.next().await, reply)),
    });
    let events = begun(outputs).await?.map(|next| match next {
        Ok(output) => Event::default().json_data(output),
        Err(error) => Event::default().json_data(ErrorBody { error }),
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
