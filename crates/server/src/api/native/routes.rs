use axum::extract::Query;
use axum::extract::rejection::QueryRejection;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Extension, Json, Router};
use futures_util::future::Either;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::binary::{Floats, WantsBinary};
use super::generate::GenerateRequest;
use super::logits::{LogitsRequest, LogitsResponse};
use super::reply::{GenerateResponse, Streamed};
use super::score::{ScoreRequest, ScoreResponse};
use super::states::{StatesRequest, StatesResponse};
use super::text::{
    DetokenizeRequest, DetokenizeResponse, TokenizeRequest, TokenizeResponse, VocabularyRequest,
    VocabularyResponse,
};
use super::{DIALECT, openapi};
use crate::api::delivery::deliver;
use crate::api::plugins::PluginList;
use crate::error::{ApiError, Code};
use crate::http::{JsonBytes, Outcome, large_json, require_inside};
use crate::service::{Caller, blocking};

pub fn keyless_routes() -> Router {
    Router::new().route("/health", get(health)).route("/v1/health", get(health))
}

pub fn keyed_routes() -> Router {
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
    described.merge(OpenApiRouter::<()>::new().routes(routes!(health)).into_openapi());
    keyed.route("/openapi.json", get(Json(openapi::complete(&described))))
}

/// Generates text.
#[utoipa::path(post, path = "/v1/generate", request_body = GenerateRequest, responses((
    status = OK,
    description = "With `stream`, each event's data is a `Streamed`, or at last an `ErrorBody`.",
    content((GenerateResponse = "application/json"), (Streamed = "text/event-stream")),
)))]
async fn generate(body: JsonBytes) -> Outcome {
    let (job, outputs) = body.then(GenerateRequest::job).await?;
    deliver(&DIALECT, job, outputs).await
}

/// Generates, and shows the candidates after each sampling stage.
#[utoipa::path(post, path = "/v1/inspect", request_body = GenerateRequest, responses((
    status = OK,
    description = "The response of `/v1/generate`, with `steps`.",
    content((GenerateResponse = "application/json"), (Streamed = "text/event-stream")),
)))]
async fn inspect(body: JsonBytes) -> Outcome {
    let read = body.then(|mut request: GenerateRequest, caller| match request.logits.take() {
        Some(logits) => request.inspect_given(&logits).map(Either::Left),
        None => request.inspecting_job(caller).map(Either::Right),
    });
    match read.await? {
        Either::Left(response) => large_json(response).await,
        Either::Right((job, outputs)) => deliver(&DIALECT, job, outputs).await,
    }
}

/// The next token's distribution, before any sampling.
#[utoipa::path(post, path = "/v1/logits", request_body = LogitsRequest, responses((
    status = OK,
    description = "The most probable first. In binary, every logit in id order.",
    content((LogitsResponse = "application/json"), (Floats = "application/octet-stream")),
)))]
async fn logits(WantsBinary(binary): WantsBinary, body: JsonBytes) -> Outcome {
    match binary {
        true => Ok(body.then(LogitsRequest::ask_binary).await?.await?.into_response()),
        false => large_json(body.then(LogitsRequest::ask).await?.await?).await,
    }
}

/// The logprob and rank of each token of a given continuation.
#[utoipa::path(post, path = "/v1/score", request_body = ScoreRequest, responses(
    (status = OK, description = "From the model's raw distribution.", body = ScoreResponse),
))]
async fn score(body: JsonBytes) -> Outcome {
    large_json(body.then(ScoreRequest::ask).await?.await?).await
}

/// Hidden states.
#[utoipa::path(post, path = "/v1/states", request_body = StatesRequest, responses((
    status = OK,
    description = "In the order asked for. In binary, layers × positions × width.",
    content((StatesResponse = "application/json"), (Floats = "application/octet-stream")),
)))]
async fn states(WantsBinary(binary): WantsBinary, body: JsonBytes) -> Outcome {
    match binary {
        true => Ok(body.then(StatesRequest::ask_binary).await?.await?.into_response()),
        false => large_json(body.then(StatesRequest::ask).await?.await?).await,
    }
}

/// The tokens of a prompt, as the other routes would make them.
#[utoipa::path(post, path = "/v1/tokenize", request_body = TokenizeRequest, responses(
    (status = OK, description = "The tokens.", body = TokenizeResponse),
))]
async fn tokenize(body: JsonBytes) -> Outcome {
    large_json(body.then(TokenizeRequest::answer).await?).await
}

/// The text of token ids.
#[utoipa::path(post, path = "/v1/detokenize", request_body = DetokenizeRequest, responses(
    (status = OK, description = "The text.", body = DetokenizeResponse),
))]
async fn detokenize(body: JsonBytes) -> Outcome {
    large_json(body.then(DetokenizeRequest::answer).await?).await
}

/// Every token of a model.
#[utoipa::path(get, path = "/v1/vocabulary", params(VocabularyRequest), responses(
    (status = OK, description = "The vocabulary.", body = VocabularyResponse),
))]
async fn vocabulary(
    Extension(caller): Extension<Caller>,
    query: Result<Query<VocabularyRequest>, QueryRejection>,
) -> Outcome {
    let Query(request) =
        query.map_err(|why| ApiError::new(Code::InvalidRequest, why.body_text()))?;
    large_json(blocking(move || request.answer(&caller)).await?).await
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
async fn metrics(Extension(caller): Extension<Caller>) -> Result<impl IntoResponse, ApiError> {
    let text = blocking(move || Ok(caller.service.metrics_text())).await?;
    Ok(([(CONTENT_TYPE, crate::metrics::CONTENT_TYPE)], text))
}

/// Whether requests can be served. It needs no key.
#[utoipa::path(get, path = "/health", security(()), responses(
    (status = OK, description = "They can: `status` is `ok`, or `degraded` if some models can't.", body = Object),
))]
async fn health(Extension(caller): Extension<Caller>) -> Result<impl IntoResponse, ApiError> {
    let status = match caller.service.failing_models() {
        (0, _) => "ok",
        (failing, all) if failing < all => "degraded",
        _ => return Err(ApiError::new(Code::ModelUnavailable, "no configured model can serve")),
    };
    Ok(Json(serde_json::json!({"status": status})))
}
