//! The examples and links of the README and `docs`. `authoring.rs` follows the tutorial.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    let found: Vec<_> = fenced
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .map(str::to_owned)
        .collect();
    assert!(!found.is_empty(), "{page} has no {language}");
    found
}

/// In a shell where `logitbox` is the built binary, and its commands take the tests' model.
fn shell(script: &str) -> Command {
    shell_with(model_file(), script)
}

fn shell_with(model: &Path, script: &str) -> Command {
    let binary = env!("CARGO_BIN_EXE_logitbox");
    let define = format!(
        "logitbox() {{ case \"$*\" in key*|plugin\\ add*|*--logits*) '{binary}' \"$@\";; *) '{binary}' \"$@\" --threads 1 --model '{}';; esac; }}",
        model.display()
    );
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("{define}\n{script}")]).env("LOGITBOX_HOME", home());
    command
}

#[test]
fn the_example_config_serves_the_curl_examples() {
    model_file();
    let config = repository().join("config.example.toml");
    let server = Server::spawn(logitbox().args(["serve", "--config"]).arg(config));
    let ask = |page| -> (Value, Value) {
        let example = blocks(page, "sh").into_iter().find(|block| block.starts_with("curl "));
        let command = example.unwrap().replace("127.0.0.1:8470", &server.address);
        let printed =
            succeeds(Command::new("sh").args(["-c", &command]).env("NO_PROXY", "127.0.0.1"));
        (command.split('\'').nth(1).unwrap().parse().unwrap(), printed.parse().unwrap())
    };
    let (request, response) = ask("README.md");
    let value = serde_json::from_str(response["text"].as_str().unwrap()).unwrap();
    assert!(jsonschema::is_valid(&request["plugins"][1]["params"]["schema"], &value), "{value}");
    assert!(response["usage"]["most_branches"].as_u64() >= Some(3), "{response}");

    let (shown, response): (Value, _) =
        (blocks("docs/api.md", "json")[0].parse().unwrap(), ask("docs/api.md").1);
    for field in ["text", "tokens", "finish_reason", "usage"] {
        assert_eq!(shown[field], response[field]);
    }
}

#[test]
fn the_readmes_commands_run() {
    let scripts = blocks("README.md", "sh").concat();
    let commands = scripts
        .lines()
        .filter_map(|line| line.strip_prefix("scripts/run "))
        .filter(|rest| !rest.starts_with(' '));
    let printed: Vec<_> =
        commands.map(|rest| succeeds(&mut shell(&format!("logitbox {rest}")))).collect();
    let [banned, scored, inspected] = &printed[..] else { panic!("{printed:?}") };
    assert!(!banned.contains("Paris") && scored.contains("␣Lyon") && inspected.contains("top_p"));
}

#[test]
fn the_decoding_examples_run_and_their_preset_loads() {
    let printed = succeeds(&mut shell(&blocks("docs/decoding.md", "sh")[0]));
    assert!(printed.contains("Paris") && printed.contains("\nce"), "{printed}");
    let folder = tempfile::tempdir().unwrap();
    let preset = blocks("docs/decoding.md", "toml")[0].replace(MODEL, "test");
    let vector = folder.path().join("cheerful.json");
    std::fs::write(&vector, json!(vec![1; 576]).to_string()).unwrap();
    let server = Server::configured(&preset.replace("cheerful.json", vector.to_str().unwrap()));
    server.generate(&json!({"model": "cheerful", "prompt": "a", "max_tokens": 1}));
}

#[test]
fn the_authors_examples_inspect_check_evaluate_and_add() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(built_plugin("scripted"), folder.path().join("mine.wasm")).unwrap();
    for (page, command, words) in [
        ("docs/inside.md", "--rewinds", "ban-phrases took that back"),
        ("docs/plugins.md", "--prompt", "ok      a rewind leaves no trace"),
        ("docs/plugins.md", "plugin eval", "outputs changed"),
        ("docs/operating.md", "plugin add", "asks for  no powers"),
    ] {
        let block = blocks(page, "sh").into_iter().find(|block| block.contains(command)).unwrap();
        let printed = succeeds(shell(&block).current_dir(&folder));
        assert!(printed.contains(words) && !printed.contains("idle"), "{block}: {printed}");
    }
}

