//! The commands, and the README's example.

use std::process::Command;

use crate::support::*;

fn run(arguments: &[&str]) -> Command {
    model_file();
    let mut command = logitbox();
    command.args(["run", "--model", MODEL, "--threads", "1"]).args(arguments);
    command.env("HF_HUB_OFFLINE", "1");
    command
}

#[test]
fn run_streams_text_or_prints_the_response() {
    let greedy = ["--temperature", "0", "--max-tokens", "2", FRANCE];
    assert_eq!(succeeds(run(&greedy).arg("--raw")), " Paris.\n");

    let printed = succeeds(&mut run(&["--json", "--seed", "7", "--max-tokens", "8", "Hi"]));
    let printed: Value = serde_json::from_str(&printed).unwrap();
    let request =
        json!({"messages": [{"role": "user", "content": "Hi"}], "seed": 7, "max_tokens": 8});
    let served = Server::start().generate(&request);
    for field in ["text", "tokens", "finish_reason", "seed", "usage"] {
        assert_eq!(printed[field], served[field]);
    }
}

#[test]
fn run_takes_params_inline_and_from_a_file() {
    let file = tempfile::NamedTempFile::with_suffix(" été.json").unwrap();
    std::fs::write(&file, "\u{feff}{\r\n\"schema\": {\"enum\": [\"a=é\", \"Paris\"]}\r\n}")
        .unwrap();
    let schema = format!("json=@{}", file.path().display());
    let (paris, other) =
        (r#"ban-phrases={"phrases":["paris"]}"#, r#"ban-phrases={"phrases":["x=y"]}"#);
    let mut command =
        run(&["--plugin", &schema, "--plugin", paris, "--plugin", other, "--raw", FRANCE]);
    assert_eq!(succeeds(command.args(["--seed", "1"])), "\"a=é\"\n");
}

#[test]
fn run_explains_a_mistake() {
    fails(&mut run(&["--plugin", "jsno", "a"]), &["jsno", "available: ban-phrases, json"]);
    fails(&mut run(&["--plugin", "json={", "a"]), &["not JSON"]);
    fails(&mut run(&["--plugin", "missing.wasm", "a"]), &["missing.wasm", "No such file"]);
    fails(&mut run(&["--temperature", "-1", "a"]), &["temperature"]);
    let output = run(&["--json", "--plugin", r#"min-tokens={"count":-1}"#, "a"]).output().unwrap();
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &printed["error"]["param"]), (Some(1), &json!("count")));
}

#[test]
fn plugin_list_shows_each_plugin_with_its_params() {
    let listed = succeeds(logitbox().args(["plugin", "list"]));
    for expected in ["ban-phrases", "json", "min-tokens", "count: How many tokens must come first."]
    {
        assert!(listed.contains(expected), "{listed}");
    }
}

#[test]
fn the_example_config_serves_the_readmes_curl_example() {
    model_file();
    let config = repository().join("config.example.toml");
    let server = Server::spawn(logitbox().args(["serve", "--config"]).arg(config));
    let readme = include_str!("../../README.md");
    let example = &readme[readme.find("curl ").unwrap()..];
    let example = &example[..example.find("```").unwrap()];
    let command = example.replace("127.0.0.1:8470", &server.address);
    let printed = succeeds(Command::new("sh").args(["-c", &command]).env("NO_PROXY", "127.0.0.1"));

    let request: Value = serde_json::from_str(example.split('\'').nth(1).unwrap()).unwrap();
    let response: Value = serde_json::from_str(&printed).unwrap();
    let value = serde_json::from_str(response["text"].as_str().unwrap()).unwrap();
    assert!(jsonschema::is_valid(&request["plugins"][0]["params"]["schema"], &value), "{value}");
}
