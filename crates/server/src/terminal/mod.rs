//! What goes to a person: logs, progress, tables, and text that must not act on their terminal.

mod escape;
mod progress;
mod table;

use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

pub use escape::{print_json, printable, visible};
pub use progress::ProgressBars;
pub use table::{Table, bar, percent};

/// Logs to stderr. `RUST_LOG` replaces `default`.
pub fn start_logging(default: &str) -> Result<()> {
    let chosen = std::env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let filter = EnvFilter::try_new(chosen.as_deref().unwrap_or(default)).context("RUST_LOG")?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .init();
    Ok(())
}
