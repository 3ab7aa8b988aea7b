//! The web page, which `scripts/build-page` builds from `web`. Its files need no key.

use axum::Router;
use axum::http::HeaderMap;
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, VARY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::ollama;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn router() -> Router {
    let serve = |kind, text| get(async move || file(kind, text));
    Router::new()
        .route("/", get(root))
        .route(
            "/page/page.js",
            serve("text/javascript; charset=utf-8", include_str!("../../page/page.js")),
        )
        .route(
            "/page/page.css",
            serve("text/css; charset=utf-8", include_str!("../../page/page.css")),
        )
        .route("/page/icon.svg", serve("image/svg+xml", include_str!("../../page/icon.svg")))
}

async fn root(headers: HeaderMap) -> impl IntoResponse {
    let accepted = headers.get(ACCEPT).and_then(|kinds| kinds.to_str().ok()).unwrap_or_default();
    let response = match accepted.contains("text/html") {
        true => file("text/html; charset=utf-8", include_str!("../../page/index.html")),
        false => file("text/plain; charset=utf-8", ollama::GREETING),
    };
    ([(VARY, "accept")], response)
}

fn file(kind: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        // So that the page never outlives the server that it came with.
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
