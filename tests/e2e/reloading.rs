//! SIGHUP and SIGTERM.

use std::io::Read;
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::support::*;

fn ban(phrase: &str) -> String {
    format!("[[policy]]\nplugin = 'ban-phrases'\nparams = {{phrases = ['{phrase}']}}\n")
}

#[test]
fn plugins_keys_and_limits_change_together() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mine.wasm");
    let install = |name| std::fs::copy(built_plugin(name), &file).unwrap();
    let plugins =
        format!("[plugins]\nallow = ['mine']\n[plugins.mine]\npath = '{}'\n", file.display());
    install("min-tokens");
    let server = Server::configured(&(plugins.clone() + &key("old", "")));
    let send = |key, request: Value| {
        server.send("POST", "/v1/generate", Some(key), request.to_string().as_bytes())
    };
    let banning = json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 1, "plugins": [plugin("mine", json!({"phrases": ["Paris"]}))]});
    send("old", banning.clone()).error(400, "invalid_params", &["phrases"]);

    install("ban-phrases");
    let line =
        server.reload(&format!("{plugins}{}[limits]\nbody_kb = 1\nqueue = 1", key("new", "")));
    assert!(line.ends_with("reloaded"), "{line}");
    send("old", banning.clone()).error(401, "unauthorized", &[]);
    assert_ne!(send("new", banning).ok()["text"], " Paris");
    send("new", json!({"prompt": "a".repeat(2000)})).error(413, "too_large", &["1024"]);
    send("new", json!({"prompt": "a", "n": 6})).error(400, "invalid_request", &["the 5 that"]);
    assert!(server.reload(&plugins).contains("removing the last key"));
    server.post(&json!({"prompt": "a"})).error(401, "unauthorized", &[]);
}

#[test]
fn a_bad_file_changes_nothing_and_says_why() {
    let server = Server::configured(&ban("Paris"));
    for (config, reason) in [
        ("[limits]\nqueu = 1", "queu"),
        ("[[keys]]\nname = 'a'\nsha256 = 'a-secret'", "line 6"),
        ("[limits]\nplugin_memory_mb = 8\n[[policy]]\nplugin = 'xtc'", "plugin_memory_mb"),
        ("[plugins.mine]\npath = 'missing.wasm'", "missing.wasm"),
        ("[plugins.json]\nmemory_mb = 1", "memory_mb"),
        ("[[policy]]\nplugin = 'grammar'\nparams = {regex = '('}", "can't start"),
        (&key("a", "plugins = ['nope']"), "nope"),
    ] {
        let line = server.reload(&format!("{config}\n{}", ban("Paris")));
        assert!(
            line.contains("refused") && line.contains(reason) && !line.contains("secret"),
            "{line}"
        );
        assert_ne!(
            server.generate(&json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 1}))["text"],
            " Paris"
        );
    }
    assert!(
        server
            .reload(&format!("[server]\nmax_loaded = 2\n{}", ban("x")))
            .contains("need a restart")
    );
    server.assert_still_works();
    assert_eq!(server.metric(r#"reloads_total{outcome="refused"}"#), 7.0);
}

#[test]
fn a_file_that_is_cut_short_lifts_no_policy_and_one_that_says_so_does() {
    let first = "[[policy]]\nplugin = 'ban-phrases'\n[policy.params]\nphrases = ['x']\n";
    let whole = format!("{first}{first}patterns = ['Paris']\n");
    let file = ConfigFile::new(model_file(), &whole);
    let path = file.path();
    let server = Server::spawn(file.serve().arg("--model").arg(model_file())).keeping(file);
    std::fs::write(path, "").unwrap();
    server.signal("HUP");
    server.log_with("the policy `ban-phrases` is missing", 1);
    assert!(server.reload(first).contains("is missing"));
    assert!(server.reload(&first.repeat(2)).contains("`patterns`"));
    let request = json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 1});
    assert_ne!(server.generate(&request)["text"], " Paris");

    let lifted = first.replace("[policy.params]", "enabled = false\n[policy.params]");
    assert!(server.reload(&format!("{lifted}{first}")).ends_with("reloaded"));
    server.assert_still_works();
    assert!(server.reload(&lifted).contains("is missing"));
    let fixed = format!("{first}[plugins.ban-phrases]\nparams = {{whole_words = true}}");
    assert!(server.reload(&fixed).ends_with("reloaded"));
    assert!(server.reload(first).contains("`whole_words`"));
}

