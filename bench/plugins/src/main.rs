//! Measures the bundled plugins beside their native peers. Run it from the repository's root.

mod generate;
mod grammars;
mod maskbench;
mod peer;
mod samplers;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use logitbox_chat::Chat;
use logitbox_engine::{Engine, ModelOptions};
use logitbox_models::Card;
use logitbox_sandbox::{Limits, PreparedPlugin, Sandbox};

#[derive(Parser)]
struct Cli {
    /// A GGUF file.
    model: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Feed MaskBench's instances through the sandboxed `json` plugin, and through native llguidance.
    Maskbench(maskbench::Options),
    /// Print, as JSON, the time of each sampler's step beside that of llama.cpp's.
    Samplers,
    /// Time the steps of recursive GBNF grammars, beside those of another build of `grammar`.
    Grammars { baseline: PathBuf },
}

fn main() -> Result<()> {
    let Cli { model, command } = Cli::parse();
    let mut options = ModelOptions::default();
    options.parallel = 1;
    let engine = Engine::load(&model, &options)?;
    match command {
        Command::Maskbench(options) => {
            let chat = Chat::new(
                engine.tokenizer(),
                Card::read(&model)?.chat_template(),
                logitbox_chat::compile_here,
            );
            maskbench::run(&options, &engine, &chat.map_err(anyhow::Error::msg)?)
        }
        Command::Samplers => samplers::run(&model, &engine),
        Command::Grammars { baseline } => grammars::run(&baseline, &engine),
    }
}

/// A bundled plugin, under the default limits.
fn prepare(name: &str, engine: &Engine) -> Result<PreparedPlugin> {
    prepare_file(format!("plugins/{name}/plugin.wasm").as_ref(), engine)
}

fn prepare_file(path: &Path, engine: &Engine) -> Result<PreparedPlugin> {
    let wasm = std::fs::read(path)?;
    let plugin = Sandbox::new("target/tmp/bench".into())?.load(&wasm, None, Limits::default())?;
    Ok(plugin.prepare(engine.tokenizer())?)
}

fn micros(times: &mut [Duration], percentile: usize) -> f64 {
    times.sort_unstable();
    let time = times.get(times.len().saturating_sub(1) * percentile / 100);
    time.map_or(f64::NAN, |time| time.as_secs_f64() * 1e6)
}
