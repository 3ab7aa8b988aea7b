//! The server as an operator sets it up: plugins allowed, keys, models and the queue.

use std::io::Read;

use sha2::{Digest, Sha256};

use crate::support::server::Response;
use crate::support::tiny_model::{self, Kind};
use crate::support::*;

fn names(listed: &Value) -> Vec<&str> {
    listed["plugins"]
        .as_array()
        .unwrap()
        .iter()
        .map(|plugin| plugin["name"].as_str().unwrap())
        .collect()
}

#[test]
fn only_allowed_plugins_are_listed_and_run() {
    let wasm = std::fs::read(repository().join("plugins/min-tokens/plugin.wasm")).unwrap();
    let pin = hex::encode(Sha256::digest(wasm));
    let server = Server::configured(&format!(
        "[plugins]\nallow = ['min-tokens']\n[plugins.min-tokens]\nsha256 = '{pin}'"
    ));
    let listed = server.send("GET", "/v1/plugins", None, b"").ok();
    assert_eq!(names(&listed), ["min-tokens", "rogue", "scripted"]);
    let entry = &listed["plugins"][0];
    assert_eq!((&entry["sha256"], &entry["version"]), (&json!(pin), &json!("1.1.0")));
    assert_eq!(entry["description"], "Keeps the model from ending before it has said something.");
    assert_eq!(entry["params_schema"]["properties"]["count"]["default"], 1);

    let refused = server.post(&json!({"prompt": "a", "plugins": [{"name": "json"}]}));
    assert_eq!(
        refused.error(404, "unknown_plugin", &["min-tokens, rogue, scripted"])["plugin"],
        "json"
    );
}

#[test]
fn keys_guard_every_route_but_health() {
    let hash = |key: &str| hex::encode(Sha256::digest(key));
    let (a, b) = (hash("secret-a"), hash("secret-b"));
    let server = Server::configured(&format!(
        "[[keys]]\nname = 'a'\nsha256 = '{a}'\nplugins = ['json']\n[[keys]]\nname = 'b'\nsha256 = '{b}'"
    ));
    assert_eq!(server.send("GET", "/health", None, b"").ok()["status"], "ok");
    let body =
        json!({"prompt": FRANCE, "max_tokens": 1, "plugins": [{"name": "min-tokens"}]}).to_string();
    let generate = |key| server.send("POST", "/v1/generate", key, body.as_bytes());
    for key in [None, Some("wrong"), Some(a.as_str())] {
        generate(key).error(401, "unauthorized", &[]);
        server.send("GET", "/v1/plugins", key, b"").error(401, "unauthorized", &[]);
    }
    generate(Some("secret-a")).error(403, "plugin_not_allowed", &["min-tokens"]);
    generate(Some("secret-b")).ok();
    assert_eq!(names(&server.send("GET", "/v1/plugins", Some("secret-a"), b"").ok()), ["json"]);
}

#[test]
fn a_request_chooses_its_model() {
    let tiny = tiny_model::write(Kind::Plain);
    let server = Server::configured(&format!(
        "[[models]]\nname = 'tiny'\nsource = '{}'",
        tiny.path().display()
    ));
    let size = |model: Value| {
        let plugins = [plugin("scripted", json!({"steps": [], "spell": "a"}))];
        server.generate(&json!({"model": model, "prompt": "a", "plugins": plugins}))["events"][0]["data"]["size"].take()
    };
    assert_eq!([size(Value::Null), size(json!("test")), size(json!("tiny"))], [49152, 49152, 267]);
    server.post(&json!({"model": "big", "prompt": "a"})).error(
        404,
        "unknown_model",
        &["big", "test, tiny"],
    );
}

#[test]
fn other_http_errors_have_the_same_shape() {
    let server = Server::start();
    server.send("GET", "/v1/nothing", None, b"").error(404, "unknown_route", &["/v1/nothing"]);
    server.send("GET", "/v1/generate", None, b"").error(405, "method_not_allowed", &["GET"]);
    server.post(&json!({"prompt": "a".repeat(2 << 20)})).error(413, "too_large", &["2097152"]);
    server.assert_still_works();
}

/// Repeats a small request until the answer has `status`.
fn poll_until(server: &Server, status: u16) -> Response {
    let request = json!({"prompt": "a", "max_tokens": 0});
    eventually(|| Some(server.post(&request)).filter(|response| response.status == status))
}

