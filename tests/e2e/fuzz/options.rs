use super::*;
use crate::dialects::route::ROUTES;
use crate::support::tiny_model::{self, Kind};

const OTHER_PATHS: [&str; 8] = [
    "/v1/embeddings",
    "/api/embed",
    "/api/embeddings",
    "/api/show",
    "/tokenize",
    "/detokenize",
    "/apply-template",
    "/api/extra/tokencount",
];

/// Each at a value that turns it on.
fn options() -> Vec<(String, Value)> {
    let sampling = json!({
        "temperature": 0.5, "top_k": 3, "top_p": 0.5, "min_p": 0.1, "typical_p": 0.5, "top_n_sigma": 1, "seed": 1,
        "repeat_penalty": 2, "repeat_last_n": 3, "rep_pen_slope": 0.5, "presence_penalty": 1, "frequency_penalty": 1,
        "dry_multiplier": 1, "dry_base": 2, "dry_allowed_length": 1, "dry_penalty_last_n": 9, "dry_sequence_breakers": ["a"],
        "xtc_probability": 1, "xtc_threshold": 0.001, "dynatemp_range": 1, "dynatemp_exponent": 2, "dynatemp_high": 2,
        "tfs": 0.9, "top_a": 0.1, "smoothing_factor": 0.3, "smoothing_curve": 2, "eta_cutoff": 9, "min_keep": 2,
        "bad_words": ["a"], "stop_token_ids": [9], "temperature_last": true, "sampler_priority": ["tfs"],
        "mirostat": 2, "mirostat_tau": 3, "mirostat_eta": 1, "adaptive_target": 0.5, "adaptive_decay": 0.5,
    });
    let others = json!({
        "samplers": ["top_k", "dry"], "sampler_order": [6, 5], "order": ["temperature"], "logit_bias": [[5, 1], ["a", false]],
        "custom_token_bans": "5,6", "ignore_eos": true, "min_tokens": 2, "no_repeat_ngram_size": 2, "banned_strings": ["a"],
        "grammar": "root ::= [a-z]+", "json_schema": {"properties": {"a": {"type": "integer"}}, "required": ["a"]},
        "response_format": {"type": "json_object", "schema": {}}, "plugins": [{"name": "xtc", "id": "a", "params": {}}],
        "stop": ["a"], "n": 2, "logprobs": 2, "echo": true, "stream_options": {"include_usage": true}, "max_tokens": 3,
    });
    let inputs = json!({
        "context": [1, 5], "system": "b", "think": true, "raw": true, "memory": "b", "trim_stop": false, "truncate": true,
        "dimensions": 3, "encoding_format": "base64", "with_pieces": true, "parse_special": false, "add_bos_token": false,
        "prompt": [[1, 5], "a"], "messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}, {"role": "assistant"}],
    });
    with(with(sampling, others), inputs).as_object().unwrap().clone().into_iter().collect()
}

#[test]
fn a_dialects_request_is_answered_or_refused_with_a_reason() {
    let model = tiny_model::write(Kind::Plain);
    let (server, options) = (Server::with_model(model.path(), "context = 24"), options());
    let mut accepted = 0;
    for mut random in rounds(3000) {
        let (route, streamed) = (*ROUTES.choose(&mut random).unwrap(), random.random());
        let mut body = route.body(&json!({"prompt": "ab"}), streamed);
        let mut path = route.path(streamed);
        if random.random_ratio(1, 5) {
            path = OTHER_PATHS.choose(&mut random).unwrap();
            body = with(body, json!({"input": ["a", [5]], "tokens": [5, 200]}));
        }
        for (name, value) in options.choose_multiple(&mut random, 8) {
            body[name] = value.clone();
        }
        for _ in 0..random.random_range(0..3) {
            mutate(&mut body, &mut random);
        }
        let response = server.post_to(path, &body);
        let has_broken = response.status >= 500
            || response.body.contains("` failed")
            || response.body.contains("panicked");
        assert!(!has_broken, "{path} {body}: {}", response.body);
        accepted += usize::from(response.status == 200);
    }
    assert!(accepted > 300, "only {accepted} got past the parser");
}
