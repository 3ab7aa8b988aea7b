//! Several models in one server. The pool's own tests cover its races.

use std::io::Read;

use tempfile::NamedTempFile;

use crate::support::tiny_model::{self, Kind};
use crate::support::*;

/// With the models `test`, `b` and `c`. `settings` are for `test`, and may go on to other tables.
fn serve(settings: &str) -> (Server, NamedTempFile) {
    let file = tiny_model::write(Kind::Plain);
    let others = ["b", "c"]
        .map(|name| format!("[[models]]\nname = '{name}'\nsource = '{}'", file.path().display()));
    let config = format!("{settings}\n{}\n[plugins]\nallow = ['min-tokens']", others.join("\n"));
    (Server::with_model(file.path(), &config), file)
}

fn ask(server: &Server, model: &str) -> server::Response {
    server.post(&json!({"model": model, "prompt": "a", "max_tokens": 2}))
}

fn loaded(server: &Server) -> Value {
    column(&server.get("/api/ps")["models"], "name").into()
}

#[test]
fn requests_that_arrive_together_cause_one_load() {
    let (server, _file) = serve("aliases = ['gpt-4o']");
    assert_eq!(
        (loaded(&server), column(&server.get("/v1/models")["data"], "id").len()),
        (json!([]), 3)
    );
    std::thread::scope(|scope| {
        for name in ["test", "gpt-4o", "test:latest"].repeat(4) {
            scope.spawn(|| ask(&server, name).ok());
        }
    });
    assert_eq!(loaded(&server), json!(["test:latest"]));
    assert_eq!(server.log_with("generated", 12).matches(" loaded").count(), 1);
    ask(&server, "d").error(404, "unknown_model", &["test, b, c"]);
}

#[test]
fn the_least_recently_used_makes_room() {
    let (server, _file) = serve("[server]\nmax_loaded = 2");
    for name in ["test", "b", "test", "c"] {
        ask(&server, name).ok();
    }
    assert_eq!(loaded(&server), json!(["test:latest", "c:latest"]));
}

#[test]
fn a_model_in_use_outlasts_its_time_and_a_request_for_its_room() {
    let (server, _file) = serve("keep_alive = '10ms'\n[server]\nmax_loaded = 1");
    ask(&server, "test").ok();
    server.log_with("freed", 1);
    assert_eq!(loaded(&server), json!([]));

    let plugins = [
        plugin("min-tokens", json!({"count": 4000})),
        plugin("rogue", json!({"fault": "compute", "rounds": 50_000_000})),
    ];
    let mut running = server
        .open(&json!({"prompt": "a", "stream": true, "max_tokens": 4000, "plugins": plugins}));
    running.read_exact(&mut [0]).unwrap();
    server.post_to("/api/generate", &json!({"model": "test", "keep_alive": 0})).ok();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| ask(&server, "b").ok());
        running.read_exact(&mut [0; 800]).unwrap();
        assert_eq!((loaded(&server), waiting.is_finished()), (json!(["test:latest"]), false));
        drop(running);
    });
    assert_eq!(loaded(&server), json!(["b:latest"]));
}

#[test]
fn a_reload_leaves_every_preloaded_model_in_memory() {
    let file = tiny_model::write(Kind::Plain);
    let config = |settings: &str| {
        let source = file.path().display();
        format!(
            "preload = true\n[server]\nmax_loaded = 2\n[[models]]\nname = 'b'\nsource = '{source}'\n{settings}"
        )
    };
    let server = Server::with_model(file.path(), &config(""));
    for settings in ["preload = true", "preload = true\ncontext = 100"] {
        server.reload(&config(settings));
        assert_eq!(loaded(&server), json!(["test:latest", "b:latest"]));
    }
}

#[test]
fn a_request_says_how_long_its_model_stays() {
    let (server, _file) = serve("");
    let load = |keep_alive| {
        server.post_to("/api/chat", &json!({"model": "b", "keep_alive": keep_alive})).ok()
    };
    assert_eq!(load("1h")["done_reason"], "load");
    assert_eq!(loaded(&server), json!(["b:latest"]));
    load("10ms");
    eventually(|| (loaded(&server) == json!([])).then_some(()));
}

#[test]
fn a_model_that_fails_to_load_fails_only_its_own_requests() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("late.gguf");
    let (server, file) = serve(&format!(
        "[server]\nmax_loaded = 1\n[[models]]\nname = 'late'\nsource = '{}'",
        path.display()
    ));
    let whole = std::fs::read(file.path()).unwrap();
    for content in [&b"not a model"[..], &whole[..whole.len() / 2]] {
        std::fs::write(&path, content).unwrap();
        ask(&server, "test").ok();
        let error = ask(&server, "late").error(503, "model_unavailable", &["late"]);
        assert!(!error.to_string().contains(folder.path().to_str().unwrap()), "{error}");
        assert_eq!(loaded(&server), json!(["test:latest"]));
    }
    std::fs::write(&path, whole).unwrap();
    ask(&server, "late").ok();
}

#[test]
fn a_url_can_name_the_model_for_clients_that_dont() {
    let (server, _file) = serve("");
    assert_eq!(server.send("GET", "/tokenizer_info", None, b"").status, 400);
    assert!(server.get("/models/b/tokenizer_info")["chat_template"].is_string());
    server.post_to("/models/b/tokenize", &json!({"prompt": "a"})).ok();
    assert_eq!(
        server.post_to("/models/b/v1/completions", &json!({"prompt": "a"})).ok()["model"],
        "b"
    );
    assert_eq!(server.post_to("/tokenize?model=d", &json!({"prompt": "a"})).status, 404);
    assert_eq!(loaded(&server), json!(["b:latest"]));
}
