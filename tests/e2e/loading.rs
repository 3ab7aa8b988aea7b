//! What is accepted as a plugin, and the disk cache.

use std::path::Path;
use std::process::Command;

use sha2::{Digest, Sha256};

use crate::support::wat_plugin::{component, core_module};
use crate::support::*;

const WIT: &str = include_str!("../../wit/plugin.wit");

fn run(plugin: &Path) -> Command {
    let mut command = logitbox();
    command.args(["run", "--raw", "--json", "--max-tokens", "2", "--threads", "1", "--model"]);
    command.arg(model_file()).arg("--plugin").arg(plugin).arg("a");
    command
}

/// Serves nothing, because loading the plugin `mine` must fail.
#[track_caller]
fn refused(wasm: &[u8], settings: &str, reasons: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mine.wasm"), wasm).unwrap();
    let model = model_file().display();
    let config = format!(
        "server.listen = '127.0.0.1:0'\nmodels = [{{name = 'm', source = '{model}'}}]\n\
         [plugins]\nallow = ['mine']\n[plugins.mine]\npath = 'mine.wasm'\n{settings}"
    );
    std::fs::write(folder.path().join("config.toml"), config).unwrap();
    let mut serve = logitbox();
    fails(
        serve.args(["serve", "--config"]).arg(folder.path().join("config.toml")),
        &[&["`mine`"], reasons].concat(),
    );
}

#[test]
fn a_plugin_from_the_wit_alone_runs_as_a_core_module_and_as_a_component() {
    for wasm in [core_module(&[]), component(core_module(&[]), WIT)] {
        let file = tempfile::NamedTempFile::with_suffix(" été.wasm").unwrap();
        std::fs::write(&file, wasm).unwrap();
        let response: Value = serde_json::from_str(&succeeds(&mut run(file.path()))).unwrap();
        assert_eq!(response["tokens"], json!([1000, 1000]));
    }
}

#[test]
fn bundled_plugins_describe_themselves_as_their_manifests_say() {
    let manifests = |server: Server| {
        let mut listed = server.send("GET", "/v1/plugins", None, b"").ok()["plugins"].take();
        listed.as_array_mut().unwrap().iter_mut().for_each(|plugin| drop(plugin["sha256"].take()));
        listed
    };
    let served = |config: &str| {
        let file = ConfigFile::new(model_file(), config);
        manifests(Server::spawn(&mut file.serve()))
    };
    let bundled = served("");
    let from_files = bundled.as_array().unwrap().iter().map(|plugin| {
        let name = plugin["name"].as_str().unwrap();
        format!("[plugins.{name}]\npath = '{}'\n", built_plugin(name).display())
    });
    assert_eq!(served(&from_files.collect::<String>()), bundled);
}

