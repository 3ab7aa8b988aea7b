//! Gives each request its id and its `Caller`, and logs and counts it when it ends.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use tracing::{Instrument, Span};

use super::holding::until_sent;
use super::{UNKNOWN_REST, log_failure};
use crate::error::ApiError;
use crate::metrics::{Metrics, UNKNOWN_ROUTE};
use crate::service::{Caller, Service};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// nginx's status for a client that left before the reply began.
const CLIENT_LEFT: u16 = 499;

/// Monitors ask for these all day, so only their failures are logged.
const QUIET_ROUTES: [&str; 2] = ["/health", "/metrics"];

/// In a stream's response. If the stream fails, it is logged and counted with that failure's status.
#[derive(Clone, Default)]
pub struct LateFailure(Arc<OnceLock<u16>>);

impl LateFailure {
    pub fn record(&self, error: &ApiError) {
        log_failure(error);
        self.0.get_or_init(|| error.code.status().as_u16());
    }
}

struct Open {
    metrics: Arc<Metrics>,
    span: Span,
    /// As the router has it: the path itself is the client's text.
    route: String,
    status: u16,
    failure: Option<LateFailure>,
    began: Instant,
    presence: Arc<()>,
}

pub async fn observe(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Response {
    let id = id_of(&request);
    let span = tracing::info_span!("request", id, key = tracing::field::Empty);
    let route = request.extensions().get().map(MatchedPath::as_str);
    let route =
        route.filter(|route| !route.ends_with(UNKNOWN_REST)).unwrap_or(UNKNOWN_ROUTE).to_owned();
    let metrics = Arc::clone(&service.metrics);
    metrics.open_requests.inc();
    let (status, began, presence) = (CLIENT_LEFT, Instant::now(), Arc::new(()));
    let mut open =
        Open { metrics, span: span.clone(), route, status, failure: None, began, presence };
    let presence = Some(Arc::downgrade(&open.presence));
    let caller = Caller { presence, ..service.caller() };
    let deadline = caller.deadline();
    request.extensions_mut().insert(caller);

    let mut response = next.run(request).instrument(span.clone()).await;
    open.status = response.status().as_u16();
    open.failure = response.extensions_mut().remove();
    response.headers_mut().extend(HeaderValue::try_from(id).map(|id| (REQUEST_ID, id)));
    span.in_scope(|| until_sent(response, open, deadline))
}

/// A proxy's or a client's own, if it is fit for a log.
fn id_of(request: &Request) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let given = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok());
    let given = given.filter(|id| (1..=64).contains(&id.len()) && id.bytes().all(is_plain));
    given.map_or_else(|| hex::encode(rand::random::<[u8; 8]>()), str::to_owned)
}

impl Drop for Open {
    fn drop(&mut self) {
        let failure = self.failure.as_ref().and_then(|failure| failure.0.get());
        let (route, status) = (self.route.as_str(), *failure.unwrap_or(&self.status));
        self.metrics.open_requests.dec();
        self.metrics.ended(route, status);
        if status != 200 || !QUIET_ROUTES.contains(&route) {
            let ms = self.began.elapsed().as_millis() as u64;
            tracing::info!(parent: &self.span, route, status, ms, "ended");
        }
    }
}
