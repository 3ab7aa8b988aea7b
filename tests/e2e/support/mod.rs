pub mod bytewise;
pub mod checkpoint;
mod config;
pub mod hub;
pub mod machine;
pub mod peer;
pub mod sandbox;
pub mod server;
pub mod tiny_model;
pub mod vectors;
pub mod wat_plugin;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

pub use config::{ConfigFile, key};
use logitbox_chat::{Body, Chat, Conversation, Message, PromptSource, Role};
use logitbox_engine::{Engine, ModelOptions, Token};
pub use serde_json::{Value, json};
pub use server::Server;

pub const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
pub const MINILM: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const END: Token = 2;
pub const FRANCE: &str = "The capital of France is";

/// The data folder that tests share.
pub fn home() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("home")
}

pub fn logitbox() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_logitbox"));
    command.env("LOGITBOX_HOME", home()).env_remove("RUST_LOG");
    command
}

/// `command`, with its environment, as the last arguments of `program`.
pub fn run_by(program: &str, arguments: &[&str], command: &Command) -> Command {
    let mut outer = Command::new(program);
    outer.args(arguments).arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer
}

/// The real model's GGUF file, fetched from the hub and imported on first use.
pub fn model_file() -> &'static Path {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| pulled(MODEL));
    &FILE
}

/// The same in F16, whose numbers barely depend on how the processor rounds.
pub fn precise_model_file() -> &'static Path {
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| pulled(format!("{MODEL}:F16")));
    &FILE
}

/// The GGUF file of a model, from the tests' store.
pub fn pulled(model: impl AsRef<std::ffi::OsStr>) -> PathBuf {
    succeeds(logitbox().arg("pull").arg(model)).trim().into()
}

/// The real model in this process, for its tokenizer.
pub fn engine() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| load(model_file()));
    &ENGINE
}

pub fn load(path: &Path) -> Engine {
    let mut options = ModelOptions::default();
    (options.parallel, options.threads) = (1, 1.try_into().ok());
    Engine::load(path, &options).unwrap()
}

/// How the model in this file turns a source into a prompt's tokens.
pub fn prompter(path: &Path) -> impl Fn(PromptSource) -> Vec<Token> + use<> {
    let card = logitbox_models::Card::read(path).unwrap();
    let chat = Chat::new(load(path).tokenizer(), card.chat_template(), logitbox_chat::compile_here)
        .unwrap();
    move |source| chat.prompt(&source, usize::MAX).unwrap().tokens
}

/// A chat of one message.
pub fn question(content: &str, thinking: Option<bool>) -> PromptSource {
    let messages = vec![Message::new(Role::User, content)];
    Body::Conversation(Conversation { thinking, ..Conversation::new(messages) }).into()
}

/// The one token that is spelled so.
pub fn token(spelling: impl AsRef<[u8]>) -> Token {
    let vocabulary = engine().tokenizer().vocabulary();
    let found = vocabulary.tokens().find(|&t| vocabulary.bytes(t) == spelling.as_ref());
    found.unwrap_or_else(|| panic!("no token is {:?}", String::from_utf8_lossy(spelling.as_ref())))
}

/// A bundled plugin's file, or one of the tests' own that `scripts/build-plugins` built.
pub fn built_plugin(name: &str) -> PathBuf {
    let bundled = repository().join("plugins").join(name).join("plugin.wasm");
    if bundled.exists() {
        return bundled;
    }
    let folder = repository().join("target/guests/wasm32-unknown-unknown/release");
    let path = folder.join(name.replace('-', "_")).with_extension("wasm");
    assert!(path.exists(), "{} is missing: run scripts/build-plugins --check", path.display());
    path
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn plugin(name: &str, params: Value) -> Value {
    json!({"name": name, "params": params})
}

/// Makes the model yield these tokens, then an end token. `a|b` allows `b` once `a` is banned.
pub fn scripted(steps: &[&str]) -> Value {
    let steps = steps.iter().map(|step| step.split('|').map(token).collect::<Vec<_>>());
    plugin("scripted", json!({"steps": steps.collect::<Vec<_>>()}))
}

/// Makes a generation last until its client leaves, or for minutes.
pub fn endless() -> Value {
    let slow = plugin("rogue", json!({"fault": "compute", "rounds": 20_000_000}));
    json!({"prompt": "a", "max_tokens": 4000, "plugins": [slow], "logit_bias": {"500": 100}})
}

/// `base` with the members of `extra` added.
pub fn with(mut base: Value, extra: Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    base
}

/// One member of each object in `list`.
pub fn column(list: &Value, name: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

pub fn numbers(list: &Value, name: &str) -> Vec<f64> {
    column(list, name).iter().map(|value| value.as_f64().unwrap()).collect()
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(near && found.len() == expected.len(), "{found:?} is not {expected:?} ± {tolerance}");
}

/// Returns the command's stdout.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// The command must end with an error, not a crash, and say each of `reasons`.
#[track_caller]
pub fn fails(command: &mut Command, reasons: &[&str]) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{}: {stderr}", output.status);
    for reason in reasons {
        assert!(stderr.contains(reason), "expected {reason:?} in: {stderr}");
    }
}

/// Repeats `attempt` until it gives something. The bound only ends a test that would hang.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(found) = attempt() {
            return found;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("it never happened");
}
