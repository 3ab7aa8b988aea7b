mod chat;
mod flags;
mod inspect;
mod key;
mod logits;
mod plugin;
mod reply_printer;
mod run;
mod score;
mod serve;
mod store;

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use clap::CommandFactory;

use crate::error::{ApiError, ErrorBody};
use crate::terminal::{self, LogFormat};

/// Far more than any window holds, so that an endless pipe is refused.
const MAX_INPUT_MB: u64 = 64;

/// What every command but `serve` logs.
const LOG_FILTER: &str = "warn,plugin=info,logitbox_models=info";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Generate text from one prompt.
    Run(run::Run),
    /// Talk with a model in the terminal.
    Chat(chat::Chat),
    /// Serve the HTTP API.
    Serve(serve::Serve),
    /// Fetch or import a model, and print the path of its GGUF file.
    Pull {
        /// A GGUF file, a safetensors folder, or a Hugging Face id (owner/name[@REVISION][:Q4_K_M]).
        model: String,
    },
    /// Show the models that were fetched or imported.
    #[command(alias = "ls")]
    List {
        /// Print JSON.
        #[arg(long)]
        json: bool,
    },
    /// Describe a model.
    Show {
        /// A stored model, or a GGUF file.
        model: String,
        /// Print JSON, with all of the file's metadata.
        #[arg(long)]
        json: bool,
    },
    /// Delete stored models.
    Rm {
        /// As `list` shows it.
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<String>,
    },
    /// Show the most probable next tokens after a text, before any sampling.
    Logits(logits::Logits),
    /// Show how probable each continuation of a text is, token by token.
    Score(score::Score),
    /// Show what each sampling stage does to the candidates.
    Inspect(inspect::Inspect),
    /// Work with plugins.
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// Work with API keys.
    #[command(subcommand)]
    Key(key::Key),
    /// Print the script that completes these commands in a shell.
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    TryModel(crate::vetting::Trial),
    #[command(hide = true)]
    RenderTemplate,
}

impl Command {
    pub fn run(self) -> Result<()> {
        match &self {
            Self::Serve(serve) => {
                terminal::start_logging("info", serve.log_plugins, serve.log_format)
            }
            // It warns of a failure itself, with the pair and the cause.
            Self::Plugin(plugin::Plugin::Eval(_)) => {
                let filter = format!("{LOG_FILTER},logitbox::service::generation=error");
                terminal::start_logging(&filter, true, LogFormat::Text)
            }
            _ => terminal::start_logging(LOG_FILTER, true, LogFormat::Text),
        }?;
        match self {
            Self::Run(command) => report(command.flags.model.json, command.run()),
            Self::Logits(command) => report(command.model.json, command.run()),
            Self::Score(command) => report(command.model.json, command.run()),
            Self::Inspect(command) => report(command.flags.model.json, command.run()),
            Self::Serve(command) => match (command.log_format, command.run()) {
                (LogFormat::Json, Err(error)) => {
                    tracing::error!(reason = format!("{error:#}"), "cannot serve");
                    std::process::exit(1)
                }
                // It can quote a plugin, whose next line could pass for one of the log.
                (_, Err(error)) => anyhow::bail!(format!("{error:#}").replace('\n', "\\n")),
                (_, Ok(())) => Ok(()),
            },
            Self::Chat(command) => command.run(),
            Self::Pull { model } => store::pull(&model),
            Self::List { json } => store::list(json),
            Self::Show { model, json } => store::show(&model, json),
            Self::Rm { models } => store::remove(&models),
            Self::Plugin(command) => command.run(),
            Self::TryModel(trial) => trial.run(),
            Self::RenderTemplate => crate::rendering::serve_renders(),
            Self::Key(command) => command.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "logitbox", &mut script);
                Ok(std::io::stdout().write_all(&script)?)
            }
        }
    }
}

/// A job starts its plugins on the runtime's blocking threads.
fn in_runtime<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(work)
}

fn read_text(source: impl Read) -> Result<String> {
    let mut limited = source.take((MAX_INPUT_MB << 20) + 1);
    let text = std::io::read_to_string(&mut limited);
    ensure!(limited.limit() > 0, "it is over the limit of {MAX_INPUT_MB} MB");
    Ok(text?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// With `--json`, a program that reads stdout gets a refusal as the API would send it.
fn report(json: bool, result: Result<()>) -> Result<()> {
    if let Some(error) = result.as_ref().err().and_then(|error| error.downcast_ref::<ApiError>())
        && json
    {
        terminal::print_json(&ErrorBody { error: error.clone() })?;
    }
    result
}