#[test]
fn a_full_queue_answers_429_until_a_client_leaves() {
    let server = Server::configured("parallel = 1\nqueue = 1");
    let endless = |prompt_tokens: usize, stream: bool, last: &Value| {
        let plugins = [&plugin("min-tokens", json!({"count": 9999})), last];
        json!({"prompt": vec![500; prompt_tokens], "max_tokens": 9999, "stream": stream, "plugins": plugins})
    };
    let announce = plugin("rogue", json!({"fault": "announce", "in": "start"}));
    let mut started = 0;
    let mut open = |request: &Value| {
        let connection = server.open(request);
        started += 1;
        server.log_with("rogue has started", started);
        connection
    };
    // During output, streamed and not, and during a long prompt.
    for (prompt_tokens, stream) in [(1, true), (1, false), (3000, false)] {
        let mut running = open(&endless(prompt_tokens, stream, &announce));
        if stream {
            running.read_exact(&mut [0]).unwrap();
        }
        let queued = open(&endless(1, stream, &announce));
        let busy = poll_until(&server, 429);
        busy.error(429, "busy", &[]);
        assert_eq!(busy.headers["retry-after"], "1");
        drop(queued);
        poll_until(&server, 200);
        drop(running);
        server.assert_still_works();
    }
    let log = server.log();
    let finished = log.lines().filter_map(|line| line.split_once("generated_tokens="));
    assert!(finished.map(|(_, count)| count).all(|count| ["0", "1"].contains(&count)), "{log}");
}

#[test]
fn settings_that_cannot_be_honoured_stop_the_server() {
    let refuses = |config: &str, reason: &str| {
        let file = ConfigFile::new(model_file(), config);
        fails(file.serve().args(["--listen", "127.0.0.1:0"]), &[reason]);
    };
    refuses("gpu_layers = 10", "no GPU");
    let file = ConfigFile::new(model_file(), "");
    let no_library = ("GGML_BACKEND_PATH", model_file());
    fails(file.serve().envs([no_library]).args(["--listen", "127.0.0.1:0"]), &[no_library.0]);
    refuses("context = 100000", "trained on 8192");
    refuses("parallel = 0", "parallel");
}

#[test]
fn threads_default_to_the_cores_that_the_process_may_use() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let first_core = allowed.split([',', '-', '\n']).next().unwrap();
    let file = ConfigFile::new(model_file(), "");
    let mut pinned = run_by("taskset", &["--cpu-list", first_core], &file.serve());
    let log = Server::launch(pinned.args(["--listen", "127.0.0.1:0"])).log_with(" loaded ", 1);
    let loaded = log.lines().find(|line| line.contains(" loaded ")).unwrap();
    assert!(loaded.contains(" threads=1 "), "{loaded}");
}

#[test]
fn a_file_cannot_take_another_plugins_name() {
    let own = format!("[plugins.rogue]\npath = '{}'", built_plugin("scripted").display());
    for (config, names) in [
        ("[[policy]]\nplugin = 'min-tokens'", &["min-tokens"][..]),
        // Other servers' options would still lead to it.
        ("[plugins]\nallow = []", &["dry"]),
        (&own, &["rogue"]),
        (&format!("[plugins]\nallow = []\n{own}"), &["rogue"]),
        ("", &["rogue", "rogue"]),
    ] {
        let file = ConfigFile::new(model_file(), config);
        let mut serve = file.serve();
        for name in names {
            serve.arg("--allow-plugin").arg(built_plugin(name));
        }
        fails(serve.arg("--check"), &[names[0], "as another plugin is"]);
    }
}

#[test]
fn an_operators_plugin_keeps_a_name_that_a_later_bundled_one_has_and_options_reach_ours() {
    let file = tempfile::NamedTempFile::with_suffix(".wasm").unwrap();
    // It always draws the token 1000, and takes no params.
    std::fs::write(
        &file,
        wat_plugin::core_module(&[("by-hand", "top-a  "), (r"\07\00\00\00", r"\05\00\00\00")]),
    )
    .unwrap();
    let (flag, table) = (
        ["--allow-plugin", file.path().to_str().unwrap()],
        format!("[plugins.top-a]\npath = '{}'", file.path().display()),
    );
    let base = json!({"prompt": FRANCE, "max_tokens": 1, "seed": 1, "temperature": 1});
    for (config, flags) in [("", &flag[..]), (&table, &[])] {
        let server = Server::with_flags(model_file(), config, flags);
        let own = server.generate(&with(base.clone(), json!({"plugins": [{"name": "top-a"}]})));
        assert_eq!(own["tokens"], json!([1000]));
        let ours = server.post_to("/v1/completions", &with(base.clone(), json!({"top_a": 100})));
        assert_eq!(ours.ok()["choices"][0]["text"], " Paris");
    }
    let server = Server::with_flags(model_file(), "[plugins]\nallow = []", &flag);
    assert_eq!(server.post_to("/v1/completions", &with(base, json!({"top_a": 100}))).status, 403);
    let policy = ConfigFile::new(model_file(), "[[policy]]\nplugin = 'top-a'");
    fails(policy.serve().args(flag).arg("--check"), &["top-a", "as another plugin is"]);
}
