//! No model's file can end or hang the server.

use std::path::Path;

use tempfile::NamedTempFile;

use super::*;
use crate::support::machine::files_under;
use crate::support::tiny_model::Kind;

fn changed(change: impl FnOnce(&mut Vec<u8>)) -> NamedTempFile {
    let file = tiny_model::write(Kind::Plain);
    let mut bytes = std::fs::read(&file).unwrap();
    change(&mut bytes);
    std::fs::write(&file, bytes).unwrap();
    file
}

/// Writes `new` this many bytes after the start of `text`.
fn patched(text: &str, offset: usize, new: &[u8]) -> NamedTempFile {
    changed(|bytes| {
        let start = bytes.windows(text.len()).position(|part| part == text.as_bytes()).unwrap();
        bytes[start + offset..][..new.len()].copy_from_slice(new);
    })
}

fn with_nan_weights() -> NamedTempFile {
    changed(|bytes| bytes.rchunks_mut(1000).next().unwrap().fill(0xFF))
}

fn table(name: &str, file: &Path) -> String {
    format!("[[models]]\nname = '{name}'\nsource = '{}'\n", file.display())
}

fn ask(server: &Server, model: &str) -> Response {
    server.post(&json!({"model": model, "prompt": "a", "max_tokens": 5, "seed": 1, "logprobs": 0}))
}

#[test]
fn a_damaged_model_fails_alone_and_its_verdict_lasts_until_it_is_mended() {
    let (sound, home) = (tiny_model::write(Kind::Plain), tempfile::tempdir().unwrap());
    let damaged = [
        ("no-blocks", patched("llama.block_count", 21, &[0])),
        ("token-twice", patched("<0x41>", 0, b"<0x42>")),
        ("nan", with_nan_weights()),
    ];
    let tables = String::from_iter(damaged.iter().map(|(name, file)| table(name, file.path())));
    let file = ConfigFile::new(sound.path(), &tables);
    let server = Server::spawn(file.serve().env("LOGITBOX_HOME", home.path()));
    let verdicts = || {
        let files = files_under(&home.path().join("verdicts")).into_iter();
        Vec::from_iter(files.map(|file| file.metadata().unwrap().modified().unwrap()))
    };
    let ask_all = || {
        for (name, _) in &damaged {
            let error = ask(&server, name).error(503, "model_unavailable", &[name]);
            assert!(!error.to_string().contains("/src/"), "{error}");
            ask(&server, "test").ok();
        }
        verdicts()
    };
    assert_eq!(server.get("/health")["status"], "ok");
    let first = ask_all();
    assert!(first.len() >= 3 && ask_all() == first);
    assert_eq!(server.get("/health")["status"], "degraded");
    for (name, file) in &damaged {
        std::fs::copy(&sound, file).unwrap();
        ask(&server, name).ok();
    }
    assert_eq!(server.get("/health")["status"], "ok");
}

#[test]
fn health_and_check_say_when_no_model_works() {
    let model = with_nan_weights();
    fails(ConfigFile::new(model.path(), "").serve().arg("--check"), &["NaN"]);
    let server = Server::with_model(model.path(), "preload = false");
    ask(&server, "test").error(503, "model_unavailable", &["NaN"]);
    server.send("GET", "/health", None, b"").error(503, "model_unavailable", &[]);
}

#[test]
fn a_model_goes_on_while_its_file_is_overwritten() {
    let model = tiny_model::write(Kind::Plain);
    let server = Server::with_model(model.path(), "");
    let expected = ask(&server, "test").ok()["logprobs"].take();
    for content in [Vec::new(), std::fs::read(with_nan_weights()).unwrap()] {
        std::fs::write(&model, content).unwrap();
        assert_eq!(ask(&server, "test").ok()["logprobs"], expected);
        let chat =
            json!({"model": "test", "prompt": "a", "stream": false, "options": {"num_predict": 1}});
        server.post_to("/api/generate", &chat).ok();
        assert_eq!(server.get("/health")["status"], "ok");
    }
}

#[test]
fn a_template_that_loops_or_swells_fails_only_the_request_that_sets_it_off() {
    let loops = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}";
    let sorts = "{% for a in range(99999) %}{% set b = range(99999) | list | sort %}{% endfor %}";
    let doubles = "{% set all = namespace(text='ab') %}{% for a in range(60) %}\
                   {% set all.text = all.text ~ all.text %}{% endfor %}";
    let cases = [
        ("steps", loops),
        ("time", sorts),
        ("memory", doubles),
        ("far more", "{{ 'a' * 9999999 }}"),
    ];
    let branch =
        |(cause, work)| format!("{{% if messages[0].content == '{cause}' %}}{work}{{% endif %}}");
    let template =
        cases.map(branch).concat() + "{% for m in messages %}{{ m.content }}{% endfor %}";
    let model = tiny_model::write_chat([&[], &[], &[]], &template, &[]);
    let server = Server::with_model(model.path(), "");
    let chat = |text| json!({"messages": [{"role": "user", "content": text}], "max_tokens": 1});
    for (cause, _) in cases {
        server.post(&chat(cause)).error(400, "invalid_request", &["template", cause]);
        server.post(&chat("a")).ok();
    }
}
