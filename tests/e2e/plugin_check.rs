//! `logitbox plugin check` with a model. `authoring.rs` has it find an author's mistakes.

use std::process::Command;

use crate::support::*;

fn check(plugin: &str) -> Command {
    let mut command = logitbox();
    command.args(["plugin", "check", plugin, "--threads", "1", "--model"]).arg(model_file());
    command
}

#[test]
fn plugins_of_every_kind_keep_the_contract_on_real_text() {
    for (plugin, last_rule) in [
        (r#"ban-phrases={"phrases": ["Paris"]}"#, "a rewind leaves no trace"),
        (r#"json={"schema": {"type": "array", "uniqueItems": true}}"#, "a rewind leaves no trace"),
        (r#"xtc={"probability": 0.9}"#, "a rewind leaves no trace"),
        (r#"guidance={"negative_prompt": "Rome is"}"#, "a rewind leaves no trace"),
        ("dola", "a rewind leaves no trace"),
        ("heal", "a rewind leaves no trace"),
        (r#"beam-search={"width": 2}"#, "it does so beside"),
    ] {
        let flags = ["--raw", "--max-tokens", "6", "--generations", "2", "--prompt", FRANCE];
        let report = succeeds(check(plugin).args(flags));
        let is_sound = report.contains(&format!("ok      {last_rule}")) && !report.contains("idle");
        assert!(is_sound, "{plugin}: {report}");
    }
}

#[test]
fn a_plugin_that_only_holds_tokens_has_not_acted() {
    let flags = ["--raw", "--max-tokens", "2", "--generations", "1", "--prompt", FRANCE];
    let report = succeeds(check(r#"ban-phrases={"phrases": ["Paris. Zebra"]}"#).args(flags));
    assert!(report.contains("idle    it never acted"), "{report}");
}

#[test]
fn a_model_needs_a_prompt() {
    fails(&mut check("xtc"), &["--prompt"]);
    fails(check("xtc").args(["--prompt", "a", "--vocabulary", "300"]), &["--vocabulary"]);
}
