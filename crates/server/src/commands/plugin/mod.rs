//! `logitbox plugin`: the commands for authors and operators.

mod bench;
mod build;
mod check;
mod language;
mod list;
mod new;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use logitbox_engine::{StageError, Tokenizer};
use logitbox_sandbox::{PreparedPlugin, Trial};
use serde_json::{Value, json};

use super::flags::{PluginFlag, load_plugins, parse_plugin};

#[derive(clap::Subcommand)]
pub enum Plugin {
    /// Show the bundled plugins, or those that a config file allows.
    List(list::List),
    /// Make a project with a working plugin and a test.
    New(new::New),
    /// Compile a project to build/NAME.wasm, and print that path.
    Build(build::Build),
    /// Look for what breaks the contract in a plugin's manifest, steps, drafts and rewinds.
    Check(check::Check),
    /// Measure a plugin's time per step, and its memory.
    Bench(bench::Bench),
}

impl Plugin {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(command) => command.run(),
            Self::New(command) => command.run(),
            Self::Build(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Bench(command) => command.run(),
        }
    }
}

/// The plugin that a command tries without a model.
#[derive(clap::Args)]
struct Subject {
    /// A file or a bundled plugin, and its params as JSON or as @FILE.
    #[arg(value_name = "FILE.wasm|NAME[=JSON]", value_parser = parse_plugin)]
    plugin: PluginFlag,
}

struct Loaded {
    plugin: logitbox_sandbox::Plugin,
    prepared: PreparedPlugin,
    params: Value,
}

impl Subject {
    fn load(self, vocabulary_size: u32) -> Result<Loaded> {
        let tokenizer =
            Arc::new(Tokenizer::made_up(vocabulary_size as usize).map_err(anyhow::Error::msg)?);
        let (mut catalog, mut entries) = load_plugins(vec![self.plugin])?;
        let entry = entries.remove(0);
        let plugin = catalog.plugins.remove(&entry.name).expect("it was just loaded");
        let hint = match entry.params {
            Some(_) => "",
            None => ". Give them after the plugin, as in 'FILE.wasm={\"size\": 3}'",
        };
        let params = entry.params.unwrap_or(json!({}));
        let prepared = plugin.prepare(&tokenizer).context("cannot prepare the plugin")?;
        if let Err(refusal @ StageError::Refused(_)) = Trial::start(&prepared, &params, &[0, 1]) {
            bail!("{refusal}{hint}");
        }
        Ok(Loaded { plugin, prepared, params })
    }
}

/// Several times the largest that a model has.
fn vocabulary_size() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(..=1 << 20)
}
