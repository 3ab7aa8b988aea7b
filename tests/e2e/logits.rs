//! `/v1/logits`, and what all the routes that look inside share with generation.

use std::io::Read;

use crate::support::*;

#[test]
fn the_whole_distribution_sums_to_one_and_is_the_softmax_of_the_binary_logits() {
    let server = Server::start();
    let all =
        server.ask("logits", &json!({"prompt": FRANCE, "limit": null})).ok()["candidates"].take();
    let (binary, logits) = server.ask_floats("logits", &json!({"prompt": FRANCE}));
    assert_eq!((logits.len(), binary.headers["logitbox-shape"].as_bytes()), (49152, &b"49152"[..]));
    let probabilities = numbers(&all, "probability");
    assert_eq!(probabilities.len(), logits.len());
    assert_near(&[probabilities.iter().sum()], &[1.0], 1e-6);
    assert!(numbers(&all, "logit").is_sorted_by(|a, b| a >= b));

    let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
    for candidate in all.as_array().unwrap() {
        let number = |name: &str| candidate[name].as_f64().unwrap();
        let logit = logits[number("id") as usize];
        assert_eq!(number("logit") as f32, logit);
        let logprob = f64::from(logit) - total.ln();
        assert_near(&[number("logprob"), number("probability").ln()], &[logprob; 2], 1e-5);
    }

    let top = server.ask("logits", &json!({"prompt": FRANCE})).ok()["candidates"].take();
    assert_eq!(top.as_array().unwrap()[..], all.as_array().unwrap()[..100]);
    assert_eq!((&top[0]["token"], &top[0]["bytes"]), (&json!(" Paris"), &json!(b" Paris")));
    let ids = json!({"prompt": FRANCE, "ids": [all[900]["id"], all[0]["id"], all[900]["id"]]});
    assert_eq!(server.ask("logits", &ids).ok()["candidates"], json!([all[900], all[0], all[900]]));
}

#[test]
fn a_loop_pays_only_for_its_new_token() {
    let server = Server::start();
    let mut tokens: Vec<u32> = (500..540).collect();
    server.ask("logits", &json!({"prompt": tokens})).ok();
    tokens.push(600);
    let (cached, logits) = server.ask_floats("logits", &json!({"prompt": tokens}));
    let (cold, again) = server.ask_floats("logits", &json!({"prompt": tokens, "cache": false}));
    assert_eq!([cached, cold].map(|r| r.headers["logitbox-cached-tokens"].clone()), ["40", "0"]);
    assert_eq!(logits, again);
}

#[test]
fn loops_that_branch_from_one_prompt_stop_displacing_each_other() {
    let server = Server::start();
    let mut branches = [300, 301, 302].map(|token| Vec::from_iter((1000..1040).chain([token])));
    for round in 0..8 {
        for tokens in &mut branches {
            let usage =
                server.ask("logits", &json!({"prompt": tokens, "limit": 1})).ok()["usage"].take();
            assert!(
                round < 4 || usage["cached_tokens"] == tokens.len() - 1,
                "round {round}: {usage}"
            );
            tokens.push(400);
        }
    }
}

#[test]
fn a_bad_selection_is_refused() {
    let server = Server::configured("[limits]\nitems = 600000");
    let ask = |extra| server.ask("logits", &with(json!({"prompt": FRANCE}), extra));
    for id in [json!(-1), json!(49152), json!(1u64 << 32), json!(1.5)] {
        ask(json!({"ids": [id]})).error(400, "invalid_request", &["ids", &id.to_string()]);
    }
    ask(json!({"ids": [1], "limit": 5})).error(400, "invalid_request", &["limit", "ids"]);
    ask(json!({"temperature": 0})).error(400, "invalid_request", &["temperature"]);
    ask(json!({"ids": vec![1; 500_001]})).error(413, "too_large", &["500001", "500000"]);
    let (binary, _) = server.ask_floats("logits", &json!({"prompt": FRANCE, "limit": 5}));
    binary.error(400, "invalid_request", &["limit", "binary"]);
}

fn questions(prompt: Value) -> [(&'static str, Value); 4] {
    let context = json!({"prompt": prompt});
    let score = with(context.clone(), json!({"continuation": "a"}));
    [
        ("logits", context.clone()),
        ("score", score),
        ("states", context.clone()),
        ("inspect", context),
    ]
}

#[test]
fn questions_share_generations_queue_and_window() {
    let server = Server::configured("parallel = 1\nqueue = 0\ncontext = 4096");
    for (route, request) in questions(json!(vec![9; 4097])) {
        server.ask(route, &request).error(400, "context_overflow", &["4097", "4096"]);
    }
    for (route, request) in questions(json!("")) {
        server.ask(route, &request).error(400, "invalid_request", &["empty"]);
    }
    let plugins = [plugin("min-tokens", json!({"count": 9999}))];
    let mut busy = server
        .open(&json!({"prompt": "a", "max_tokens": 9999, "stream": true, "plugins": plugins}));
    busy.read_exact(&mut [0]).unwrap();
    for (route, request) in questions(json!(FRANCE)) {
        server.ask(route, &request).error(429, "busy", &[]);
    }
}

#[test]
fn questions_need_a_key_and_see_no_other_keys_prefix() {
    let server = Server::configured(&(key("a", "") + &key("b", "")));
    for (first, (route, request)) in (0..).zip(questions(json!(FRANCE))) {
        let request = with(request, json!({"prompt": Vec::from_iter(first + 500..first + 540)}));
        let send =
            |key| server.send("POST", &format!("/v1/{route}"), key, request.to_string().as_bytes());
        send(None).error(401, "unauthorized", &[]);
        let cached =
            ["a", "a", "b"].map(|key| send(Some(key)).ok()["usage"]["cached_tokens"].take());
        assert_eq!(cached, [0, 39, 0], "{route}");
    }
}
