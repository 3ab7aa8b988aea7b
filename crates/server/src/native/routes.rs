use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Json, Router};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::delivery::deliver;
use super::generate::GenerateRequest;
use super::logits::{LogitsRequest, LogitsResponse};
use super::openapi;
use super::plugins::PluginList;
use super::reply::{GenerateResponse, Reply, Sample, Streamed};
use super::score::{ScoreRequest, ScoreResponse};
use super::states::{StatesRequest, StatesResponse};
use super::text::{
    DetokenizeRequest, DetokenizeResponse, TokenizeRequest, TokenizeResponse, VocabularyRequest,
    VocabularyResponse,
};
use crate::error::{ApiError, Code};
use crate::http::{
    Floats, JsonBytes, Outcome, Shared, WantsBinary, blocking, large_json, require_inside,
};
use crate::service::{Caller, Service};

/// The routes that need a key where there are keys, and those that never do.
pub fn routers() -> (Router<Arc<Service>>, Router<Arc<Service>>) {
    let (keyed, mut described) = OpenApiRouter::with_openapi(openapi::Base::openapi())
        .routes(routes!(inspect))
        .routes(routes!(logits))
        .routes(routes!(score))
        .routes(routes!(states))
        .route_layer(from_fn(require_inside))
        .routes(routes!(generate))
        .routes(routes!(tokenize))
        .routes(routes!(detokenize))
        .routes(routes!(vocabulary))
        .routes(routes!(plugins))
        .routes(routes!(metrics))
        .split_for_parts();
    let (open, more) = OpenApiRouter::new().routes(routes!(health)).split_for_parts();
    described.merge(more);
    let document = Json(openapi::complete(&described));
    (keyed.route("/openapi.json", get(document)), open.route("/v1/health", get(health)))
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
        Ok((request.stream == Some(true), request.start(&service, &caller, || drop(body))?))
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
    enum Begun {
        Answered(Box<Sample>),
        Running(Reply, bool),
    }
    let begun = blocking(move || {
        let mut request: GenerateRequest = body.parse()?;
        let streamed = request.stream == Some(true);
        Ok(match request.logits.take() {
            Some(logits) => Begun::Answered(request.inspect_given(&logits)?.into()),
            None => Begun::Running(request.inspect(&service, &caller, || drop(body))?, streamed),
        })
    });
    match begun.await? {
        Begun::Answered(response) => large_json(response).await,
        Begun::Running(reply, streamed) => deliver(reply, streamed).await,
    }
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
async fn plugins(Extension(caller): Extension<Caller>) -> Json<PluginList> {
    Json(PluginList::new(caller.plugins()))
}

/// Counts and times, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses(
    (status = OK, description = "OpenMetrics.", content_type = "application/openmetrics-text", body = String),
))]
async fn metrics(State(service): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, crate::metrics::CONTENT_TYPE)], service.metrics_text())
}

/// Whether requests can be served. It needs no key.
#[utoipa::path(get, path = "/health", security(()), responses(
    (status = OK, description = "They can.", body = Object),
))]
async fn health() -> Json<serde_json::Value> {
    Json(serde_json::json!({"status": "ok"}))
}
