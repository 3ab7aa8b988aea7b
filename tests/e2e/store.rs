//! `list`, `show` and `rm`, and a server that offers what is stored.

use std::process::Command;

use crate::support::machine::{Machine, files_under, gguf_repository};
use crate::support::tiny_model::{self, Kind};
use crate::support::*;

const DEFAULT: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// Its store is the frozen one, which has `test/model`.
fn with_released_store() -> Machine {
    let machine = Machine::new(gguf_repository(&["m-Q8_0.gguf", "m-F16.gguf"]));
    let frozen = repository().join("tests/frozen/store-1/models");
    succeeds(Command::new("cp").arg("-R").arg(frozen).arg(machine.home.path()));
    machine
}

/// A tiny model stands in for the default one.
fn add_default(machine: &Machine) {
    let entry = machine.home.path().join("models/hub").join(DEFAULT).join("default");
    std::fs::create_dir_all(&entry).unwrap();
    std::fs::copy(tiny_model::write(Kind::Plain), entry.join("model.gguf")).unwrap();
}

fn listed(machine: &Machine) -> Vec<Value> {
    let list: Value = succeeds(&mut machine.logitbox(&["list", "--json"])).parse().unwrap();
    column(&list["models"], "name")
}

fn offered(server: &Server) -> Vec<Value> {
    column(&server.get("/v1/models")["data"], "id")
}

fn ask(server: &Server, model: &str) -> server::Response {
    server.post(&json!({"model": model, "prompt": "a", "max_tokens": 1}))
}

#[test]
fn a_released_store_is_listed_shown_and_served_as_it_is() {
    let machine = with_released_store();
    let stored = || files_under(&machine.home.path().join("models"));
    let (before, table) = (stored(), succeeds(&mut machine.logitbox(&["list"])));
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!([row[0], row[1], row[3]], ["test/model", "chat", "Q8_0"]);
    let shown = succeeds(&mut machine.logitbox(&["show", "hf.co/test/model:latest"]));
    assert!(
        shown.contains("architecture     llama\n") && shown.contains("trained context  512\n"),
        "{shown}"
    );
    fails(&mut machine.logitbox(&["show", "test/model:F16"]), &["not in the store"]);

    // The default can't be fetched here, which stops nothing else.
    let server = Server::spawn(&mut machine.logitbox(&["serve"]));
    ask(&server, "test/model").ok();
    assert_eq!(column(&server.get("/api/tags")["models"], "name"), ["test/model:latest"]);
    assert_eq!((stored(), machine.hub.downloads()), (before, Vec::new()));
}

#[test]
fn a_server_without_a_config_follows_the_store_and_keeps_its_default() {
    let machine = with_released_store();
    add_default(&machine);
    let flags =
        ["serve", "--context", "1000", "--parallel", "2", "--origin", "https://app.example"];
    let server = Server::spawn(&mut machine.logitbox(&flags));
    assert_eq!(offered(&server), [DEFAULT, "test/model"]);
    let props = |name: &str| {
        let props = server.get(&format!("/props?model={name}"));
        json!([
            props["model_alias"],
            props["default_generation_settings"]["n_ctx"],
            props["total_slots"]
        ])
    };
    assert_eq!(props("any-name"), json!([DEFAULT, 1000, 2]));
    assert_eq!(props("test/model"), json!(["test/model", 512, 2]));
    for (origin, status) in [("https://app.example", 200), ("https://other.example", 403)] {
        assert_eq!(
            server.send_with("GET", "/v1/models", &[("origin", origin)], b"").status,
            status
        );
    }

    ask(&server, "test/model:F16").error(404, "unknown_model", &[]);
    succeeds(&mut machine.pull("test/model:F16"));
    ask(&server, "hf.co/test/model:f16").ok();
    succeeds(&mut machine.logitbox(&["rm", "test/model:F16"]));
    assert_eq!(offered(&server), [DEFAULT, "test/model"]);
    server.log_with("freed", 1);
    ask(&server, "test/model:F16").error(404, "unknown_model", &[]);
    assert_eq!(machine.hub.downloads().len(), 1);
}

