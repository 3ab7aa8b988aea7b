//! What goes to a person: logs, progress, and text that must not act on their terminal.

use std::cell::RefCell;
use std::io::{IsTerminal, stderr};

use anyhow::{Context, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::EnvFilter;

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

/// Spells out control characters, apart from newlines and tabs.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && !matches!(character, '\n' | '\t') {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// A bar per task on a terminal, and a line per task elsewhere.
#[derive(Default)]
pub struct ProgressBars {
    current: RefCell<Option<ProgressBar>>,
}

impl logitbox_models::Progress for ProgressBars {
    fn begin(&self, task: &str, total_bytes: u64) {
        const WORTH_SHOWING: u64 = 1 << 20;
        const LAYOUT: &str = "{msg:30!} {wide_bar} {bytes}/{total_bytes} {eta:>4}";
        self.current.take();
        if total_bytes < WORTH_SHOWING {
            return;
        }
        let task = printable(task);
        if !stderr().is_terminal() {
            return eprintln!("{task} ({})", HumanBytes(total_bytes));
        }
        let style = ProgressStyle::with_template(LAYOUT).expect("the layout is valid");
        let bar = ProgressBar::new(total_bytes).with_style(style);
        let bar = bar.with_message(task).with_finish(ProgressFinish::AndClear);
        self.current.replace(Some(bar));
    }

    fn advance(&self, bytes: u64) {
        if let Some(bar) = &*self.current.borrow() {
            bar.inc(bytes);
        }
    }
}
