//! What tells one API from another, beside its routes' own fields.

use axum::extract::{Request, State};
use axum::http::header::CONTENT_LENGTH;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use serde_json::Value;

use crate::error::ApiError;
use crate::http::{self, OpenRequests};

pub struct Dialect {
    /// They need a key where there are keys.
    pub routes: fn() -> Router,
    /// Those of them that a key may use even at its `max_requests`.
    pub uncounted_routes: &'static [&'static str],
    /// An unknown path under one of these gets this dialect's error.
    pub prefixes: &'static [&'static str],
    pub error_body: fn(&ApiError) -> Value,
    pub framing: Framing,
    /// Its own server has one model, so its clients send any name.
    pub takes_any_model_name: bool,
}

/// How a stream is written.
#[derive(Clone, Copy)]
pub struct Framing {
    pub content_type: &'static str,
    pub before_event: &'static str,
    pub after_event: &'static str,
    /// What a client reads past, for a stream that has nothing else to send.
    pub keep_alive: &'static str,
}

pub const SERVER_SENT_EVENTS: Framing = Framing {
    content_type: "text/event-stream",
    before_event: "data: ",
    after_event: "\n\n",
    keep_alive: ":\n\n",
};

impl Dialect {
    pub fn router(&'static self, open_requests: &OpenRequests) -> Router {
        let keyed = http::with_keys((self.routes)(), open_requests, self.uncounted_routes);
        let rest = |prefix| format!("{prefix}/{}", http::UNKNOWN_REST);
        let unknown =
            |router: Router, prefix| router.route(&rest(prefix), any(http::unknown_route));
        self.attach(self.prefixes.iter().fold(keyed, unknown))
    }

    /// Lets these routes find their dialect, and gives their errors its shape, whichever layer raised them.
    pub fn attach(&'static self, routes: Router) -> Router {
        http::with_guards(routes).layer(from_fn_with_state(self, speak))
    }
}

async fn speak(
    State(dialect): State<&'static Dialect>,
    mut request: Request,
    next: Next,
) -> Response {
    request.extensions_mut().insert(dialect);
    let response = next.run(request).await;
    let Some(body) = response.extensions().get().map(dialect.error_body) else {
        return response;
    };
    let (mut head, _) = response.into_parts();
    head.headers.remove(CONTENT_LENGTH);
    (head, Json(body)).into_response()
}
