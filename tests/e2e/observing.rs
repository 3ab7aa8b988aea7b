//! Metrics and logs.

use std::io::Read;

use crate::dialects::route::ROUTES;
use crate::support::*;

#[test]
fn metrics_agree_with_the_replies() {
    let server = Server::configured("parallel = 1");
    let of_model = |name: &str| server.metric(&format!(r#"{name}{{model="test"}}"#));
    let text = "red green blue pink grey teal ".repeat(3);
    let request = json!({"prompt": text.trim(), "temperature": 0, "max_tokens": 12, "plugins": [{"name": "prompt-lookup", "id": "\"secret\n"}]});
    let replies = json!([server.generate(&request), server.generate(&request)]);
    let total =
        |part: &str, name: &str| numbers(&json!(column(&replies, part)), name).iter().sum::<f64>();
    for name in ["prompt_tokens", "cached_tokens", "generated_tokens"] {
        assert_eq!(of_model(&format!("{name}_total")), total("usage", name), "{name}");
    }
    // Each token comes from a pass of its own, or from a guess that was right.
    let kept = total("usage", "generated_tokens") - total("usage", "forward_passes");
    assert!(
        kept > 0.0
            && of_model("kept_draft_tokens_total") == kept
            && of_model("drafted_tokens_total") >= kept
    );
    assert_eq!(of_model("first_token_seconds_count"), 2.0);
    assert!(of_model("first_token_seconds_sum") * 1e3 >= total("timings", "prompt_ms"));
    let spent = server.metric(r#"plugin_seconds_total{plugin="prompt-lookup"}"#) * 1e3;
    assert!(spent > 0.0 && spent <= total("timings", "plugins_ms") + 0.01);

    for call in ["start", "step"] {
        server.post(&json!({"prompt": "a", "plugins": [plugin("rogue", json!({"fault": "trap", "in": call}))]}));
    }
    assert_eq!(server.metric(r#"plugin_failures_total{plugin="rogue"}"#), 2.0);
    assert_eq!(server.metric(r#"requests_total{route="/v1/generate",status="422"}"#), 2.0);
    let mut running = server.open(&with(endless(), json!({"stream": true, "n": 3})));
    running.read_exact(&mut [0]).unwrap();
    assert_eq!((of_model("running_sequences"), of_model("queued_sequences")), (1.0, 2.0));
    assert!(!server.send("GET", "/metrics", None, b"").body.contains("secret"));
}

#[test]
fn by_default_the_log_holds_no_prompt_output_or_key() {
    let server = Server::with_flags(
        model_file(),
        &key("secret", "").replace("name = 'secret'", "name = 'team'"),
        &[],
    );
    let announce = plugin("rogue", json!({"fault": "announce"}));
    let failing = json!({"name": "rogue", "id": "France", "params": {"fault": "error"}});
    let mut count = 0;
    for route in ROUTES {
        for (key, extra) in [
            ("secret", json!({"plugins": [announce]})),
            ("secret", json!({"plugins": [failing]})),
            ("secret", json!({"model": "France", "top_k": "France"})),
            ("secret-typo", json!({})),
        ] {
            let request = with(json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 2}), extra);
            server.send(
                "POST",
                &format!("{}?q=France", route.path(true)),
                Some(key),
                route.body(&request, true).to_string().as_bytes(),
            );
            count += 1;
        }
    }
    server.send("GET", "/France", None, b"");
    let log = server.log_with("ended", count + 1);
    assert!(log.contains("team") && log.contains("a plugin failed"));
    assert!(
        ["France", "Paris", "secret", "rogue has started"].iter().all(|word| !log.contains(word)),
        "{log}"
    );
}

#[test]
fn a_monitors_requests_are_logged_only_when_they_fail() {
    let server = Server::configured(&key("secret", ""));
    for (path, key) in [("/health", None), ("/metrics", Some("secret")), ("/metrics", None)] {
        server.send("GET", path, key, b"");
    }
    let log = server.log_with("ended", 1);
    let ended: Vec<_> = log.lines().filter(|line| line.contains("ended")).collect();
    assert!(
        matches!(ended[..], [line] if line.contains("/metrics") && line.contains("401")),
        "{log}"
    );
}

#[test]
fn json_lines_carry_the_requests_id_and_a_plugin_cannot_forge_one() {
    let server = Server::with_flags(model_file(), "", &["--log-format", "json", "--log-plugins"]);
    let body = json!({"prompt": "a", "max_tokens": 1, "stream": true, "plugins": [plugin("rogue", json!({"fault": "forge-log"}))]});
    let id_after = |given| {
        let response = server.send_with(
            "POST",
            "/v1/generate",
            &[("x-request-id", given)],
            body.to_string().as_bytes(),
        );
        response.headers["x-request-id"].to_str().unwrap().to_owned()
    };
    let ids = [id_after("from-a-proxy"), id_after("not fit}: for a log")];
    assert_eq!((&*ids[0], ids[1].len()), ("from-a-proxy", 16));
    let log = server.log_with("ended", 2);
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    for message in ["generated", "ended"] {
        let found = lines.iter().filter(|line| line["message"] == message);
        assert!(found.map(|line| &line["span"]["id"]).eq(&ids), "{log}");
    }
    let forged: Vec<_> = lines.iter().filter(|line| line.to_string().contains("forged")).collect();
    assert!(forged.iter().all(|line| line["target"] == "plugin" && line["level"] == "INFO"));
    assert!(forged.iter().map(|line| &line["span"]["id"]).eq(&ids), "{log}");
}

#[test]
fn a_wider_filter_does_not_let_plugins_into_the_log() {
    let file = ConfigFile::new(model_file(), "");
    let mut serve = file.serve();
    serve.env("RUST_LOG", "info,plugin=info").arg("--allow-plugin").arg(built_plugin("rogue"));
    let server = Server::spawn(&mut serve);
    let announce = plugin("rogue", json!({"fault": "announce"}));
    server.generate(&json!({"prompt": "a", "max_tokens": 1, "plugins": [announce]}));
    assert!(!server.log_with("ended", 1).contains("rogue has started"));
}
