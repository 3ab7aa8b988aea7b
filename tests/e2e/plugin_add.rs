//! `logitbox plugin add`.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use axum::response::Redirect;
use axum::routing::get;
use sha2::{Digest, Sha256};

use crate::support::tiny_model::{self, Kind};
use crate::support::*;

fn add(source: impl AsRef<OsStr>, config: &Path, flags: &[&str]) -> Command {
    let mut command = logitbox();
    command.args(["plugin", "add"]).arg(source).arg("--config").arg(config).args(flags);
    command.env("no_proxy", "127.0.0.1");
    command
}

fn hash_of(plugin: &str) -> String {
    hex::encode(Sha256::digest(fs::read(built_plugin(plugin)).unwrap()))
}

#[test]
fn a_server_runs_what_was_added_from_an_address() {
    let wasm = fs::read(built_plugin("beam-search")).unwrap();
    let router = axum::Router::new()
        .route("/latest", get(Redirect::temporary("/v1/mine.wasm")))
        .route("/v1/mine.wasm", get(wasm))
        .route("/page", get("<html>"));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(axum::serve(listener, router).into_future());

    let model = tiny_model::write(Kind::Plain);
    let file = ConfigFile::new(model.path(), "# Réglages\n[plugins]\nallow = ['xtc'] # few\n");
    let (path, before) = (file.path(), fs::read_to_string(file.path()).unwrap());
    let from = |page: &str, flags: &[&str]| add(format!("{site}/{page}"), &path, flags);
    fails(&mut from("gone", &[]), &["/gone", "404"]);
    fails(&mut from("page", &[]), &["/page", "not valid WebAssembly"]);
    fails(
        &mut from("latest", &["--name", "mine", "--sha256", &"0".repeat(64)]),
        &["doesn't match"],
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), before);

    let hash = hash_of("beam-search");
    let printed = succeeds(&mut from("latest", &["--name", "mine", "--sha256", &hash]));
    for words in ["asks for  search", "granted   no powers", "--powers search", &hash] {
        assert!(printed.contains(words), "{words}: {printed}");
    }
    let entry = format!(
        "\n[plugins.mine]\npath = \"plugins/mine-{}.wasm\"\nsha256 = \"{hash}\"\n",
        &hash[..12]
    );
    let expected = before.replace("['xtc']", "['xtc', \"mine\"]") + &entry.replace('\n', "\r\n");
    assert_eq!(fs::read_to_string(&path).unwrap(), expected);

    let server = Server::spawn(&mut file.serve()).keeping(file);
    let request = json!({"prompt": "a", "max_tokens": 2, "plugins": [plugin("mine", json!({}))]});
    server.post(&request).error(403, "plugin_not_allowed", &["search"]);
    server.reload_after(|_| {
        _ = succeeds(&mut from("latest", &["--name", "mine", "--powers", "search"]))
    });
    assert!(server.generate(&request)["usage"]["most_branches"].as_u64() > Some(1));
}

#[test]
fn it_takes_no_other_plugins_place_unasked_and_keeps_the_files_form() {
    let folder = tempfile::tempdir().unwrap();
    let [real, link] = ["real.toml", "config.toml"].map(|name| folder.path().join(name));
    let before = "[plugins]\nallow = [\n  'json',  # for the shop\n  'mine'  # ours\n]\n\n\
                  # Reviewed.\n[plugins.mine]\npath = 'old.wasm'  # pinned below\nstep_ms = 9\n";
    fs::write(&real, before).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    let with = |flags: &[&str]| add(built_plugin("xtc"), &link, flags);
    fails(&mut with(&[]), &["`xtc` already", "--name", "--replace"]);
    fails(&mut with(&["--name", "mine"]), &["`mine` already"]);
    fails(&mut add(built_plugin("top-a"), &link, &[]), &["a bundled plugin `top-a` already"]);
    fails(&mut with(&["--name", "limits"]), &["a setting"]);
    fails(&mut with(&["--name", "../up"]), &["a-z"]);
    fails(&mut with(&["--name", "new", "--powers", "root"]), &["companions"]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);

    succeeds(&mut with(&["--name", "mine", "--replace"]));
    succeeds(&mut with(&["--name", "new"]));
    let hash = hash_of("xtc");
    let short = &hash[..12];
    let expected = format!(
        "[plugins]\nallow = [\n  'json',  # for the shop\n  'mine',  # ours\n  \"new\"\n]\n\n\
         # Reviewed.\n[plugins.mine]\npath = \"plugins/mine-{short}.wasm\"  # pinned below\nstep_ms = 9\n\
         sha256 = \"{hash}\"\n\n[plugins.new]\npath = \"plugins/new-{short}.wasm\"\nsha256 = \"{hash}\"\n"
    );
    assert_eq!(fs::read_to_string(&real).unwrap(), expected);
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o640);
}

#[test]
fn every_form_of_config_gets_an_entry_that_loads() {
    let example = fs::read_to_string(repository().join("config.example.toml")).unwrap();
    for before in [
        None,
        Some("plugins = { allow = [] }"),
        Some("[plugins]\nallow = ['scripted']"),
        Some("plugins.limits.step_ms = 9 # no newline"),
        Some(&example),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.toml");
        before.iter().for_each(|text| fs::write(&path, text).unwrap());
        succeeds(add(built_plugin("scripted"), Path::new("config.toml"), &[]).current_dir(&folder));
        let listed = succeeds(logitbox().args(["plugin", "list", "--json", "--config"]).arg(&path));
        assert!(listed.contains(&hash_of("scripted")), "{before:?}");
        let after = fs::read_to_string(&path).unwrap();
        let mut comments =
            before.unwrap_or_default().lines().filter_map(|line| line.split_once('#'));
        assert!(comments.all(|(_, comment)| after.contains(comment)), "{after}");
    }
}

#[test]
fn a_policys_plugin_is_replaced_only_by_one_that_fits_and_stays_from_clients() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.toml");
    let before =
        "[plugins]\nallow = ['json']\n[[policy]]\nplugin = 'xtc'\nparams = {threshold = 0.2}\n";
    fs::write(&path, before).unwrap();
    let replace = |plugin| add(built_plugin(plugin), &path, &["--name", "xtc", "--replace"]);
    fails(&mut replace("top-a"), &["the policy `xtc`", "threshold"]);
    assert_eq!(fs::read_to_string(&path).unwrap(), before);
    assert_eq!(fs::read_dir(folder.path().join("plugins")).unwrap().count(), 0);
    assert!(succeeds(&mut replace("xtc")).contains("The policy runs it"));
    assert!(fs::read_to_string(&path).unwrap().contains("allow = ['json']"));
}
