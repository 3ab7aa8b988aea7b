//! A plugin author's path, from a copy of the binary in a folder outside the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

struct Project {
    outside: tempfile::TempDir,
    source: PathBuf,
}

impl Project {
    fn new(language: &str, source: &str) -> Self {
        let outside = tempfile::Builder::new().prefix("été ").tempdir().unwrap();
        // By another process, so that no child of this one can hold the file open for writing.
        succeeds(Command::new("cp").arg(env!("CARGO_BIN_EXE_logitbox")).arg(outside.path()));
        let project = Self { source: outside.path().join("mine").join(source), outside };
        succeeds(
            project
                .shell(&format!("logitbox plugin new mine --lang {language}"))
                .current_dir(project.outside.path()),
        );
        project
    }

    fn shell(&self, line: &str) -> Command {
        let tools = std::env::var("AUTHOR_PATH").expect("scripts/test sets AUTHOR_PATH");
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).current_dir(self.outside.path().join("mine"));
        shell.envs(logitbox().get_envs().filter_map(|(name, value)| Some((name, value?))));
        shell
            .env("PATH", format!("{}:{tools}", self.outside.path().display()))
            .env_remove("RUST_LOG");
        // Projects share what cargo compiled, and nothing else of the checkout's.
        shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
        for name in ["CARGO", "RUSTC", "RUSTC_WORKSPACE_WRAPPER"] {
            shell.env_remove(name);
        }
        shell.env("MODEL", model_file());
        shell
    }

    /// Runs the project's own instructions, and sees the template's plugin act on the model.
    fn follow_the_readme(&self) {
        let readme = std::fs::read_to_string(self.outside.path().join("mine/README.md")).unwrap();
        let commands = readme.split("```").nth(1).unwrap().trim_start_matches("sh");
        let quick = "logitbox run --model \"$MODEL\" --threads 1 --max-tokens 3 --seed 1";
        let printed = succeeds(&mut self.shell(&commands.replace("logitbox run", quick)));
        assert!(
            printed.contains("ok      a rewind leaves no trace") && !printed.contains("advice"),
            "{printed}"
        );

        let inspected = self
            .inspect(r#"{"penalty": 3}"#, &format!("--forced {} --max-tokens 2", token(" the")));
        let [raw, mine] = [0, 1].map(|stage| {
            let candidates =
                inspected["steps"][1]["stages"][stage]["candidates"].as_array().unwrap();
            candidates.iter().find(|c| c["token"] == " the").unwrap()["logit"].as_f64().unwrap()
        });
        assert_near(&[raw - mine], &[3.0], 1e-5);
        fails(
            &mut self.shell(r#"logitbox plugin check 'build/mine.wasm={"penalty": -1}'"#),
            &["penalty", "minimum"],
        );
    }

    fn inspect(&self, params: &str, flags: &str) -> Value {
        let line = format!(
            "logitbox inspect --model \"$MODEL\" --threads 1 --json --raw --limit 2000 --plugin 'build/mine.wasm={params}' {flags} '{FRANCE}'"
        );
        serde_json::from_str(&succeeds(&mut self.shell(&line))).unwrap()
    }

    fn rebuild_with(&self, source: &str, flags: &str) {
        std::fs::write(&self.source, source).unwrap();
        assert_eq!(
            succeeds(&mut self.shell(&format!("logitbox plugin build {flags}"))),
            "build/mine.wasm\n"
        );
    }

    /// Builds the tutorial's sampler, which is its first block in this language.
    fn follow_the_tutorial(&self, fence: &str) {
        let tutorial = include_str!("../../docs/tutorial.md");
        let code =
            tutorial.split(&format!("```{fence}\n")).nth(1).unwrap().split("```").next().unwrap();
        // As an editor on Windows might save it.
        self.rebuild_with(&format!("\u{feff}{}", code.replace('\n', "\r\n")), "");
        succeeds(&mut self.shell("logitbox plugin check build/mine.wasm"));
        let stages = self.inspect(r#"{"a": 0.001}"#, "")["steps"][0]["stages"].take();
        let raw = numbers(&stages[0]["candidates"], "probability");
        let kept = raw.iter().filter(|&&p| p >= 0.001 * raw[0] * raw[0]).count();
        assert!((2..2000).contains(&kept) && stages[1]["kept"] == kept, "{kept}: {stages}");
    }

    /// Its replies can depend on the processor, so the votes are compared with the server's own samples.
    fn follow_the_search_tutorial(&self) {
        let page = include_str!("../../docs/search-tutorial.md").replace("vote.wasm", "mine.wasm");
        let blocks = |fence: &str| {
            let fenced = page.split("```").skip(1).step_by(2);
            Vec::from_iter(fenced.filter_map(|block| block.strip_prefix(&format!("{fence}\n"))))
        };
        self.rebuild_with(&blocks("rust").join("\n"), "");
        assert_says(&succeeds(&mut self.shell("cargo test")), &["two_votes_beat_one ... ok"]);

        for block in blocks("console") {
            let block = block.replace("\\\n", "");
            let (command, shown) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
            let command = command.replace("logitbox run", "logitbox run --threads 1");
            let printed = succeeds(&mut self.shell(&format!("{command} 2>&1")));
            assert_eq!(printed.contains("answers"), shown.contains("answers"), "{printed}");
            if command.contains("plugin check") {
                assert_eq!(printed, shown.replace("vote", "mine"));
            }
        }

        let add = blocks("sh").into_iter().find(|block| block.contains("plugin add")).unwrap();
        assert_says(&succeeds(&mut self.shell(add)), &["granted   search"]);
        let file = self.outside.path().join("mine/build/mine.wasm");
        let config = blocks("toml")[0].replace("build/mine.wasm", file.to_str().unwrap());
        let server = Server::configured(&format!("context = 128\n{config}"));
        let curl = blocks("sh").pop().unwrap();
        let request: Value = serde_json::from_str(curl.split('\'').nth(1).unwrap()).unwrap();
        let voted = server.generate(&request);
        let samples = server.generate(&with(request, json!({"plugins": [], "n": 7})));
        let answers = voted["events"][0]["data"]["answers"].as_array().unwrap();
        let voters = || samples["results"].as_array().unwrap().iter().zip(answers);
        for (sample, answer) in voters() {
            let text = sample["text"].as_str().unwrap().replace(',', "");
            let has_answer =
                sample["finish_reason"] == "end" && text.contains(|c: char| c.is_ascii_digit());
            assert_eq!(answer.as_str().is_some_and(|own| text.contains(own)), has_answer, "{text}");
        }
        let votes = |own: &Value| answers.iter().filter(|&it| it.is_string() && it == own).count();
        let (winner, _) = voters().max_by_key(|(_, answer)| votes(answer)).unwrap();
        assert_eq!((answers.len(), &voted["tokens"]), (7, &winner["tokens"]));
    }

    fn report(&self, params: &str) -> String {
        self.report_with(params, "")
    }

    fn report_with(&self, params: &str, flags: &str) -> String {
        let output = self
            .shell(&format!("logitbox plugin check 'build/mine.wasm={params}' {flags} 2>&1"))
            .output()
            .unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        assert_eq!(output.status.success(), !report.contains("error:"), "{report}");
        report
    }
}

#[track_caller]
fn assert_says(report: &str, words: &[&str]) {
    assert!(words.iter().all(|word| report.contains(word)), "expected {words:?} in:\n{report}");
}

#[test]
fn rust() {
    let project = Project::new("rust", "src/lib.rs");
    project.follow_the_readme();
    let figures = succeeds(&mut project.shell("logitbox plugin bench --json build/mine.wasm"));
    let figures: Value = serde_json::from_str(&figures).unwrap();
    // It holds the logits, at least.
    assert!(
        figures["step_us"].as_f64() > Some(0.0)
            && figures["memory_bytes"].as_u64() > Some(4 * 49152)
    );
    project.follow_the_tutorial("rust");
    project.follow_the_search_tutorial();

    let page = include_str!("../../docs/model-plugins.md");
    project.rebuild_with(page.split("```rust\n").nth(1).unwrap().split("```").next().unwrap(), "");
    assert_says(&project.report("{}"), &["powers: search", "ok      it does so beside"]);
    assert_eq!(project.inspect("{}", "--max-tokens 2")["usage"]["branch_tokens"], 4);

    project.rebuild_with(include_str!("../authors/faulty.rs"), "");
    let report = |fault: &str| project.report(&format!(r#"{{"fault": "{fault}"}}"#));
    assert_says(&report("none"), &["advice  its schema takes unknown params", "ok      a rewind"]);
    assert_says(
        &report("forgets-rewinds"),
        &["ok      a draft", "BROKEN  a rewind", "the logit of token 0"],
    );
    assert_says(&report("emits-a-trace"), &["BROKEN  a rewind", "emits something else"]);
    let drafted = report("drafts-with-effect");
    assert!(drafted.contains("BROKEN  a draft") && !drafted.contains("a rewind"), "{drafted}");
    assert_says(&report("drafts-nonsense"), &["BROKEN  a draft", "999999"]);
    assert_says(&report("rewinds-unheld"), &["BROKEN  every call", "at token 3", "holding 0"]);
    assert_says(&report("bans-all"), &["banned every token"]);
    assert_says(&report("panics"), &["panicked at src/lib.rs:", "out of ideas", "plugin::give_up"]);
    assert_says(
        &report("fails"),
        &["in `step`, the table is damaged: invalid digit found in string"],
    );

    project.rebuild_with(include_str!("../authors/calculator.rs"), "");
    assert_says(
        &project.report(r#"{"stale": true}"#),
        &["ok      a rewind", "idle    it never acted"],
    );
    let on_the_model = |stale: bool, prompt: &str| {
        let flags =
            format!("--model \"$MODEL\" --threads 1 --raw --max-tokens 10 --prompt '{prompt}'");
        project.report_with(&json!({"stale": stale}).to_string(), &flags)
    };
    let sums = "Sums: 1 + 1 = 2, 2 + 2 = 4, 3 + 3 = 6,";
    assert_says(
        &on_the_model(true, sums),
        &["ok      a draft", "BROKEN  a rewind", "had just been taken back"],
    );
    let mended = on_the_model(false, sums);
    assert!(mended.contains("ok      a rewind") && !mended.contains("idle"), "{mended}");
    assert_says(&on_the_model(true, FRANCE), &["ok      a rewind", "idle    it never acted"]);
}

#[test]
fn assemblyscript() {
    let project = Project::new("assemblyscript", "assembly/index.ts");
    project.follow_the_readme();
    project.follow_the_tutorial("ts");
    // The template's test still sends its own params.
    fails(&mut project.shell("npm test >&2"), &["no param named penalty"]);

    project.rebuild_with(include_str!("../authors/assembly/everything.ts"), "--debug");
    let params =
        json!({"text": "é \"q\" \\ \n 🎉", "flag": true, "rows": [[1, 2.0], []], "ratio": -2.5e-1});
    let response = project.inspect(&params.to_string(), "--max-tokens 9 --temperature 0");
    let logits = &response["steps"][0]["stages"][0];
    let events = column(&response["events"], "data");
    assert_eq!(
        events[..4],
        [
            params["text"].clone(),
            json!([[1, 2], []]),
            json!({"ratio": -0.25, "flag": 1.0}),
            json!([b"<|im_end|>"])
        ]
    );
    let figures: Vec<f64> = serde_json::from_value(events[4].clone()).unwrap();
    let best = &logits["candidates"][0];
    let expected = [&best["id"], &best["probability"], &logits["entropy"]]
        .map(|number| number.as_f64().unwrap());
    assert_near(&figures, &expected, 1e-4);
    assert_eq!(
        (&response["text"], &response["finish_reason"]),
        (&json!(" yes yes yes"), &json!("plugin"))
    );
    assert_eq!(events.last().unwrap(), &json!([1, 3]));

    assert_says(&project.report(r#"{"text": "refuse"}"#), &["refused its params: as asked"]);
    assert_says(
        &project.report(r#"{"text": "throw"}"#),
        &["panicked at assembly/index.ts:", "out of ideas", "giveUp"],
    );
    fails(
        &mut project.shell("logitbox plugin check build/mine.wasm"),
        &["\"text\" is a required", "Give them after"],
    );
    assert!(!project.report(r#"{"text": 1}"#).contains("Give them after"));

    project.rebuild_with(include_str!("../authors/assembly/names.ts"), "--debug");
    let report = project.report(r#"{"search": true}"#);
    assert!(report.contains("ok      a rewind") && !report.contains("powers"), "{report}");

    let build_and_test = |source: &str, tests: &str| {
        project.rebuild_with(source, "--debug");
        std::fs::write(project.outside.path().join("mine/plugin.test.mjs"), tests).unwrap();
        succeeds(&mut project.shell("node --test plugin.test.mjs >&2"));
    };
    let ask = |command: &str| -> Value {
        let line = format!(
            "logitbox {command} --model \"$MODEL\" --threads 1 --json --raw --seed 1 '{FRANCE}'"
        );
        serde_json::from_str(&succeeds(&mut project.shell(&line))).unwrap()
    };
    let mine = |params: Value| format!("--plugin 'build/mine.wasm={params}'");
    let emitted = |response: &Value, index: usize| -> Vec<f64> {
        serde_json::from_value(response["events"][index]["data"].clone()).unwrap()
    };

    build_and_test(
        include_str!("../authors/assembly/model.ts"),
        include_str!("../authors/assembly/model.test.mjs"),
    );
    let greedy = "--temperature 0 --max-tokens 3";
    let plugin = mine(json!({"negative": "Rome is", "other": MODEL}));
    let guided = ask(&format!("inspect {greedy} {plugin}"));
    let guidance = r#"--plugin 'guidance={"negative_prompt": "Rome is", "scale": 3}'"#;
    let bundled = ask(&format!("inspect {greedy} {guidance}"));
    assert_eq!(emitted(&guided, 0), [30.0, 576.0, 29.0, 0.0]);
    for step in 0..3 {
        let [found, expected] = [&guided, &bundled].map(|own| &own["steps"][step]["stages"]);
        let logits = |stages: &Value| numbers(&stages[1]["candidates"], "logit");
        assert_near(&logits(found), &logits(expected), 1e-3);
        // The last layer, and a companion with the same weights and prompt, agree with the model.
        let best = expected[0]["candidates"][0]["id"].as_f64().unwrap();
        assert_eq!(emitted(&guided, 2 + 2 * step), [best, best]);
    }
    let steered = ask(&format!("run --max-tokens 1 {}", mine(json!({"vector": vec![8; 576]}))));
    let moved = Vec::from_iter(emitted(&guided, 1).iter().map(|number| number + 8.0));
    assert_near(&emitted(&steered, 1), &moved, 1e-3);
    let plugin =
        mine(json!({"ending": " island é New York", "phrase": "w York", "instead": " Rome"}));
    let mended = ask(&format!("run --max-tokens 4 {plugin}"));
    assert!(mended["text"].as_str().unwrap().starts_with("land é Rome"), "{mended}");

    build_and_test(
        include_str!("../authors/assembly/search.ts"),
        include_str!("../authors/assembly/search.test.mjs"),
    );
    assert_says(&project.report("{}"), &["these powers: search\n", "ok      it commits"]);
    let plain = ask(&format!("inspect {greedy}"));
    let walked = ask(&format!("run --max-tokens 3 {}", mine(json!({}))));
    assert_eq!(walked["tokens"], plain["tokens"]);
    assert_eq!(walked["events"][3]["data"], plain["tokens"]);
    let best = |step: usize| &plain["steps"][step]["stages"][0]["candidates"][0];
    let sum: f64 = (0..3).map(|step| best(step)["probability"].as_f64().unwrap().ln()).sum();
    assert_near(&emitted(&walked, 2), &[3.0, sum, sum, 1.0, 0.0], 1e-3);
    let drawn = ask(&format!("run --max-tokens 3 {}", mine(json!({"draws": true}))));
    assert_eq!(drawn["tokens"], ask("run --max-tokens 3")["tokens"]);
    // The model expects no JSON here, and one token leaves the value open.
    let plugin = mine(json!({"detours": false}));
    let open = ask(&format!("run --max-tokens 1 --plugin json {plugin}"));
    let (first, end) = (emitted(&open, 1), emitted(&open, 2));
    assert!(first[0] < -5.0 && first[1] == 0.0 && end[4] == 1.0, "{open}");
}

/// The kit's other calls, and an exception's report. `source` emits what it saw at the end.
fn every_call_works(project: &Project, source: &str, thrown: &[&str]) {
    project.rebuild_with(source, "");
    let response = project.inspect(r#"{"word": " yes"}"#, "--max-tokens 9");
    assert_eq!(
        (&response["text"], &response["finish_reason"]),
        (&json!(" yes yes yes"), &json!("plugin"))
    );
    assert_eq!(
        column(&response["events"], "data"),
        [json!({"rewound": 1, "reason": "plugin", "size": 49152})]
    );
    assert_says(
        &project.report(r#"{"word": ""}"#),
        &["refused its params: give a word: ", "Error: it is empty"],
    );
    assert_says(&project.report(r#"{"word": "throw"}"#), thrown);

    // Each beam has a fork of the interpreter, whose state must go with it.
    let beside_beams = r#"--plugin 'build/mine.wasm={"word": " yes"}' --plugin beam-search"#;
    let forked = run_greedily(project, beside_beams);
    assert_eq!(forked["text"], " yes yes yes");
    assert_eq!(column(&forked["events"], "data"), column(&response["events"], "data"));
    the_model_can_be_reached(project);
}

fn run_greedily(project: &Project, flags: &str) -> Value {
    let line = format!(
        "logitbox run --model \"$MODEL\" --threads 1 --json --raw --temperature 0 --max-tokens 5 {flags} '{FRANCE}'"
    );
    serde_json::from_str(&succeeds(&mut project.shell(&line))).unwrap()
}

/// With `other`, the plugin takes back " is", steers the last layer and has two companions.
fn the_model_can_be_reached(project: &Project) {
    // This puts the other model in the store.
    precise_model_file();
    let params = json!({"word": " yes", "other": format!("{MODEL}:F16")});
    let response = project.inspect(&params.to_string(), "--max-tokens 20");
    assert_eq!(response["text"], " é🎉 yes");
    // The last layer's logits are the model's own.
    let steered = &response["steps"][0]["stages"][0]["candidates"][0]["id"];
    assert_eq!(
        column(&response["events"], "data"),
        [
            // The layers and their width are those of the model's config.json.
            json!([0, 30, 576, 1]),
            json!([steered, token(" Paris"), token(" ")]),
            json!({"rewound": 2, "reason": "plugin", "size": 49152})
        ]
    );
}

fn a_greedy_search_equals_temperature_0(project: &Project, source: &str) {
    project.rebuild_with(source, "");
    let searched = run_greedily(project, "--plugin build/mine.wasm");
    assert_eq!(searched["tokens"], run_greedily(project, "")["tokens"]);
    assert_eq!(column(&searched["events"], "data"), [json!([5, "length", false])]);
}

#[test]
fn python() {
    let project = Project::new("python", "plugin.py");
    project.follow_the_readme();
    let thrown = [
        "panicked at give_up (plugin.py:",
        "ValueError: out of ideas: OSError: no muse",
        "in step (plugin.py:",
    ];
    every_call_works(&project, include_str!("../authors/everything.py"), &thrown);
    a_greedy_search_equals_temperature_0(&project, include_str!("../authors/greedy.py"));
}

#[test]
fn javascript() {
    let project = Project::new("javascript", "plugin.mjs");
    project.follow_the_readme();
    let thrown = ["panicked at giveUp", "Error: out of ideas: no muse", "in step"];
    every_call_works(&project, include_str!("../authors/everything.mjs"), &thrown);
    a_greedy_search_equals_temperature_0(&project, include_str!("../authors/greedy.mjs"));
}

#[test]
fn a_missing_tool_or_a_bad_name_is_explained() {
    for (language, tool, remedy) in [
        ("rust", "`cargo`", "rustup"),
        ("assemblyscript", "`node`", "nodejs.org"),
        ("javascript", "`node`", "nodejs.org"),
        ("python", "`componentize-py`", "pip install"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        succeeds(
            logitbox().args(["plugin", "new", "mine", "--lang", language]).current_dir(&folder),
        );
        fails(
            logitbox().args(["plugin", "build", "mine"]).current_dir(&folder).env("PATH", ""),
            &[tool, remedy],
        );
        fails(logitbox().args(["plugin", "new", "mine"]).current_dir(&folder), &["mine", "exists"]);
        fails(logitbox().args(["plugin", "new", "../Up"]).current_dir(&folder), &["a-z"]);
        fails(logitbox().args(["plugin", "build"]).current_dir(&folder), &["plugin new"]);
    }
}