#[test]
fn the_transcripts_show_what_the_commands_print() {
    let is_bar = |word: &str| word.chars().all(|letter| ('█'..='▏').contains(&letter));
    let words = |text: &str| {
        Vec::from_iter(text.split_whitespace().filter(|word| !is_bar(word)).map(str::to_owned))
    };
    for block in blocks("docs/inside.md", "console") {
        let (command, shown) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
        let (shown, printed) =
            (words(shown), words(&succeeds(&mut shell_with(precise_model_file(), command))));
        assert_eq!(shown.len(), printed.len(), "{command}");
        for (shown, printed) in shown.iter().zip(&printed) {
            match [shown, printed].map(|word| word.trim_end_matches('%').parse::<f64>()) {
                // Another kind of processor rounds otherwise.
                [Ok(shown), Ok(printed)] => {
                    assert_near(&[printed], &[shown], 0.03 + shown.abs() / 50.0)
                }
                _ => assert_eq!(shown, printed),
            }
        }
    }
}

#[test]
fn the_openai_examples_ban_a_phrase_and_call_a_tool() {
    let server = Server::configured("context = 256");
    let run = |page| {
        let code = blocks(page, "python")[0].replace("127.0.0.1:8470", &server.address);
        succeeds(Command::new(repository().join("target/python/bin/python")).args(["-c", &code]))
    };
    let printed = run("docs/dialects.md");
    assert!(printed.len() > 5 && !printed.contains("Paris"), "{printed}");
    for printed in ["README.md", "docs/tools.md"].map(run) {
        assert!(printed.contains(r#"{"city": "Paris"}"#), "{printed}");
    }
}

#[test]
fn the_readmes_preset_reaches_a_client_that_only_names_a_model() {
    let (folder, example) = (tempfile::tempdir().unwrap(), &blocks("README.md", "toml")[0]);
    let file = folder.path().join("config.toml");
    model_file();
    std::fs::write(&file, example.replace("-360M-", "-135M-")).unwrap();
    let mut serve = logitbox();
    serve.args(["serve", "--model", MODEL, "--allow-plugin"]).arg(built_plugin("scripted"));
    let server = Server::spawn(serve.arg("--config").arg(file));
    let request = json!({"model": "plain-words", "prompt": "a", "max_tokens": 2, "temperature": 0,
        "plugins": [scripted(&[" to", " delve| dig"])]});
    assert_eq!(server.ask("completions", &request).ok()["choices"][0]["text"], " to dig");
}

#[test]
fn the_operators_examples_make_a_config_that_passes_its_check() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("config.toml");
    std::fs::write(&file, blocks("docs/operating.md", "toml").concat()).unwrap();
    let keys =
        blocks("docs/operating.md", "sh").into_iter().find(|block| block.contains("key new"));
    succeeds(
        shell(&(keys.unwrap() + "logitbox serve --config config.toml --check"))
            .current_dir(&folder),
    );
    assert!(std::fs::read_to_string(file).unwrap().contains("max_requests = 4"));
}

#[test]
fn every_link_leads_somewhere() {
    let anchors = |page: &Path| {
        let text = std::fs::read_to_string(page).unwrap().to_lowercase();
        let headings = text
            .lines()
            .filter(|line| line.starts_with('#'))
            .filter_map(|line| line.split_once(' '));
        let plain = |(_, heading): (_, &str)| {
            heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "")
        };
        Vec::from_iter(headings.map(plain).map(|heading| heading.replace(' ', "-")))
    };
    let docs =
        std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in docs
        .filter(|path| path.extension().unwrap() == "md")
        .chain([repository().join("README.md")])
    {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let is_there =
                target.exists() && (anchor.is_empty() || anchors(&target).contains(&anchor.into()));
            assert!(is_there, "{}: {link}", page.display());
        }
    }
}
