//! `3.0` is an integer, in params and in requests.

use crate::dialects::route::ROUTES;
use crate::support::*;

const RUST_WORDS: [&str; 9] = ["usize", "u64", "i64", "u32", "u8", "f32", "f64", "i128", "struct"];

#[track_caller]
fn assert_names(message: &str, field: &str) {
    assert!(
        message.contains(field) && !RUST_WORDS.iter().any(|word| message.contains(word)),
        "{message}"
    );
}

#[test]
fn a_whole_float_is_taken_wherever_an_integer_is() {
    let server = Server::start();
    let request = |one: Value, id: Value| {
        let plugins = [
            plugin("min-tokens", json!({"count": one, "stop_tokens": [one]})),
            plugin("no-repeat-ngram", json!({"size": one})),
        ];
        json!({"prompt": [id], "max_tokens": one, "top_k": one, "seed": one, "logprobs": one, "forced": [id], "plugins": [plugins[0]], "more": plugins[1]})
    };
    let [whole, floats] = [request(json!(3), json!(504)), request(json!(3.0), json!(504.0))];
    let native = |mut request: Value| {
        let more = request.as_object_mut().unwrap().remove("more").unwrap();
        request["plugins"].as_array_mut().unwrap().push(more);
        server.generate(&request)["logprobs"].take()
    };
    assert_eq!(native(floats), native(whole));
    server.ask("logits", &json!({"prompt": "a", "limit": 2.0})).ok();
    server.ask("detokenize", &json!({"tokens": [504.0]})).ok();
    for route in ROUTES {
        let request = |three: Value| json!({"prompt": "a", "max_tokens": three, "seed": three, "sampler_order": [three], "plugins": [plugin("dry", json!({"last_n": three}))]});
        assert_eq!(
            route.whole(&server, &request(json!(3.0))),
            route.whole(&server, &request(json!(3)))
        );
    }
}

#[test]
fn a_refusal_names_the_field_and_no_rust_type() {
    let server = Server::configured("context = 64");
    let message = |extra| {
        let response = server.post(&with(json!({"prompt": "a"}), extra));
        assert_eq!(response.status, 400);
        response.body
    };
    for bad in [json!(3.5), json!(-1), json!(1e30), json!("3"), json!([3])] {
        assert_names(&message(json!({"max_tokens": bad})), "max_tokens");
        assert_names(
            &message(json!({"plugins": [plugin("min-tokens", json!({"count": bad}))]})),
            "count",
        );
        let dialect = server.post_to("/completion", &json!({"prompt": "a", "min_tokens": bad}));
        assert_names(&dialect.body, "min_tokens");
    }
    assert_names(&message(json!({"temperature": "hot"})), "temperature");
    assert_names(&message(json!({"forced": "a"})), "forced");
    assert_names(
        &message(json!({"plugins": [plugin("dry", json!({"last_n": 1u64 << 40}))]})),
        "last_n",
    );
}
