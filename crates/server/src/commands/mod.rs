mod plugin;
mod run;
mod serve;

use std::io::Write;

use anyhow::Result;
use logitbox_engine::{Engine, ModelOptions};

use crate::{config, home, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Generate text from one prompt.
    Run(run::Run),
    /// Serve the HTTP API.
    Serve(serve::Serve),
    /// Fetch or import a model, and print the path of its GGUF file.
    Pull {
        /// A GGUF file, a safetensors folder, or a Hugging Face id (owner/name[:Q4_K_M]).
        model: String,
    },
    /// Work with plugins.
    #[command(subcommand)]
    Plugin(plugin::Plugin),
}

impl Command {
    pub fn run(self) -> Result<()> {
        terminal::start_logging(match self {
            Self::Serve(_) => "info",
            _ => "warn,plugin=info,logitbox_models=info",
        })?;
        match self {
            Self::Run(command) => command.run(),
            Self::Serve(command) => command.run(),
            Self::Pull { model } => pull(&model),
            Self::Plugin(command) => command.run(),
        }
    }
}

fn pull(model: &str) -> Result<()> {
    let path = home::model_file(&config::Model::from_source(model).source()?)?;
    // Success should mean that the model will run, and loading it is the only proof.
    let mut options = ModelOptions::default();
    (options.context, options.parallel, options.exact) = (1.try_into().ok(), 1, false);
    Engine::load(&path, &options)?;
    Ok(writeln!(std::io::stdout(), "{}", path.display())?)
}
