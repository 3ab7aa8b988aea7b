//! What users stored with a released version. The samples in `tests/frozen` are never changed.

use std::process::Command;

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn the_frozen_plugin_still_runs() {
    let file = repository().join("tests/frozen/ban-phrases-1.0.0.wasm");
    let hash = hex::encode(Sha256::digest(std::fs::read(&file).unwrap()));
    assert_eq!(
        hash, "ec4867637b99ee5d2dab94b789ba34e4b710a2b3f099602e1f9ce458c89916a9",
        "it must never be rebuilt"
    );
    let server = Server::configured(&format!("[plugins.frozen]\npath = '{}'", file.display()));
    let plugins =
        [scripted(&[" in", " Par| Lyon", "is"]), plugin("frozen", json!({"phrases": ["Paris"]}))];
    let response = server
        .generate(&json!({"prompt": "a", "temperature": 0, "max_tokens": 3, "plugins": plugins}));
    assert_eq!(response["text"], " in Lyonis");
}

#[test]
fn the_frozen_config_serves_the_frozen_store_without_a_hub() {
    let (frozen, home) = (repository().join("tests/frozen"), tempfile::tempdir().unwrap());
    succeeds(Command::new("cp").arg("-R").arg(frozen.join("store-1/models")).arg(home.path()));
    let mut serve = logitbox();
    serve.env("LOGITBOX_HOME", home.path()).env("HF_HUB_OFFLINE", "1");
    let server = Server::spawn(serve.args(["serve", "--config"]).arg(frozen.join("config-1.toml")));
    let post = |plugins: Value| {
        // The tokens of `a` and `b`, of which the policy bans the second.
        let body = json!({"model": "small", "prompt": "a", "max_tokens": 2, "temperature": 0,
            "logit_bias": {"260": 50, "261": 100}, "plugins": plugins});
        server.send("POST", "/v1/generate", Some("team-a"), body.to_string().as_bytes())
    };
    let allowed = json!([plugin("own", json!({"phrases": ["c"]})), plugin("watermark", json!({}))]);
    assert_eq!(post(allowed).ok()["text"], "aa");
    post(json!([plugin("min-tokens", json!({}))])).error(403, "plugin_not_allowed", &[]);
}
