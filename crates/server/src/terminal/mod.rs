//! What goes to a person: logs, progress, tables, and text that must not act on their terminal.

mod escape;
mod progress;
mod table;

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

pub use escape::{print_json, printable, visible};
pub use progress::{Counter, ProgressBars};
pub use table::{Table, bar, percent};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    /// One object to a line.
    Json,
}

/// Logs to stderr. `RUST_LOG` replaces `default`, but only `shows_plugins` lets their lines in.
pub fn start_logging(default: &str, shows_plugins: bool, format: LogFormat) -> Result<()> {
    let chosen = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let plugins = if shows_plugins { "" } else { ",plugin=off" };
    let filter =
        EnvFilter::try_new(chosen.unwrap_or(default.into()) + plugins).context("RUST_LOG")?;
    // Reporting a failed write on stderr would panic, and a full disk must not stop the server.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    let log = log.with_env_filter(filter).with_writer(stderr);
    match format {
        LogFormat::Text => log.with_ansi(stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    Ok(())
}
