//! `logitbox chat`, from a pipe and in a terminal.

use std::io::{Seek, Write};
use std::process::Command;

use crate::support::tiny_model::{self, FIRST_BYTE, Kind, THINK};
use crate::support::*;

fn chat(model: &std::path::Path, arguments: &[&str]) -> Command {
    let mut command = logitbox();
    command.args(["chat", "--threads", "1", "--model"]).arg(model).args(arguments);
    command
}

fn typing<'a>(command: &'a mut Command, text: &str) -> &'a mut Command {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(text.as_bytes()).and_then(|()| input.rewind()).unwrap();
    command.stdin(input)
}

#[test]
fn each_reply_follows_the_turns_before_it() {
    let (server, mut messages) =
        (Server::start(), vec![json!({"role": "system", "content": "Be brief."})]);
    let mut expected = String::new();
    for (kept, content) in [(1, "I am Ann."), (3, "Who am I?"), (3, "Two\nlines"), (1, "Who am I?")]
    {
        messages.truncate(kept);
        messages.push(json!({"role": "user", "content": content}));
        let reply = server.generate(&json!({"messages": messages, "seed": 1, "max_tokens": 6}));
        expected += &format!(
            "{}\n",
            reply["answer"]
                .as_str()
                .unwrap()
                .strip_suffix('\n')
                .unwrap_or(reply["answer"].as_str().unwrap())
        );
        messages.push(json!({"role": "assistant", "content": reply["answer"]}));
    }
    let mut command =
        chat(model_file(), &["--system", "Be brief.", "--seed", "1", "--max-tokens", "6"]);
    let typed = "\u{feff}I am Ann.\r\n\nWho am I?\n/set nothink\n/undo\n\"\"\"Two\nlines\"\"\"\n/clear\nWho am I?\n/bye\nNo more\n";
    assert_eq!(succeeds(typing(&mut command, typed)), expected);
}

#[test]
fn plugins_run_and_reasoning_is_shown_apart() {
    let file = tiny_model::write(Kind::Plain);
    let bytes = "Hm</think>No".bytes().map(|byte| [FIRST_BYTE + u32::from(byte)]);
    let steps = Vec::from_iter([[THINK]].into_iter().chain(bytes));
    let script = format!("{}={}", built_plugin("scripted").display(), json!({"steps": steps}));
    let output = typing(&mut chat(file.path(), &["--plugin", &script]), "a\nb\n").output().unwrap();
    assert_eq!([output.stdout, output.stderr], [&b"No\nNo\n"[..], b"Hm\nHm\n"]);
}

#[test]
fn in_a_terminal_lines_are_edited_and_remembered_and_a_reply_can_be_stopped() {
    let (file, home) = (tiny_model::write(Kind::Plain), tempfile::tempdir().unwrap());
    let slow = format!(
        "{}={}",
        built_plugin("rogue").display(),
        json!({"fault": "compute", "rounds": 20_000_000})
    );
    let mut command = chat(file.path(), &["--plugin", &slow, "--temperature", "0"]);
    command.env("LOGITBOX_HOME", home.path()).env("TERM", "xterm");
    let script = repository().join("tests/python/type_into.py");
    // Ctrl-A moves to the start of the line, and the arrow brings back the last one.
    for keys in ["llo\u{1}he\r", "\u{1b}[A again\r"] {
        succeeds(&mut run_by("python3", &[script.to_str().unwrap(), keys], &command));
    }
    let history = std::fs::read_to_string(home.path().join("chat-history")).unwrap();
    assert!(history.ends_with("hello\nhello again\n"), "{history}");
}
