//! OpenAI's Responses API. Nothing is stored, so each request has the whole conversation.

mod reply;
mod request;

use axum::Router;
use axum::routing::post;

use super::compat::Incoming;
use super::compat::options::Conventions;
use super::dialect::Dialect;
use super::openai;

pub(super) static DIALECT: Dialect =
    Dialect { routes, prefixes: &["/v1/responses"], ..openai::DIALECT };

const CONVENTIONS: Conventions =
    Conventions { most_samples: 1, answer_formats: &["text.format"], ..Conventions::OPENAI };

fn routes() -> Router {
    let respond = post(|incoming: Incoming| incoming.generate(request::prepare));
    Router::new().route("/v1/responses", respond.clone()).route("/responses", respond)
}
