use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use futures_lite::{StreamExt, stream};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::generate::GenerateRequest;
use super::logits::{LogitsRequest, LogitsResponse};
use super::openapi;
use super::plugins::PluginList;
use super::reply::{GenerateResponse, Reply, Streamed};
use super::score::{ScoreRequest, ScoreResponse};
use super::states::{StatesRequest, StatesResponse};
use super::text::{
    DetokenizeRequest, DetokenizeResponse, TokenizeRequest, TokenizeResponse, VocabularyRequest,
    VocabularyResponse,
};
use crate::error::{ApiError, Code, ErrorBody};
use crate::http::{Floats, JsonBytes, WantsBinary, blocking, large_json, log_failure};
use crate::service::{Caller, Service};

pub type Shared = State<Arc<Service>>;
pub type Outcome = Result<Response, ApiError>;

/// The routes that need a key where there are keys, and those that never do.
pub fn routers() -> (Router<Arc<Service>>, Router<Arc<Service>>) {
    let (keyed, mut described) = OpenApiRouter::with_openapi(openapi::Base::openapi())
        .routes(routes!(generate))
        .routes(routes!(inspect))
        .routes(routes!(logits))
        .routes(routes!(score))
        .routes(routes!(states))
        .routes(routes!(tokenize))
        .routes(routes!(detokenize))
        .routes(routes!(vocabulary))
        .routes(routes!(plugins))
        .split_for_parts();
    let (open, more) = OpenApiRouter::new().routes(routes!(health)).split_for_parts();
    described.merge(more);
    let document = Json(openapi::complete(&described));
    (keyed.route("/openapi.json", get(document)), open)
}

/// Generates text.
#[utoipa::path(post, path = "/v1/generate", request_body = GenerateRequest, responses((
    status = OK,
    description = "With `stream`, each event's data is a `Streamed`, or at last an `ErrorBody`.",
    content((GenerateResponse = "application/json"), (Streamed = "text/event-stream")),
)))]
async fn generate(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    body: JsonBytes,
) -> Outcome {
    let (streamed, reply) = blocking(move || {
        let request: GenerateRequest = body.parse()?;
        Ok((request.stream == Some(true), request.start(&service, &caller)?))
    })
    .await?;
    deliver(reply, streamed).await
}

/// Generates, and shows the candidates after each sampling stage.
#[utoipa::path(post, path = "/v1/inspect", request_body = GenerateRequest, responses((
    status = OK,
    description = "The response of `/v1/generate`, with `steps`.",
    content((GenerateResponse = "application/json"), (Streamed = "text/event-stream")),
)))]
async fn inspect(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    body: JsonBytes,
) -> Outcome {
    let mut request: GenerateRequest = blocking(move || body.parse()).await?;
    if let Some(logits) = request.logits.take() {
        return large_json(blocking(move || request.inspect_given(&logits)).await?).await;
    }
    let streamed = request.stream == Some(true);
    deliver(blocking(move || request.inspect(&service, &caller)).await?, streamed).await
}

async fn deliver(mut reply: Reply, streamed: bool) -> Outcome {
    if !streamed {
        return large_json(reply.whole().await?).await;
    }
    // Until something is sent, a failure can still have its proper status.
    let first = reply.next().await?;
    let rest = stream::unfold(reply, async |mut reply| match reply.is_finished() {
        true => None,
        false => Some((reply.next().await, reply)),
    });
    let events = stream::once(Ok(first)).chain(rest).map(|next| match next {
        Ok(output) => Event::default().json_data(output),
        Err(error) => {
            log_failure(&error);
            Event::default().json_data(ErrorBody { error })
        }
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// The next token's distribution, before any sampling.
#[utoipa::path(post, path = "/v1/logits", request_body = LogitsRequest, responses((
    status = OK,
    description = "The most probable first. In binary, every logit in id order.",
    content((LogitsResponse = "application/json"), (Floats = "application/octet-stream")),
)))]
async fn logits(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    WantsBinary(binary): WantsBinary,
    body: JsonBytes,
) -> Outcome {
    let request = move || body.parse::<LogitsRequest>();
    if binary {
        let answer = blocking(move || request()?.ask_binary(&service, &caller)).await?;
        return Ok(answer.await?.into_response());
    }
    large_json(blocking(move || request()?.ask(&service, &caller)).await?.await?).await
}

/// The logprob and rank of each token of a given continuation.
#[utoipa::path(post, path = "/v1/score", request_body = ScoreRequest, responses(
    (status = OK, description = "From the model's raw distribution.", body = ScoreResponse),
))]
async fn score(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    body: JsonBytes,
) -> Outcome {
    let answer = blocking(move || body.parse::<ScoreRequest>()?.ask(&service, &caller)).await?;
    large_json(answer.await?).await
}

/// Hidden states.
#[utoipa::path(post, path = "/v1/states", request_body = StatesRequest, responses((
    status = OK,
    description = "In the order asked for. In binary, layers × positions × width.",
    content((StatesResponse = "application/json"), (Floats = "application/octet-stream")),
)))]
async fn states(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    WantsBinary(binary): WantsBinary,
    body: JsonBytes,
) -> Outcome {
    let request = move || body.parse::<StatesRequest>();
    if binary {
        let answer = blocking(move || request()?.ask_binary(&service, &caller)).await?;
        return Ok(answer.await?.into_response());
    }
    large_json(blocking(move || request()?.ask(&service, &caller)).await?.await?).await
}

/// The tokens of a context, as the other routes would make them.
#[utoipa::path(post, path = "/v1/tokenize", request_body = TokenizeRequest, responses(
    (status = OK, description = "The tokens.", body = TokenizeResponse),
))]
async fn tokenize(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    body: JsonBytes,
) -> Outcome {
    large_json(blocking(move || body.parse::<TokenizeRequest>()?.answer(&service, &caller)).await?)
        .await
}

/// The text of token ids.
#[utoipa::path(post, path = "/v1/detokenize", request_body = DetokenizeRequest, responses(
    (status = OK, description = "The text.", body = DetokenizeResponse),
))]
async fn detokenize(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    body: JsonBytes,
) -> Outcome {
    large_json(
        blocking(move || body.parse::<DetokenizeRequest>()?.answer(&service, &caller)).await?,
    )
    .await
}

/// Every token of a model.
#[utoipa::path(get, path = "/v1/vocabulary", params(VocabularyRequest), responses(
    (status = OK, description = "The vocabulary.", body = VocabularyResponse),
))]
async fn vocabulary(
    State(service): Shared,
    Extension(caller): Extension<Caller>,
    query: Result<Query<VocabularyRequest>, QueryRejection>,
) -> Outcome {
    let Query(request) =
        query.map_err(|why| ApiError::new(Code::InvalidRequest, why.body_text()))?;
    large_json(blocking(move || request.answer(&service, &caller)).await?).await
}

/// The plugins that this caller may run.
#[utoipa::path(get, path = "/v1/plugins", responses(
    (status = OK, description = "By name.", body = PluginList),
))]
async fn plugins(State(service): Shared, Extension(caller): Extension<Caller>) -> Json<PluginList> {
    Json(PluginList::new(service.plugins(&caller)))
}

/// Whether requests can be served. It needs no key.
#[utoipa::path(get, path = "/health", security(()), responses(
    (status = OK, description = "They can.", body = Object),
))]
async fn health() -> Json<serde_json::Value> {
    Json(serde_json::json!({"status": "ok"}))
}
