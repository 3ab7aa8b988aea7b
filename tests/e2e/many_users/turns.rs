//! Nobody waits for all of another's work, or fails for the machine's load.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use super::*;
use crate::dialects::route::{ROUTES, Route};
use crate::support::tiny_model::Kind;

#[test]
fn a_short_request_is_served_while_a_long_prompt_is_read_and_a_client_that_leaves_costs_no_more() {
    let server = Server::start();
    let long = server.open(&json!({"prompt": ids(1, 8000), "max_tokens": 1}));
    let bytes = || server.metric(r#"cache_bytes{model="test"}"#);
    eventually(|| (bytes() > 0.0).then_some(()));
    server.assert_still_works();
    assert_eq!(server.metric(r#"running_sequences{model="test"}"#), 1.0);
    drop(long);
    server.log_with("status=499", 1);
    let at_leaving = bytes();
    server.assert_still_works();
    // A token takes 23 KB, and a pass has 64 of them.
    assert!(bytes() - at_leaving < 80.0 * 23_100.0);
}

#[test]
fn a_key_that_fills_every_slot_keeps_another_from_neither_its_turn_nor_its_cache() {
    for parallel in [4, 1] {
        let (keys, model) =
            (key("greedy", "") + &key("modest", ""), tiny_model::write(Kind::Plain));
        let server = Server::with_model(model.path(), &format!("parallel = {parallel}\n{keys}"));
        let modest = || {
            let request = json!({"prompt": ids(1, 100), "max_tokens": 3});
            usage(&post_as(&server, "modest", "/v1/generate", &request).ok(), "cached_tokens")
        };
        assert_eq!(modest(), 0);
        let slow = plugin("rogue", json!({"fault": "compute", "rounds": 3_000_000}));
        let greedy =
            unending(json!({"prompt": "a", "n": 4, "max_tokens": 4000, "plugins": [slow]}));
        let _running = server.begin_stream("greedy", &greedy);
        assert_eq!(modest(), 99);
        assert_eq!(server.log_with("generated", 2).matches("generated_tokens=4000").count(), 0);
    }
}

#[test]
fn a_stream_that_waits_is_kept_alive_in_every_dialect() {
    let server = Server::configured("parallel = 1");
    let mut blocking = server.open(&with(endless(), json!({"stream": true})));
    blocking.read_exact(&mut [0]).unwrap();
    let request = json!({"prompt": "a", "max_tokens": 1});
    let chat =
        json!({"messages": [{"role": "user", "content": "a"}], "max_tokens": 1, "stream": true});
    let others = [
        ("/v1/generate", chat.clone()),
        ("/v1/messages", chat),
        ("/v1/responses", json!({"input": "a", "max_output_tokens": 1, "stream": true})),
    ];
    let waiting = ROUTES.map(|route: Route| (route.path(true), route.body(&request, true)));
    let waiting = waiting.into_iter().chain(others).map(|(path, body)| {
        let connection = server.open_with(path, "Host: localhost\r\nConnection: close", &body);
        (path, BufReader::new(connection))
    });
    let mut waiting = Vec::from_iter(waiting);
    for (path, reply) in &mut waiting {
        let mut lines = reply.lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "HTTP/1.1 200 OK", "{path}");
        // Ollama's clients read past a space, and the others past a comment.
        assert!(lines.any(|line| [":", " "].contains(&&*line)), "{path}");
    }
    assert!(!server.log().contains("generated"));
    drop(blocking);
    for (path, mut reply) in waiting {
        let mut rest = String::new();
        reply.read_to_string(&mut rest).unwrap();
        assert!(rest.contains('{') && !rest.contains(r#""error":{"#), "{path}: {rest}");
    }
}

#[test]
fn many_slow_starts_all_succeed_and_let_another_key_past() {
    let keys = key("many", "") + &key("other", "");
    let server = Server::configured(&format!("[plugins.grammar]\nstart_ms = 1500\n{keys}"));
    let ask = |key, count| {
        let values = Vec::from_iter((0..count).map(|number| format!("value {}", number * 7919)));
        let plugins = [plugin("grammar", json!({"choice": values}))];
        post_as(
            &server,
            key,
            "/v1/generate",
            &json!({"prompt": "a", "max_tokens": 1, "plugins": plugins}),
        )
    };
    ask("other", 2).ok();
    std::thread::scope(|scope| {
        let many = Vec::from_iter((0..30).map(|_| scope.spawn(|| ask("many", 5000).ok())));
        eventually(|| many.iter().any(|thread| thread.is_finished()).then_some(()));
        ask("other", 2).ok();
        assert!(many.iter().any(|thread| !thread.is_finished()));
    });
}

#[test]
fn a_plugin_is_not_charged_for_a_pause_of_the_process() {
    let model = tiny_model::write(Kind::Plain);
    let server = Server::with_model(model.path(), "");
    // Nearly all of the time goes to the plugin, so the pauses fall inside its calls.
    let slow = plugin("rogue", json!({"fault": "compute", "rounds": 30_000_000}));
    let request =
        unending(json!({"prompt": "a", "max_tokens": 40, "plugins": [slow], "stream": true}));
    let mut running =
        server.open_with("/v1/generate", "Host: localhost\r\nConnection: close", &request);
    for _ in 0..2 {
        running.read_exact(&mut [0; 200]).unwrap();
        server.signal("STOP");
        std::thread::sleep(Duration::from_millis(700));
        server.signal("CONT");
    }
    let mut reply = String::new();
    running.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(r#""generated_tokens":40"#), "{reply}");
}

#[test]
fn only_a_key_that_may_unload_a_model_can_shorten_its_stay() {
    let keys = [
        ("blind", "inside = false"),
        ("barred", "unload = false"),
        ("admin", "inside = false\nunload = true"),
    ];
    let model = tiny_model::write(Kind::Plain);
    let server = Server::with_model(model.path(), &keys.map(|(name, own)| key(name, own)).concat());
    let ask = |key, request| {
        post_as(
            &server,
            key,
            "/api/generate",
            &with(json!({"model": "test", "stream": false}), request),
        )
    };
    let generation = json!({"prompt": "a", "keep_alive": "1ms", "options": {"num_predict": 1}});
    for key in ["blind", "barred"] {
        ask(key, generation.clone()).ok();
        let refusal = ask(key, json!({"keep_alive": 0}));
        assert!(refusal.status == 403 && refusal.body.contains("`unload`"), "{refusal:?}");
    }
    let loaded = server.send("GET", "/api/ps", Some("admin"), b"").ok();
    assert!(loaded["models"][0]["expires_at"].as_str().unwrap() > "2100", "{loaded}");
    ask("admin", generation).ok();
    server.log_with("freed", 1);
}
