//! What a key opens, and what it doesn't.

use crate::dialects::route::ROUTES;
use crate::support::tiny_model::{self, Kind};
use crate::support::*;

#[test]
fn a_key_from_the_command_works_and_every_route_needs_one() {
    let made =
        logitbox().args(["key", "new", "a \"team\"", "--plugins", "json,xtc"]).output().unwrap();
    let (entry, said) =
        (String::from_utf8(made.stdout).unwrap(), String::from_utf8(made.stderr).unwrap());
    let secret = said.split_whitespace().last().unwrap();
    assert!(secret.len() > 64 && !entry.contains(secret));
    let server = Server::configured(&entry);
    let plugins = server.send("GET", "/v1/plugins", Some(secret), b"").ok();
    assert_eq!(column(&plugins["plugins"], "name"), ["json", "xtc"]);

    let document = server.send("GET", "/openapi.json", Some(secret), b"").ok();
    let native = document["paths"].as_object().unwrap().keys().map(String::as_str);
    let generating = ROUTES.iter().flat_map(|route| [route.path(false), route.path(true)]);
    let others = "/openapi.json /v1/models/test /v1/embeddings /models/test/tokenize /api/ps /api/show /api/pull \
                  /api/embed /tokenize /detokenize /apply-template /api/extra/abort /api/extra/tokencount /api/extra/version";
    for path in
        native.chain(generating).chain(others.split_whitespace()).filter(|&path| path != "/health")
    {
        let mut statuses =
            ["GET", "POST"].map(|method| server.send(method, path, Some("wrong"), b"").status);
        statuses.sort();
        assert!(matches!(statuses, [401, 401 | 405]), "{path}: {statuses:?}");
    }
}

#[test]
fn a_key_can_be_kept_from_looking_inside() {
    let server = Server::configured(&(key("outer", "inside = false") + &key("inner", "")));
    let echo = json!({"prompt": FRANCE, "echo": true, "logprobs": 1, "max_tokens": 0});
    let plain = json!({"prompt": FRANCE});
    for (route, request) in [
        ("logits", &plain),
        ("inspect", &plain),
        ("states", &plain),
        ("score", &json!({"prompt": "a", "continuation": "b"})),
        ("completions", &echo),
        ("generate", &json!({"prompt": "a", "forced": [9], "logprobs": 0, "max_tokens": 1})),
    ] {
        let send = |key| {
            server.send("POST", &format!("/v1/{route}"), Some(key), request.to_string().as_bytes())
        };
        send("outer").error(403, "inside_not_allowed", &[]);
        send("inner").ok();
    }
    server.send("POST", "/v1/generate", Some("outer"), br#"{"prompt": "a", "max_tokens": 1}"#).ok();
}

#[test]
fn a_stream_counts_toward_a_keys_requests_until_it_ends() {
    let config = key("one", "max_requests = 1") + &key("other", "");
    let server = Server::configured(&config);
    let quick = |key| {
        server.send("POST", "/v1/generate", Some(key), br#"{"prompt": "a", "max_tokens": 1}"#)
    };
    for _ in 0..20 {
        quick("one").ok();
    }
    let send =
        |route, body: Value| server.send("POST", route, Some("one"), body.to_string().as_bytes());
    send("/v1/generate", json!({"prompt": "a", "n": 2})).error(
        400,
        "invalid_request",
        &["the 1 that"],
    );
    send("/v1/completions", json!({"prompt": ["a", "b"], "max_tokens": 1})).ok();
    send("/v1/embeddings", json!({"input": ["a", "b"]})).ok();
    let running = server.begin_stream("one", &endless());
    server.reload(&config);
    quick("one").error(429, "busy", &["max_requests = 1"]);
    quick("other").ok();
    drop(running);
    eventually(|| (quick("one").status == 200).then_some(()));
}

/// `--check` binds nothing.
#[test]
fn listening_beyond_loopback_takes_a_key_or_a_setting() {
    let model = tiny_model::write(Kind::Plain);
    let check = |config: &str, flags: &[&str], verdict: &dyn Fn(&mut std::process::Command)| {
        let file = ConfigFile::new(model.path(), &format!("{config}\n[plugins]\nallow = []"));
        verdict(file.serve().args(["--check", "--listen", "0.0.0.0:0"]).args(flags));
    };
    check("", &[], &|serve| fails(serve, &["logitbox key new", "allow_keyless"]));
    for (config, flags) in [
        ("", &["--allow-keyless"][..]),
        ("[server]\nallow_keyless = true", &[]),
        (&key("a", ""), &[]),
    ] {
        check(config, flags, &|serve| drop(succeeds(serve)));
    }
}
