//! Real clients, from `tests/python`, `tests/agents` and `tests/node`, and a real browser, from `tests/page`.

use std::process::Command;

use crate::support::*;

/// Gives the tests an open server, and a small one with keys, a policy and a model that is missing.
/// `config` continues the table of the open server's model.
fn run(config: &str, tests: &mut Command) {
    let open = Server::configured(config);
    let keys = key("secret", "plugins = ['min-tokens']") + &key("outer", "inside = false");
    let policy = "[[policy]]\nplugin = 'ban-phrases'\nparams = {phrases = ['Lisbon']}";
    let guarded = Server::configured(&format!(
        "parallel = 1\nqueue = 0\n[[models]]\nname = 'missing'\nsource = './missing.gguf'\n\
         [plugins]\nallow = ['json', 'min-tokens']{keys}{policy}"
    ));
    tests.current_dir(repository()).env("LOGITBOX_URL", format!("http://{}", open.address));
    tests.env("GUARDED_URL", format!("http://{}", guarded.address));
    let output = tests.output().expect("scripts/test installs the clients");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

/// The tests' usual model with a template that reasons, and a preset under which it also answers.
fn reasoning_model() -> String {
    format!(
        "[[models]]\nname = 'reasons'\nsource = '{}'\ncontext = 128\nchat_template = '{}'\n\
         [[presets]]\nname = 'thinker'\nmodel = 'reasons'\ntemperature = 0\n\
         plugins = [{{name = 'min-tokens', params = {{count = 16}}}}]\n",
        model_file().display(),
        repository().join("tests/agents/thinker.jinja").display()
    )
}

fn pytest(folder: &str) -> Command {
    let mut python = Command::new(repository().join("target/python/bin/python"));
    // The packages are installed without bytecode, and the checkout should stay free of it.
    python.env("PYTHONPYCACHEPREFIX", repository().join("target/pycache"));
    python.args(["-m", "pytest", "-p", "no:cacheprovider", folder]).current_dir(repository());
    python
}

#[test]
fn the_python_clients_and_the_examples_work() {
    let encoders = [MINILM, "cross-encoder/ms-marco-MiniLM-L6-v2"].map(|name| {
        format!("[[models]]\nname = '{name}'\nsource = '{}'\n", pulled(name).display())
    });
    let varied = Server::configured(&format!(
        "context = 512\n{}{}[[presets]]\nname = 'cold'\nmodel = 'test'\ntemperature = 0\n\
         [server]\nmax_loaded = 4",
        reasoning_model(),
        encoders.concat()
    ));
    let url = format!("http://{}", varied.address);
    run("context = 256", pytest("tests/python").env("VARIED_URL", url));
}

#[test]
fn the_agents_clients_call_tools() {
    // The smallest model that calls a tool of its own accord.
    let server = Server::with_model(
        &pulled("HuggingFaceTB/SmolLM2-360M-Instruct"),
        &format!(
            "context = 1024\n{}[[presets]]\nname = 'agent'\nmodel = 'test'\ntemperature = 0\n\
             max_tokens = 60\n[server]\nmax_loaded = 2",
            reasoning_model()
        ),
    );
    let output = pytest("tests/agents")
        .env("LOGITBOX_URL", format!("http://{}", server.address))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[test]
fn the_node_client_works() {
    run("context = 256", Command::new("node").args(["--test", "tests/node/"]));
}

#[test]
fn the_page_works_in_chromium() {
    let mut node = Command::new("node");
    run(
        &format!(
            "context = 2048\n[[presets]]\nname = 'plain'\nmodel = 'test'\ntemperature = 0\n\
             plugins = [{{name = 'ban-phrases', params = {{phrases = ['Paris']}}}}]\n{}",
            reasoning_model()
        ),
        node.args(["--test", "tests/page/all.mjs"]).env("PYTHON", "python3"),
    );
}

#[test]
fn a_short_soak_finds_nothing() {
    model_file();
    let mut soak = Command::new("python3");
    soak.args(["-B", "-m", "stress.soak", "--seconds", "40", "--periods", "2"])
        .current_dir(repository());
    succeeds(
        soak.env("LOGITBOX_HOME", home()).env("LOGITBOX_BINARY", env!("CARGO_BIN_EXE_logitbox")),
    );
}