#[test]
fn the_default_models_token_ids_reach_no_other_stored_model() {
    let machine = with_released_store();
    add_default(&machine);
    let server = Server::spawn(&mut machine.logitbox(&["serve"]));
    let ids = |model| json!({"model": model, "prompt": [[260]], "max_tokens": 1});
    server.ask("completions", &ids("test/model")).ok();
    server.get("/tokenizer_info");
    server.ask("completions", &ids(DEFAULT)).ok();
    server.ask("completions", &ids("test/model")).error(400, "invalid_request", &["in the URL"]);
    server.post_to("/models/test%2Fmodel/v1/completions", &ids("test/model")).ok();
}

#[test]
fn keys_or_named_models_keep_the_rest_of_the_store_out() {
    let (machine, file) = (with_released_store(), tiny_model::write(Kind::Plain));
    add_default(&machine);
    let config = machine.home.path().join("config.toml");
    std::fs::write(&config, key("a", "")).unwrap();
    let keyed = Server::spawn(machine.logitbox(&["serve", "--config"]).arg(config));
    let list = keyed.send("GET", "/v1/models", Some("a"), b"").ok();
    assert_eq!(column(&list["data"], "id"), [DEFAULT]);

    let named = Server::spawn(
        machine.logitbox(&["serve", "--model", "test/model", "--model"]).arg(file.path()),
    );
    let stem = file.path().file_stem().unwrap().to_str().unwrap();
    assert_eq!(offered(&named), ["test/model", stem]);
    ask(&named, stem).ok();
}

#[test]
fn an_imported_folder_goes_by_its_name() {
    let machine = Machine::new(Default::default());
    let folder = machine.home.path().join("mon modèle");
    for config in [json!({}), json!({"rope_theta": 500})] {
        checkpoint::save(&checkpoint::files(config), &folder);
        succeeds(&mut machine.pull(&folder));
    }
    let [older, newest] = &listed(&machine)[..] else { panic!("not two") };
    assert!(older.as_str().unwrap().starts_with("imported-") && newest == "mon modèle");
    let shown: Value =
        succeeds(&mut machine.logitbox(&["show", "mon modèle", "--json"])).parse().unwrap();
    assert_eq!(shown["metadata"]["llama.rope.freq_base"], 500.0);
    succeeds(&mut machine.logitbox(&["run", "--model", "mon modèle", "--max-tokens", "1", "a"]));

    let namesake = machine.home.path().join("other/mon modèle");
    checkpoint::save(&checkpoint::files(json!({})), &namesake);
    succeeds(&mut machine.pull(&namesake));
    let again = succeeds(&mut machine.logitbox(&["show", "mon modèle", "--json"]));
    assert_eq!(again.parse::<Value>().unwrap(), shown);
    succeeds(&mut machine.logitbox(&["rm", "mon modèle", older.as_str().unwrap()]));
    let [left] = &listed(&machine)[..] else { panic!("not one") };
    assert!(left.as_str().unwrap().starts_with("mon modèle-") && files_under(&folder).len() == 5);
}

#[test]
fn rm_deletes_nothing_but_what_the_store_wrote() {
    let (machine, own) = (with_released_store(), tiny_model::write(Kind::Plain));
    let entry = machine.home.path().join("models/hub/test/model/default");
    let before = files_under(machine.home.path());
    for name in
        [own.path().to_str().unwrap(), entry.to_str().unwrap(), "test/other", "test", "..", ""]
    {
        fails(&mut machine.logitbox(&["rm", "test/model", name]), &["not in the store"]);
    }
    assert!(own.path().exists() && files_under(machine.home.path()) == before);
    std::fs::copy(&own, entry.join("tuned.gguf")).unwrap();
    fails(&mut machine.logitbox(&["rm", "test/model"]), &["tuned.gguf", "move it"]);
    std::fs::remove_file(entry.join("tuned.gguf")).unwrap();

    // The entry was moved to another disk, and linked.
    let elsewhere = machine.home.path().join("elsewhere");
    std::fs::rename(&entry, &elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, &entry).unwrap();
    succeeds(&mut machine.logitbox(&["rm", "test/model"]));
    assert!(listed(&machine).is_empty() && elsewhere.join("model.gguf").exists());
}