#[test]
fn a_file_that_is_no_plugin_is_refused_with_the_reason() {
    let whole = core_module(&[]);
    refused(b"", "", &["not valid WebAssembly"]);
    refused(b"#!/bin/sh\n", "", &["not valid WebAssembly"]);
    refused(&whole[..whole.len() / 2], "", &["not valid WebAssembly"]);
    refused(&wat::parse_str("(module)").unwrap(), "", &["doesn't export"]);
    refused(&core_module(&[("#rewind", "#unwind")]), "", &["rewind"]);

    let wasi = r#"(import "wasi_snapshot_preview1" "fd_write" (func (param i32 i32 i32 i32) (result i32)))"#;
    refused(&core_module(&[(";; imports", wasi)]), "", &["wasi_snapshot_preview1::fd_write"]);
    let wasi = wat::parse_str(r#"(component (import "wasi:cli/exit@0.2.0" (instance)))"#).unwrap();
    refused(&wasi, "", &["wasi:cli/exit@0.2.0"]);

    for version in ["2.0.0", "1.0.1"] {
        let module = core_module(&[("1.0.0", version)]);
        refused(&module, "", &["version", version]);
        refused(&component(module, &WIT.replace("1.0.0", version)), "", &["version", version]);
    }
    let found = hex::encode(Sha256::digest(&whole));
    refused(&whole, &format!("sha256 = '{}'", "0".repeat(64)), &["pin", &found]);
}

#[test]
fn a_bad_manifest_is_refused() {
    refused(&core_module(&[("by-hand", "By Hand")]), "", &["By Hand"]);
    for (schema, reason) in [
        ("{", "not JSON"),
        (r#"{"type": 7}"#, "not a JSON Schema"),
        (r#"{"$ref": "http://127.0.0.1:9/schema"}"#, "no pointer"),
        (r##"{"allOf": [{"$ref": "#"}, {"$ref": "#"}]}"##, "refers to itself"),
    ] {
        refused(&core_module(&[("SCHEMA", schema)]), "", &[reason]);
    }
}

#[test]
fn describe_and_prepare_are_limited_too() {
    let limits = "start_ms = 200\nprepare_ms = 200\nmemory_mb = 8";
    for (edit, reason) in [
        ((";; describe", "(loop (br 0))"), "start_ms = 200"),
        ((";; prepare", "(loop (br 0))"), "prepare_ms = 200"),
        ((";; imports", "(func $spin (loop (br 0))) (start $spin)"), "start_ms = 200"),
        ((";; describe", "(drop (call $vocab-size))"), "only `log`"),
        ((";; prepare", "(drop (call $random))"), "`random`"),
        ((";; prepare", "(drop (memory.grow (i32.const 200)))"), "memory_mb = 8"),
        (("(table 1 funcref)", "(table 200000 funcref)"), "table_elements"),
        (("(table 1 funcref)", "(memory 70) (memory 70)"), "memory_mb = 8"),
    ] {
        refused(&core_module(&[edit]), limits, &[reason]);
    }
}

#[test]
fn the_snapshot_is_cached_and_a_damaged_one_is_rebuilt() {
    let home = tempfile::tempdir().unwrap();
    let prepares = || {
        let output =
            run(&built_plugin("rogue")).env("LOGITBOX_HOME", home.path()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stderr).contains("rogue is preparing")
    };
    assert!(prepares() && !prepares());
    let damages: [fn(&mut Vec<u8>); 2] = [|bytes| bytes[9000] ^= 1, |bytes| bytes.truncate(5)];
    for damage in damages {
        for entry in std::fs::read_dir(home.path().join("compiled")).unwrap() {
            let path = entry.unwrap().path();
            let mut bytes = std::fs::read(&path).unwrap();
            damage(&mut bytes);
            std::fs::write(path, bytes).unwrap();
        }
        assert!(prepares() && !prepares());
    }
    // A file where the folder should be: nothing can be cached, and it runs all the same.
    std::fs::remove_dir_all(home.path().join("compiled")).unwrap();
    std::fs::write(home.path().join("compiled"), "").unwrap();
    assert!(prepares() && prepares());
}

#[test]
fn the_reason_for_a_refusal_cannot_forge_a_line_of_the_log() {
    // At 1024 is `err` with the text at 1040.
    let error = r#"(data (i32.const 1024) "\01\00\00\00\10\04\00\00\08\00\00\00")
                   (data (i32.const 1040) "a\nforged")"#;
    let edits = [(";; imports", error), (";; prepare", "(return (i32.const 1024))")];
    refused(&core_module(&edits), "", &[r"a\nforged"]);
}

#[test]
fn a_start_compiles_only_the_plugins_that_were_named() {
    let home = tempfile::tempdir().unwrap();
    let compiled = || {
        let files = std::fs::read_dir(home.path().join("compiled")).unwrap();
        files.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "cwasm").count()
    };
    let file = ConfigFile::new(model_file(), "[plugins.typical]\nstep_ms = 900");
    let server = Server::spawn(file.serve().env("LOGITBOX_HOME", home.path()));
    // Each plugin has one file for its `prepare`, and one with the memory that this left.
    assert!(column(&server.get("/v1/plugins")["plugins"], "name").contains(&json!("json")));
    assert_eq!(compiled(), 2);
    server.generate(&json!({"prompt": "a", "max_tokens": 1, "plugins": [{"name": "xtc"}]}));
    assert_eq!(compiled(), 4);
}
