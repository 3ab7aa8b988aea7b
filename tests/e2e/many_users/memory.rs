//! The window and the cache follow the memory that there is, and take it only when it is used.

use super::*;
use crate::support::tiny_model::Kind;
use crate::support::wat_plugin;

/// `serve` under a limit of the shell's, in megabytes.
fn limited(file: &ConfigFile, flag: &str, megabytes: usize) -> std::process::Command {
    let script = format!("ulimit {flag} {}; exec \"$@\"", megabytes * 1024);
    run_by("sh", &["-c", &script, "sh"], &file.serve())
}

#[test]
fn the_default_window_is_the_trained_length_and_costs_nothing_at_rest() {
    let file = ConfigFile::new(model_file(), "");
    let server = Server::spawn(&mut file.serve());
    assert!(server.log().contains(r#"context=8192 why="the model's trained length""#));
    // Its cache would take 750 MB.
    let weights = model_file().metadata().unwrap().len() as usize >> 20;
    assert!(server.peak_memory_mb() < weights + 150, "{}", server.peak_memory_mb());
    let long = server.post(&json!({"prompt": vec![9; 8193]}));
    long.error(400, "context_overflow", &["8193", "8192", "`context`"]);
}

#[test]
fn one_long_conversation_can_have_what_four_short_ones_share_and_none_fails() {
    let model = tiny_model::write(Kind::Plain);
    let server = Server::with_model(model.path(), "cache_mb = 1");
    assert!(
        server.log().contains(r#"context=1024 why="what `cache_mb` holds""#),
        "{}",
        server.log()
    );
    let request = unending(json!({"prompt": ids(1, 24), "seed": 1, "max_tokens": 1000}));
    let together = server.generate(&with(request.clone(), json!({"n": 4})));
    for (seed, sample) in (1..).zip(together["results"].as_array().unwrap()) {
        let alone = server.generate(&with(request.clone(), json!({"seed": seed})));
        assert!(tokens(sample).len() == 1000 && tokens(sample) == tokens(&alone));
    }
    let bytes = server.metric(r#"cache_bytes{model="test"}"#);
    assert!((500_000.0..=1_048_576.0).contains(&bytes), "{bytes}");
}

#[test]
fn it_works_within_a_limit_on_addresses_or_on_data() {
    let (file, home) = (ConfigFile::new(model_file(), ""), tempfile::tempdir().unwrap());
    let server = Server::spawn(limited(&file, "-v", 16_384).env("LOGITBOX_HOME", home.path()));
    let plugins = [json!({"name": "min-tokens"}), json!({"name": "min-tokens", "id": "again"})];
    server.generate(&json!({"prompt": "a", "n": 8, "max_tokens": 2, "plugins": plugins}));

    let server = Server::spawn(&mut limited(&file, "-d", 600));
    assert!(server.log().contains("what the free memory holds"), "{}", server.log());
    server.assert_still_works();
}

#[test]
fn too_little_memory_is_named_with_the_setting() {
    let refuses = |settings: &str, megabytes, reasons: &[&str]| {
        let file = ConfigFile::new(model_file(), settings);
        fails(limited(&file, "-d", megabytes).arg("--check"), reasons);
    };
    refuses("", 130, &["memory", "`mmap = true`"]);
    refuses("context = 8192", 330, &["memory", "`context`"]);
    refuses("cache_mb = 2000", 1000, &["memory", "cache_mb"]);
    refuses("context = 8192\ncache_mb = 100", 1000, &["memory", "cache_mb is 100"]);
}

#[test]
fn so_is_too_little_for_a_plugin() {
    let three_gigabytes = wat_plugin::core_module(&[("\"memory\") 16", "\"memory\") 48000")]);
    let (wit, plugin) =
        (include_str!("../../../wit/plugin.wit"), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&plugin, wat_plugin::component(three_gigabytes, wit)).unwrap();
    let table = format!("[plugins.large]\npath = '{}'\nmemory_mb = 4000", plugin.path().display());
    let file =
        ConfigFile::new(model_file(), &format!("[limits]\nplugin_memory_mb = 8000\n{table}"));
    fails(limited(&file, "-v", 2048).arg("--check"), &["too little memory", "`ulimit`"]);
}
