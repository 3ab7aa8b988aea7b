//! The commands.

use std::process::Command;

use crate::support::*;

fn run(arguments: &[&str]) -> Command {
    with_model("run", arguments)
}

fn with_model(name: &str, arguments: &[&str]) -> Command {
    model_file();
    let mut command = logitbox();
    command.args([name, "--model", MODEL, "--threads", "1"]).args(arguments);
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
fn run_takes_a_system_message_and_what_is_on_standard_input() {
    let server = Server::start();
    let (flags, folder) =
        (["--json", "--seed", "3", "--max-tokens", "4"], tempfile::tempdir().unwrap());
    let (note, system) =
        (folder.path().join("note.txt"), json!({"role": "system", "content": "Be brief."}));
    std::fs::write(&note, "\u{feff}Café\r\nopens.").unwrap();
    let run_on_note = |arguments: &[&str]| {
        let mut command = run(&flags);
        command
            .args(["--system", "Be brief."])
            .args(arguments)
            .stdin(std::fs::File::open(&note).unwrap());
        command
    };
    for (prompt, content) in [
        (&["Sum", "up:"][..], "Sum up:\n\nCafé\nopens."),
        (&["-"], "Café\nopens."),
        (&[], "Café\nopens."),
    ] {
        let printed: Value = succeeds(&mut run_on_note(prompt)).parse().unwrap();
        let messages = json!([system, {"role": "user", "content": content}]);
        let served = server.generate(&json!({"messages": messages, "seed": 3, "max_tokens": 4}));
        assert_eq!(
            (&printed["tokens"], &printed["usage"]["prompt_tokens"]),
            (&served["tokens"], &served["usage"]["prompt_tokens"])
        );
    }
    std::fs::write(&note, b"Caf\xe9").unwrap();
    fails(&mut run_on_note(&["a"]), &["standard input", "UTF-8"]);
    fails(&mut run(&[]), &["give a PROMPT"]);
    fails(&mut run_by("sh", &["-c", "yes | \"$@\"", "sh"], &run(&["a"])), &["limit of 64 MB"]);
}

#[test]
fn run_gives_an_event_its_own_line_and_keeps_it_out_of_stdout() {
    let params = json!({"steps": [[token(" Paris")], [token(".")]], "random": true});
    let plugin = format!("{}={params}", built_plugin("scripted").display());
    let mut command = run(&["--plugin", &plugin, "--raw", FRANCE]);
    assert_eq!(succeeds(&mut command), " Paris.\n");

    let mut terminal =
        run_by("python3", &["-c", "import pty, sys; pty.spawn(sys.argv[1:])"], &command);
    let shown = succeeds(&mut terminal);
    let events = Vec::from_iter(shown.lines().filter(|line| line.contains(r#"{"plugin":"#)));
    assert!(events.len() >= 2 && shown.contains(" Paris"), "{shown:?}");
    assert!(events.iter().all(|line| line.parse::<Value>().is_ok()), "{shown:?}");
    assert!(!shown.ends_with("\r\n\r\n"), "{shown:?}");
}

#[test]
fn run_explains_a_mistake() {
    fails(&mut run(&["--plugin", "jsno", "a"]), &["jsno", "available: adaptive-p, ban-phrases"]);
    fails(&mut run(&["--plugin", "json={", "a"]), &["not JSON"]);
    fails(&mut run(&["--plugin", "missing.wasm", "a"]), &["missing.wasm", "No such file"]);
    fails(&mut run(&["--temperature", "-1", "a"]), &["temperature"]);
    let output = run(&["--json", "--plugin", r#"min-tokens={"count":-1}"#, "a"]).output().unwrap();
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &printed["error"]["param"]), (Some(1), &json!("count")));
}

#[test]
fn logits_score_and_inspect_print_the_apis_responses() {
    let server = Server::start();
    let printed = |name, arguments: &[&str]| -> Value {
        serde_json::from_str(&succeeds(with_model(name, arguments).arg("--json"))).unwrap()
    };
    let logits = server.ask("logits", &json!({"prompt": FRANCE, "limit": 3})).ok();
    assert_eq!(printed("logits", &["--limit", "3", FRANCE]), logits);
    let score = server.ask("score", &json!({"prompt": FRANCE, "continuation": " Paris."})).ok();
    assert_eq!(printed("score", &["--prompt", FRANCE, " Paris."])["tokens"], score["tokens"]);
    let steps =
        server.ask("inspect", &json!({"prompt": FRANCE, "seed": 1, "top_k": 3, "limit": 5})).ok();
    assert_eq!(
        printed("inspect", &["--raw", "--seed", "1", "--top-k", "3", FRANCE])["steps"],
        steps["steps"]
    );
}

#[test]
fn tables_are_aligned_and_show_spaces() {
    let given = ["inspect", "--logits", "2,1,0", "--top-p", "0.8", "--seed", "1"];
    let table = succeeds(logitbox().args(given));
    let rows: Vec<_> = table.lines().skip(1).take(6).map(|row| row.replace('→', " ")).collect();
    let expected = [
        "stage  kept  entropy     id  token  logit  probability",
        "raw       3     0.83      0  #0      2.00       66.52%  █████████████▎",
        "                          1  #1      1.00       24.47%  ████▉",
        "                          2  #2      0.00        9.00%  █▊",
        "top_p     2     0.58      0  #0      2.00       73.11%  ██████████████▋",
        "                          1  #1      1.00       26.89%  █████▍",
    ];
    assert_eq!(rows, expected);
    assert!(
        succeeds(&mut with_model("logits", &[FRANCE])).lines().nth(1).unwrap().contains(" ␣Paris ")
    );
    fails(&mut with_model("score", &["--prompt", FRANCE, ""]), &["empty"]);
}

#[test]
fn colour_is_for_a_terminal_and_no_token_reaches_it_as_an_escape_code() {
    let hostile = "\u{1b}]0;owned\u{7}\u{9b}2J\r\n\u{7f}";
    let acts = |c: char| c.is_control() && c != '\n';
    for flags in [&[][..], &["--json"]] {
        let printed = succeeds(with_model("score", &["--prompt", "a", hostile]).args(flags));
        assert!(!printed.contains(acts), "{printed:?}");
    }
    let score = with_model("score", &["--prompt", "a", hostile]);
    let mut terminal =
        run_by("python3", &["-c", "import pty, sys; pty.spawn(sys.argv[1:])"], &score);
    let shown =
        succeeds(terminal.env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR"));
    assert!(shown.contains("\u{1b}[36m") && shown.contains(r"\u{1b}]0;owned"), "{shown:?}");
    let styles = ["\u{1b}[0m", "\u{1b}[1m", "\u{1b}[2m", "\u{1b}[36m", "\r\n"];
    assert!(!styles.iter().fold(shown, |text, style| text.replace(style, "")).contains(acts));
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
fn bash_completes_the_commands() {
    let script = succeeds(logitbox().args(["completions", "bash"]));
    let complete = "COMP_WORDS=(logitbox serve --ch); COMP_CWORD=2; _logitbox logitbox --ch serve; echo $COMPREPLY";
    assert_eq!(
        succeeds(Command::new("bash").args(["-c", &format!("{script}\n{complete}")])),
        "--check\n"
    );
}
