//! `/v1/inspect`.

use crate::support::*;

fn last_stage(server: &Server, request: Value) -> Value {
    let response = server.ask("inspect", &request).ok();
    response["steps"][0]["stages"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn given_logits_follow_the_formulas() {
    let server = Server::start();
    let raw = last_stage(&server, json!({"logits": [2, 1, 0]}));
    assert_eq!((&raw["name"], &raw["kept"]), (&json!("raw"), &json!(3)));
    let probabilities = numbers(&raw["candidates"], "probability");
    assert_near(&probabilities, &[0.665, 0.245, 0.090], 5e-4);
    let entropy = probabilities.iter().map(|p| -p * p.ln()).sum();
    assert_near(&[raw["entropy"].as_f64().unwrap()], &[entropy], 1e-6);
    assert_eq!(
        Vec::from_iter(raw["candidates"][0].as_object().unwrap().keys()),
        ["id", "logit", "probability"]
    );

    let cut = last_stage(&server, json!({"logits": [2, 1, 0], "top_p": 0.8}));
    assert_eq!(column(&cut["candidates"], "id"), [0, 1]);
    assert_near(&numbers(&cut["candidates"], "probability"), &[0.731, 0.269], 5e-4);

    // At temperature 0.5 the best token has 0.867, which is past 0.8 by itself.
    let cooled = json!({"logits": [2, 1, 0], "top_p": 0.8, "temperature": 0.5});
    assert_eq!(last_stage(&server, cooled.clone())["kept"], 1);
    let reordered = last_stage(&server, with(cooled, json!({"order": ["top_p", "temperature"]})));
    assert_near(&numbers(&reordered["candidates"], "probability"), &[0.881, 0.119], 5e-4);

    for seed in 0..20 {
        let greedy = json!({"logits": [1, 1, 0], "temperature": 0, "seed": seed});
        let greedy = server.ask("inspect", &greedy).ok();
        assert_eq!(
            (&greedy["tokens"], &greedy["steps"][0]["chosen"]),
            (&json!([0]), &json!({"id": 0}))
        );

        let step = server.ask("inspect", &json!({"logits": [0, 2, 1], "seed": seed})).ok()["steps"]
            [0]
        .take();
        let passed = [0.0900, 0.7553].iter().filter(|&&end| step["draw"].as_f64().unwrap() >= end);
        assert_eq!(step["chosen"]["id"], passed.count());
    }
}

#[test]
fn given_logits_take_nothing_that_needs_a_model() {
    let server = Server::start();
    let ask = |extra| server.ask("inspect", &with(json!({"logits": [2, 1, 0]}), extra));
    for (extra, word) in [
        (json!({"plugins": [plugin("json", json!({}))]}), "plugins"),
        (json!({"prompt": "a"}), "prompt"),
        (json!({"max_tokens": 2}), "max_tokens"),
        (json!({"repeat_penalty": 1.5}), "penalties"),
        (json!({"logit_bias": {"3": 1}}), "0 to 2"),
        (json!({"logits": []}), "logits"),
        (json!({"logits": [1e39]}), "logits"),
    ] {
        ask(extra).error(400, "invalid_request", &[word]);
    }
    server.post(&json!({"prompt": "a", "limit": 3})).error(400, "invalid_request", &["limit"]);
    server.post(&json!({"logits": [1]})).error(400, "invalid_request", &["logits"]);
}

#[test]
fn each_stage_shows_what_it_left_plugins_included() {
    let server = Server::start();
    let plugins = [plugin("json", json!({"schema": {"type": "boolean"}}))];
    let request =
        json!({"prompt": FRANCE, "plugins": plugins, "temperature": 2, "top_k": 2, "seed": 1});
    let response = server.ask("inspect", &request).ok();
    assert_eq!(
        column(&json!(column(&response["steps"], "chosen")), "id"),
        [response["tokens"][0].clone()]
    );
    let stages = &response["steps"][0]["stages"];
    assert_eq!(column(stages, "name"), ["raw", "json", "temperature", "top_k"]);
    assert_eq!((&stages[0]["kept"], &stages[3]["kept"]), (&json!(49152), &json!(2)));

    let raw =
        server.ask("logits", &json!({"prompt": FRANCE, "limit": 20})).ok()["candidates"].take();
    for name in ["id", "token", "bytes", "logit", "probability"] {
        assert_eq!(column(&stages[0]["candidates"], name), column(&raw, name));
    }
    let allowed = &stages[1]["candidates"];
    assert_eq!(stages[1]["kept"], allowed.as_array().unwrap().len());
    for text in column(allowed, "token") {
        assert!(
            ["true", "false"].iter().any(|word| word.starts_with(text.as_str().unwrap())),
            "{text}"
        );
    }
    assert_near(&[numbers(allowed, "probability").iter().sum()], &[1.0], 1e-6);
    let halved: Vec<_> = numbers(allowed, "logit").iter().map(|logit| logit / 2.0).collect();
    let cooled = numbers(&stages[2]["candidates"], "logit");
    let shift = cooled[0] - halved[0];
    assert_near(&Vec::from_iter(cooled.iter().map(|logit| logit - shift)), &halved, 1e-5);
}

#[test]
fn inspecting_changes_nothing_and_has_one_step_per_token_kept() {
    let server = Server::start();
    let plugins = [
        plugin("ban-phrases", json!({"phrases": ["Paris", "the city"]})),
        plugin("prompt-lookup", json!({"ngram": 1})),
    ];
    for seed in 0..3 {
        let settings =
            json!({"max_tokens": 24, "top_p": 0.9, "repeat_penalty": 1.1, "logprobs": 1});
        let request = with(settings, json!({"prompt": FRANCE, "plugins": plugins, "seed": seed}));
        let (plain, inspected) = (server.generate(&request), server.ask("inspect", &request).ok());
        for field in ["text", "tokens", "logprobs", "finish_reason"] {
            assert_eq!(plain[field], inspected[field]);
        }
        assert_eq!(
            json!(column(&json!(column(&inspected["steps"], "chosen")), "id")),
            plain["tokens"]
        );

        let stream = server.ask("inspect", &with(request, json!({"stream": true}))).body;
        let events = stream.lines().filter_map(|line| line.strip_prefix("data: "));
        let steps = events.flat_map(|event| {
            serde_json::from_str::<Value>(event).unwrap()["steps"].as_array().unwrap().clone()
        });
        assert_eq!(Value::from_iter(steps), inspected["steps"]);
    }
}

#[test]
fn a_reply_that_could_be_too_large_is_refused_up_front() {
    let server = Server::start();
    let wide = json!({"prompt": "a", "max_tokens": 100, "limit": 49152});
    server.ask("inspect", &wide).error(413, "too_large", &["4915200", "500000", "limit"]);
    let long = json!({"prompt": "a", "max_tokens": 4000, "logprobs": 100, "n": 2});
    server.post(&long).error(413, "too_large", &["808000", "stream"]);
}
