//! The limits under `[limits]`. `scripts/check-limits` times the refusals.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::dialects::route::{Llama, OpenAiText, ROUTES};
use crate::support::*;

/// All that the server sends before it closes the connection.
fn answer_to(server: &Server, sent: &str) -> String {
    let (mut connection, mut answer) = (TcpStream::connect(&server.address).unwrap(), Vec::new());
    // It may close before all is written or read.
    let _ = connection.write_all(sent.as_bytes());
    let _ = connection.read_to_end(&mut answer);
    String::from_utf8(answer).unwrap()
}

#[test]
fn ten_times_a_bodys_limits_gets_a_clear_refusal() {
    let server = Server::configured("[limits]\nitems = 1000");
    for route in ROUTES {
        route.refuses(&server, &json!({"prompt": "a".repeat(20 << 20)}), 413, &["2097152"]);
        route.refuses(&server, &json!({"unknown": vec![0; 10_000]}), 413, &["items", "1000"]);
    }
    let commas = json!({"prompt": "\\\",[{".repeat(400), "max_tokens": 0});
    server.generate(&commas);
    let asking =
        "POST /v1/generate HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 99999999\r\n\r\n";
    assert!(answer_to(&server, asking).starts_with("HTTP/1.1 413"));
    let stated = asking.replace("Expect: 100-continue\r\n", "") + "{";
    assert!(answer_to(&server, &stated).starts_with("HTTP/1.1 413"));
    let nested = |depth| {
        format!(
            r#"{{"prompt": "a", "max_tokens": 0, "a": {}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    server.send("POST", "/v1/completions", None, nested(126).as_bytes()).ok();
    server.send("POST", "/v1/completions", None, nested(127).as_bytes()).error(
        400,
        "invalid_request",
        &["127 levels"],
    );
    let long_head = format!("GET /health HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(640 << 10));
    assert!(answer_to(&server, &long_head).starts_with("HTTP/1.1 431"));
}

#[test]
fn a_reply_that_leaves_the_body_unread_arrives_and_says_that_it_is_the_last() {
    let server = Server::configured(&key("a", ""));
    let (with_key, large) = (("authorization", "Bearer a"), vec![b' '; 20 << 20]);
    for (method, path, header, status) in [
        ("POST", "/v1/generate", ("authorization", "Bearer b"), 401),
        ("POST", "/api/chat", ("authorization", "Bearer b"), 401),
        ("POST", "/v1/generate", ("origin", "http://a.example"), 403),
        ("POST", "/nowhere", with_key, 404),
        ("PUT", "/v1/generate", with_key, 405),
    ] {
        for body in [&large[..], b"{}"] {
            let response = server.send_with(method, path, &[header], body);
            assert_eq!(response.status, status, "{path}");
            assert_eq!(response.headers["connection"], "close", "{status}");
        }
    }
    let asking = "POST /v1/generate HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n";
    let answer = answer_to(&server, asking);
    assert!(answer.starts_with("HTTP/1.1 401") && answer.contains("connection: close"), "{answer}");

    let head = "POST /v1/generate HTTP/1.1\r\nAuthorization: Bearer a\r\nExpect: 100-continue\r\n\
                Transfer-Encoding: chunked\r\n\r\n";
    let chunk = format!("{:x}\r\n", large.len());
    let (mut connection, mut answer) =
        (TcpStream::connect(&server.address).unwrap(), String::new());
    for part in [head.as_bytes(), chunk.as_bytes(), &large, b"\r\n0\r\n\r\n"] {
        connection.write_all(part).unwrap();
    }
    connection.read_to_string(&mut answer).unwrap();
    assert!(answer.contains("HTTP/1.1 413"), "{answer}");
}

#[test]
fn a_connection_outlasts_a_request_that_was_read_whole() {
    let server = Server::start();
    let requests = [
        "POST /v1/tokenize HTTP/1.1\r\nContent-Length: 2\r\n\r\n[]",
        "POST /v1/tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n[]\r\n0\r\n\r\n",
        "GET /nowhere HTTP/1.1\r\n\r\n",
        "GET /health HTTP/1.1\r\nConnection: close\r\n\r\n",
    ];
    let answers = answer_to(&server, &requests.concat());
    let statuses: Vec<_> = answers.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]).collect();
    assert_eq!(statuses, ["400", "400", "404", "200"]);
}

#[test]
fn a_chat_has_a_limit_on_its_messages() {
    let (server, messages) = (Server::start(), vec![json!({"role": "user", "content": ""}); 4097]);
    for route in ["generate", "tokenize", "chat/completions"] {
        server.ask(route, &json!({"messages": messages})).error(
            400,
            "invalid_request",
            &["4097", "4096"],
        );
    }
}

#[test]
fn a_silent_client_is_dropped() {
    let server = Server::configured("[limits]\nread_s = 1");
    assert_eq!(answer_to(&server, ""), "");
    assert_eq!(answer_to(&server, "POST /v1/gen"), "");
    let half_a_body =
        answer_to(&server, "POST /v1/generate HTTP/1.1\r\nContent-Length: 9\r\n\r\n{");
    assert!(
        half_a_body.starts_with("HTTP/1.1 408") && half_a_body.contains("read_s = 1"),
        "{half_a_body}"
    );
    assert!(answer_to(&server, "GET /health HTTP/1.1\r\n\r\n").starts_with("HTTP/1.1 200"));
    // A reply may take longer than that.
    assert_eq!(
        server.generate(&with(endless(), json!({"max_tokens": 150})))["finish_reason"],
        "length"
    );
}

#[test]
fn a_client_that_stops_reading_is_dropped() {
    let server = Server::configured("[limits]\nwrite_s = 1");
    let wide = with(endless(), json!({"stream": true, "logprobs": 100, "n": 4, "plugins": []}));
    let _stalled = server.open(&wide);
    let log = server.log_with("ended", 1);
    assert!(!log.contains("generated"), "{log}");
    eventually(|| (server.metric(r#"running_sequences{model="test"}"#) == 0.0).then_some(()));
}

#[test]
fn a_request_has_a_limit_on_its_whole_time() {
    let server = Server::configured("[limits]\nrequest_s = 2");
    server.post(&endless()).error(408, "timed_out", &["request_s = 2"]);
    assert_eq!(server.stream(&endless()).last().unwrap()["error"]["code"], "timed_out");
    let scoring = json!({"prompt": "a", "continuations": vec![vec![9; 4000]; 8], "top_n": 0});
    server.ask("score", &scoring).error(408, "timed_out", &[]);
    eventually(|| (server.metric(r#"running_sequences{model="test"}"#) == 0.0).then_some(()));
}

#[test]
fn a_connection_too_many_is_told_so() {
    let server = Server::configured("[limits]\nconnections = 3");
    let held = [(); 3].map(|()| TcpStream::connect(&server.address).unwrap());
    server.send("GET", "/health", None, b"").error(429, "busy", &["connections = 3"]);
    drop(held);
    eventually(|| (server.send("GET", "/health", None, b"").status == 200).then_some(()));
    server.log_with("refused a connection", 1);
    assert!(server.metric(r#"requests_total{route="unknown",status="429"}"#) >= 1.0);
}

#[test]
fn all_plugins_share_a_bound_on_memory() {
    let keys = ["a", "b", "c"].map(|name| key(name, "")).concat();
    let server =
        Server::configured(&format!("parallel = 16\n[limits]\nplugin_memory_mb = 150{keys}"));
    let send = |key, request: Value| {
        server.send("POST", "/v1/generate", Some(key), request.to_string().as_bytes())
    };
    let greedy =
        json!({"prompt": "a", "plugins": [plugin("rogue", json!({"fault": "eat-memory"}))]});
    send("a", greedy).error(422, "plugin_failed", &["plugin_memory_mb"]);
    // An instance of either plugin starts with a little over 16 MB.
    let modest =
        |n| json!({"prompt": "a", "max_tokens": 1, "n": n, "plugins": [{"name": "min-tokens"}]});
    send("a", modest(5)).error(413, "too_large", &["plugin_memory_mb = 150"]);
    let hold = |key| server.begin_stream(key, &with(endless(), json!({"n": 4})));
    eventually(|| {
        server
            .send("GET", "/metrics", Some("a"), b"")
            .body
            .contains("memory_bytes 0\n")
            .then_some(())
    });
    let first = hold("a");
    send("a", modest(1)).error(429, "busy", &["plugin_memory_mb"]);
    let _second = hold("b");
    send("c", modest(1)).error(429, "busy", &["plugin_memory_mb"]);
    drop(first);
    eventually(|| (send("c", modest(4)).status == 200).then_some(()));
}

#[test]
fn samples_and_events_do_not_multiply_a_requests_memory() {
    let server = Server::start();
    let many = json!({"prompt": "a", "max_tokens": 0, "n": 64});
    let before = server.peak_memory_mb();
    for route in ["generate", "completions"] {
        let ask = |extra| server.ask(route, &with(many.clone(), extra));
        for (field, named) in [("stop", "256"), ("order", "`a`")] {
            let response = ask(json!({field: vec!["a"; 290_000]}));
            assert!(response.status == 400 && response.body.contains(named), "{response:?}");
        }
        let lists = [plugin("rogue", json!({"fault": "emit-list", "in": "start"}))];
        let response = ask(json!({"plugins": lists}));
        assert!(response.status == 413 && response.body.contains("events"), "{route}");
        let events = ask(json!({"plugins": lists, "n": 1, "stream": true})).events();
        assert!(events[0].to_string().contains(&"0,".repeat(500_000)), "{route}");
    }
    let biases = json!({"prompt": "a", "logit_bias": {" a".repeat(100_000): 1}});
    OpenAiText.refuses(&server, &biases, 400, &["logit_bias", "98304"]);
    let biases = json!({"prompt": "a", "logit_bias": [[" a".repeat(900_000), 1]]});
    Llama.check_refusal(&server.post_to("/completion", &biases), 400, &["98304"]);
    let biases = json!({"prompt": vec!["a"; 20], "logit_bias": [[" a".repeat(40_000), 1]]});
    Llama.check_refusal(&server.post_to("/completion", &biases), 413, &["logit_bias"]);
    // A copy of a list for each sample is 1,000 MB, and the events as trees of values are 2,300.
    assert!(server.peak_memory_mb() - before < 500);
}

#[test]
fn a_dialects_reply_that_cannot_fit_is_refused_before_the_work() {
    let server = Server::start();
    let long = json!({"prompt": vec![vec![9; 4000]; 3], "n": 64, "max_tokens": 0});
    let stops: Vec<_> = (0..256).map(|number| format!("{number:1000}")).collect();
    for (route, request) in [
        (OpenAiText, with(long.clone(), json!({"echo": true}))),
        (OpenAiText, json!({"prompt": "a", "logprobs": 100, "n": 2, "max_tokens": 4000})),
        (Llama, long),
        (Llama, json!({"prompt": "a", "stop": stops, "n": 64})),
    ] {
        route.check_refusal(&route.send(&server, &request, false), 413, &["500000"]);
    }
    assert!(!server.log().contains("generated"));
}

#[test]
fn a_plugin_that_is_slow_to_start_holds_up_no_large_body() {
    let server = Server::configured("[plugins.limits]\nstart_ms = 60000");
    let padding = "a".repeat(70_000);
    let params = json!({"fault": "loop", "in": "start", "padding": padding});
    let slow = json!({"prompt": "a", "plugins": [plugin("rogue", params)]});
    let _open = [(); 4].map(|()| server.open(&slow));
    let metrics = || server.send("GET", "/metrics", None, b"").body;
    eventually(|| metrics().contains(r#"plugin_runs_total{plugin="rogue"} 4"#).then_some(()));
    server.ask("tokenize", &json!({"prompt": padding})).ok();
    assert!(!server.log().contains("a plugin failed"));
}

#[test]
fn a_large_reply_counts_as_its_request_until_it_is_read() {
    let server =
        Server::configured(&format!("[limits]\nrequest_s = 10{}", key("a", "max_requests = 1")));
    let body = json!({"prompt": "a", "temperature": 0.5, "limit": 49152, "max_tokens": 3, "logit_bias": {"9": 100}});
    let mut unread = server.open_with("/v1/inspect", "Authorization: Bearer a", &body);
    let mut status = [0; 12];
    unread.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    let other = || server.send("POST", "/v1/tokenize", Some("a"), br#"{"prompt": "a"}"#);
    other().error(429, "busy", &["max_requests"]);
    std::thread::sleep(std::time::Duration::from_secs(10));
    let mut rest = Vec::new();
    let _ = unread.read_to_end(&mut rest);
    assert!(!String::from_utf8_lossy(&rest).contains("finish_reason"));
    other().ok();
}