#[test]
fn models_come_and_go_and_one_that_is_unchanged_stays_loaded() {
    let file = tiny_model::write(tiny_model::Kind::Plain);
    let table = |source: &str| format!("[[models]]\nname = 'b'\nsource = '{source}'\n");
    let (second, server) =
        (table(file.path().to_str().unwrap()), Server::with_model(file.path(), ""));
    let ask = |model| server.post(&json!({"model": model, "prompt": "a", "max_tokens": 1}));
    let window = || server.get("/v1/models/b")["meta"]["n_ctx"].take();
    assert!(server.reload(&table("missing.gguf")).contains("refused"));
    ask("b").error(404, "unknown_model", &[]);

    server.reload(&second);
    ask("b").ok();
    let mut running = server.open(&with(
        endless(),
        json!({"model": "b", "stream": true, "max_tokens": 20, "logit_bias": {"260": 100}}),
    ));
    running.read_exact(&mut [0]).unwrap();
    server.reload(&format!("{second}context = 100"));
    assert_eq!(window(), 100);
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(running));
    assert!(lines.any(|line| line.unwrap().contains(r#""generated_tokens":20"#)));
    server.log_with("freed", 1);

    ask("b").ok();
    server.reload("");
    server.log_with("freed", 2);
    ask("b").error(404, "unknown_model", &["available: test"]);
    ask("test").ok();
    assert_eq!(server.log().matches(r#"loaded model="test""#).count(), 1);
    assert!(!server.send("GET", "/metrics", None, b"").body.contains(r#"loaded{model="b"}"#));
}

#[test]
fn no_request_is_dropped_and_each_keeps_the_version_that_it_began_with() {
    let (server, is_over) = (Server::configured(&ban("x")), AtomicBool::new(false));
    // Each prompt of a batch starts its plugins only when its turn comes.
    let request =
        json!({"prompt": vec!["a"; 12], "max_tokens": 3, "plugins": [scripted(&["x|y"; 3])]});
    let texts = || column(&server.ask("completions", &request).ok()["choices"], "text");
    std::thread::scope(|scope| {
        let client = || {
            while !is_over.load(Relaxed) {
                let texts = texts();
                assert!(texts == ["xxx"; 12] || texts == ["yyy"; 12], "{texts:?}");
            }
        };
        let _ = [scope.spawn(client), scope.spawn(client)];
        for phrase in ["y", "x", "y", "x", "y"] {
            server.reload(&ban(phrase));
        }
        is_over.store(true, Relaxed);
    });
    assert_eq!(texts(), ["xxx"; 12]);
}

#[test]
fn sigterm_lets_running_requests_end_and_takes_no_more() {
    let mut server = Server::start();
    let _idle = TcpStream::connect(&server.address).unwrap();
    let mut running = server.open(&with(endless(), json!({"stream": true, "max_tokens": 60})));
    running.read_exact(&mut [0]).unwrap();
    server.signal("TERM");
    server.log_with("draining", 1);
    assert!(TcpStream::connect(&server.address).is_err());
    let mut reply = String::new();
    running.read_to_string(&mut reply).unwrap();
    assert!(reply.contains(r#""generated_tokens":60"#), "{reply}");
    assert!(server.exit_status().success());
    server.log_with("drained", 1);
}

#[test]
fn a_stream_that_a_drain_cuts_is_told_so() {
    let mut server = Server::configured("[limits]\ndrain_s = 1");
    let mut running = server.open(&with(endless(), json!({"stream": true})));
    running.read_exact(&mut [0]).unwrap();
    server.signal("TERM");
    assert!(server.exit_status().success());
    let mut reply = String::new();
    running.read_to_string(&mut reply).unwrap();
    let last = reply.rsplit("data: ").next().unwrap();
    assert!(last.contains("shutting_down") && last.contains("drain_s = 1"), "{last}");
    server.log_with("status=503", 1);
}
