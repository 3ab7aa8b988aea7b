//! `logitbox plugin`: the commands for authors and operators.

mod add;
mod bench;
mod build;
mod check;
mod eval;
mod language;
mod list;
mod new;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use logitbox_engine::{Shape, StageError, Tokenizer};
use logitbox_sandbox::{Power, PreparedPlugin, Trial};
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
    /// Compare a model's outputs with and without a plugin, on the same seeds.
    Eval(eval::Eval),
    /// Store a plugin beside a config file, and enter it there with its hash.
    Add(add::Add),
}

impl Plugin {
    pub fn run(self) -> Result<()> {
        match self {
            Self::List(command) => command.run(),
            Self::New(command) => command.run(),
            Self::Build(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Eval(command) => super::report(command.flags.model.json, command.run()),
            Self::Add(command) => command.run(),
        }
    }
}

/// The plugin that a command tries.
#[derive(clap::Args)]
struct Subject {
    /// A file or a bundled plugin, and its params as JSON or as @FILE.
    #[arg(value_name = "FILE.wasm|NAME[=JSON]", value_parser = parse_plugin)]
    plugin: PluginFlag,
}

struct Loaded {
    plugin: logitbox_sandbox::Plugin,
    params: Option<Value>,
}

impl Subject {
    fn load(self) -> Result<Loaded> {
        let (mut catalog, mut entries) = load_plugins(vec![self.plugin])?;
        let entry = entries.remove(0);
        let plugin = catalog.plugins.remove(&entry.name).expect("it was just loaded");
        Ok(Loaded { plugin, params: entry.params })
    }
}

impl Loaded {
    /// Returns the params too, once the plugin has taken them.
    fn prepare(&self, tokenizer: &Arc<Tokenizer>, shape: Shape) -> Result<(PreparedPlugin, Value)> {
        let hint = match self.params {
            Some(_) => "",
            None => ". Give them after the plugin, as in 'FILE.wasm={\"size\": 3}'",
        };
        let params = self.params.clone().unwrap_or(json!({}));
        let prepared = self.plugin.prepare(tokenizer).context("cannot prepare the plugin")?;
        match Trial::start_on(shape, &prepared, &params, &[0, 1]) {
            Err(refusal @ StageError::Refused(_)) => bail!("{refusal}{hint}"),
            _ => Ok((prepared, params)),
        }
    }

    fn prepare_without_model(&self, vocabulary_size: u32) -> Result<(PreparedPlugin, Value)> {
        let tokenizer = Tokenizer::made_up(vocabulary_size as usize).map_err(anyhow::Error::msg)?;
        self.prepare(&Arc::new(tokenizer), Shape::MADE_UP)
    }
}

fn listed<'a>(powers: impl IntoIterator<Item = &'a Power>) -> String {
    Vec::from_iter(powers.into_iter().map(|power| power.name())).join(", ")
}

/// Several times the largest that a model has.
fn vocabulary_size() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(..=1 << 20)
}
