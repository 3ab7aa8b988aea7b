//! `/openapi.json` describes what the server really takes and sends.

use crate::support::*;

/// Whether `value` fits the schema at `pointer`, whose references lead into the document.
fn fits(document: &Value, pointer: &str, value: &Value) -> bool {
    let schema = document.pointer(pointer).unwrap_or_else(|| panic!("{pointer} is missing"));
    let rooted = with(schema.clone(), json!({"components": document["components"]}));
    jsonschema::draft202012::new(&rooted).unwrap().is_valid(value)
}

#[test]
fn real_requests_and_replies_fit_the_document_and_broken_ones_dont() {
    let server = Server::start();
    let document = server.send("GET", "/openapi.json", None, &[]).ok();
    let chat = json!([{"role": "user", "content": "Hi"}]);
    let emitting = [plugin("min-tokens", json!({"count": 1}))];
    let calls = [
        (
            "/v1/generate",
            json!({"messages": chat, "max_tokens": 2, "logprobs": 1, "plugins": emitting}),
        ),
        (
            "/v1/generate",
            json!({"prompt": [9], "n": 2, "max_tokens": 1, "forced": [8], "stop": null}),
        ),
        ("/v1/inspect", json!({"prompt": "a", "top_k": 3, "limit": 2})),
        ("/v1/inspect", json!({"logits": [2, 1.5], "logit_bias": {"0": -1}})),
        ("/v1/logits", json!({"prompt": "a", "limit": 2})),
        ("/v1/score", json!({"prompt": "a", "continuation": "zq", "top_n": 1})),
        ("/v1/score", json!({"prompt": "a", "continuations": ["b", [9]]})),
        ("/v1/states", json!({"prompt": "a", "layers": [-2], "positions": "all"})),
        ("/v1/tokenize", json!({"messages": chat})),
        ("/v1/detokenize", json!({"tokens": [9]})),
        ("/v1/vocabulary", Value::Null),
        ("/v1/plugins", Value::Null),
        ("/health", Value::Null),
    ];
    for (path, request) in &calls {
        let method = if request.is_null() { "get" } else { "post" };
        let at = |part: &str| {
            format!(
                "/paths/{}/{method}/{part}/content/application~1json/schema",
                path.replace('/', "~1")
            )
        };
        let send = |body: &Value| {
            let body = if body.is_null() { String::new() } else { body.to_string() };
            server.send(&method.to_uppercase(), path, None, body.as_bytes())
        };
        assert!(fits(&document, &at("responses/200"), &send(request).ok()), "{path}");
        if request.is_null() {
            continue;
        }
        assert!(fits(&document, &at("requestBody"), request), "{path}");
        assert!(!fits(&document, &at("responses/200"), &json!({})), "{path}");
        let broken = with(request.clone(), json!({"colour": 1}));
        assert!(!fits(&document, &at("requestBody"), &broken), "{path}");
        let error = json!({"error": send(&broken).error(400, "invalid_request", &["colour"])});
        assert!(fits(&document, &at("responses/4XX"), &error), "{path}");
    }
    for path in document["paths"].as_object().unwrap().keys() {
        assert!(
            path == "/metrics" || calls.iter().any(|(called, _)| called == path),
            "{path} is not tried"
        );
    }
    assert!(!fits(&document, "/components/schemas/GenerateRequest", &calls[2].1));
    for event in server.stream(&calls[1].1) {
        assert!(fits(&document, "/components/schemas/Streamed", &event), "{event}");
    }
}

#[test]
fn schemathesis_finds_no_5xx_and_no_reply_outside_the_document() {
    let (model, scratch) =
        (tiny_model::write(tiny_model::Kind::Plain), tempfile::tempdir().unwrap());
    let server = Server::with_model(model.path(), "context = 32");
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    let mut run = std::process::Command::new(repository().join("target/python/bin/schemathesis"));
    run.env("SCHEMATHESIS_HOOKS", repository().join("tests/python/schemathesis_hooks.py"));
    run.env("PYTHONDONTWRITEBYTECODE", "1").current_dir(&scratch);
    run.args(["run", &format!("http://{}/openapi.json", server.address), "--checks", checks]);
    let output = run.args(["--seed", "1", "--max-examples", "60"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    for route in ["generate", "inspect", "logits", "score", "states", "tokenize", "detokenize"] {
        assert!(
            server.metric(&format!(r#"requests_total{{route="/v1/{route}",status="200"}}"#)) > 0.0
        );
    }
}
