//! Which web pages may use the server.

use crate::support::tiny_model::{self, Kind};
use crate::support::*;

#[test]
fn only_its_own_pages_and_listed_ones_get_in() {
    let file = tiny_model::write(Kind::Plain);
    let config = "[server]\norigins = ['https://app.example']\nhosts = ['llm.example']\n[plugins]\nallow = []";
    let server = Server::with_model(file.path(), config);
    let own = format!("http://{}", server.address);
    for path in
        ["/v1/generate", "/v1/completions", "/api/generate", "/completion", "/api/v1/generate"]
    {
        let limit = if path == "/api/generate" {
            json!({"options": {"num_predict": 1}})
        } else {
            json!({"max_tokens": 1})
        };
        let body = with(limit, json!({"prompt": "a"})).to_string();
        let post = |header| server.send_with("POST", path, &[header], body.as_bytes());
        for (header, key) in [
            (("origin", "https://other.example"), "origins"),
            (("origin", "null"), "origins"),
            (("host", "rebound.example:8470"), "hosts"),
        ] {
            let response = post(header);
            assert!(response.status == 403 && response.body.contains(key), "{path}: {response:?}");
        }
        for header in [
            ("origin", &*own),
            ("origin", "https://app.example"),
            ("host", "llm.example"),
            ("host", "localhost:1"),
        ] {
            assert_eq!(post(header).status, 200, "{path}: {header:?}");
        }
    }
    for (site, kind, status) in [
        ("cross-site", "image", 403),
        ("same-site", "iframe", 403),
        ("cross-site", "document", 200),
        ("same-origin", "empty", 200),
    ] {
        let headers = [("sec-fetch-site", site), ("sec-fetch-dest", kind)];
        let response = server.send_with("GET", "/v1/vocabulary", &headers, b"");
        assert_eq!(response.status, status, "{headers:?}");
    }
    let preflight = [("origin", "https://app.example"), ("access-control-request-method", "POST")];
    let allowed = server.send_with("OPTIONS", "/api/chat", &preflight, b"");
    assert_eq!(allowed.headers["access-control-allow-origin"], "https://app.example");
}
