use super::route::*;
use crate::support::tiny_model::{self, FIRST_BYTE, Kind};
use crate::support::*;

fn turn(server: &Server, prompt: &str, context: &Value, extra: Value) -> Value {
    let options = json!({"temperature": 0, "num_predict": 8});
    let request =
        json!({"prompt": prompt, "context": context, "stream": false, "options": options});
    server.post_to("/api/generate", &with(request, extra)).ok()
}

fn spelled(server: &Server, reply: &Value) -> Value {
    server.post_to("/detokenize", &json!({"tokens": reply["context"]})).ok()["content"].take()
}

#[test]
fn over_ten_turns_the_context_grows_by_each_turn_alone() {
    let server = Server::start();
    let (mut context, mut expected) =
        (json!([]), "<|im_start|>system\nBe brief.<|im_end|>".to_owned());
    for number in 0..10 {
        // By turns, the reply ends by itself, at the limit, and at a stop string.
        let options = [json!({}), json!({"num_predict": 2}), json!({"stop": ["?"]})];
        let extra = json!({"system": "Be brief.", "plugins": [plugin("scripted", json!({"steps": [[token("Yes")], [token("!")], [token("?")], [END]]}))], "options": options[number % 3]});
        let reply = turn(&server, &format!("Turn {number}"), &context, extra);
        let (text, end) = [("Yes!?", "<|im_end|>"), ("Yes!", ""), ("Yes!", "")][number % 3];
        expected +=
            &format!("\n<|im_start|>user\nTurn {number}<|im_end|>\n<|im_start|>assistant\n{text}");
        assert_eq!(spelled(&server, &reply), format!("{expected}{end}"));
        assert!(reply["context"].as_array().unwrap().starts_with(context.as_array().unwrap()));
        expected += "<|im_end|>";
        context = reply["context"].clone();
    }
}

#[test]
fn a_system_message_is_added_whenever_it_changes() {
    let server = Server::start();
    let mut reply = Value::Null;
    for system in ["English", "French", "French", "English", "English"] {
        reply = turn(&server, "Hi", &reply["context"], json!({"system": system}));
    }
    let text = spelled(&server, &reply);
    let systems = text.as_str().unwrap().split("<|im_start|>system\n").skip(1);
    let systems: Vec<_> = systems.map(|rest| rest.split_once('<').unwrap().0).collect();
    assert_eq!(systems, ["English", "French", "English"]);
}

#[test]
fn the_version_has_the_three_numbers_that_clients_compare() {
    let version = Server::start().get("/api/version");
    let parts = version["version"].as_str().unwrap().split(['.', '-']).take(3);
    assert_eq!(parts.flat_map(str::parse::<u32>).count(), 3);
}

#[test]
fn a_context_outlives_the_model_and_the_server() {
    let server = Server::start();
    let context = turn(&server, "My name is Ada.", &Value::Null, json!({}))["context"].take();
    let ask = |server: &Server| turn(server, "What is my name?", &context, json!({}));
    let first = ask(&server);
    assert!(first["response"].as_str().unwrap().contains("Ada"), "{first}");
    assert_eq!(
        server.post_to("/api/generate", &json!({"keep_alive": 0})).ok()["done_reason"],
        "unload"
    );
    assert_eq!(server.get("/api/ps")["models"], json!([]));
    let reloaded = ask(&server);
    drop(server);
    for again in [reloaded, ask(&Server::start())] {
        assert_eq!(
            (&again["context"], &again["prompt_cached_count"]),
            (&first["context"], &json!(0))
        );
    }
}

#[test]
fn it_streams_unless_told_not_to_and_takes_a_forms_content_type() {
    let server = Server::start();
    let form = [("content-type", "application/x-www-form-urlencoded")];
    let body = br#"{"model": "test:latest", "prompt": "Hi", "options": {"num_predict": 3}}"#;
    let response = server.send_with("POST", "/api/generate", &form, body);
    let lines: Value = response.body.lines().map(|line| line.parse::<Value>().unwrap()).collect();
    assert_eq!(column(&lines, "done").last_chunk(), Some(&[json!(false), json!(true)]));
    assert_eq!(lines[0]["model"], "test:latest");
    assert_eq!(server.send("HEAD", "/", None, b"").status, 200);
    let both =
        server.post_to("/api/generate", &json!({"prompt": "a", "raw": true, "context": [5]}));
    OllamaRaw.check_refusal(&both, 400, &["raw", "context"]);
    let thinking = server.post_to("/api/generate", &json!({"prompt": "a", "think": true}));
    OllamaGenerate.check_refusal(&thinking, 400, &["does not support thinking"]);
}

#[test]
fn thinking_comes_apart_from_the_answer() {
    let file = tiny_model::write(Kind::Plain);
    let server = Server::with_model(file.path(), "");
    assert_eq!(
        server.post_to("/api/show", &json!({"name": "test"})).ok()["capabilities"],
        json!(["completion", "tools", "thinking"])
    );
    let steps: Vec<_> =
        "Hm</think>\nNo".bytes().map(|byte| [FIRST_BYTE + u32::from(byte)]).collect();
    let extra = json!({"stream": false, "think": true, "plugins": [plugin("scripted", json!({"steps": steps}))]});
    let reply = server.post_to("/api/chat", &with(OllamaChat.context("a"), extra)).ok();
    assert_eq!(reply["message"], json!({"role": "assistant", "content": "No", "thinking": "Hm"}));
}

#[test]
fn the_ollama_command_runs_lists_and_stops_a_model() {
    let preset = "[[presets]]\nname = 'lyon'\nmodel = 'test'\n\
                  plugins = [{name = 'grammar', params = {choice = ['Lyon']}}]";
    let (server, home) = (Server::configured(preset), tempfile::tempdir().unwrap());
    let ollama = |arguments: &[&str]| {
        let mut command = peer::program("OLLAMA");
        succeeds(
            command.args(arguments).env("OLLAMA_HOST", &server.address).env("HOME", home.path()),
        )
    };
    let answer =
        ollama(&["run", "test", "--format", r#"{"enum": ["Paris"]}"#, "The capital of France?"]);
    assert_eq!(answer.trim(), "\"Paris\"");
    assert_eq!(ollama(&["run", "lyon", "The capital of France?"]).trim(), "Lyon");
    assert!(["test:latest", "lyon:latest"].iter().all(|name| ollama(&["list"]).contains(name)));
    assert!(ollama(&["show", "test"]).contains("134.52M"));
    let loaded = ollama(&["ps"]);
    assert!(
        ["test:latest", "100% CPU", "8192", "Forever"].iter().all(|part| loaded.contains(part)),
        "{loaded}"
    );
    ollama(&["stop", "test"]);
    assert!(!ollama(&["ps"]).contains("test"));
}
