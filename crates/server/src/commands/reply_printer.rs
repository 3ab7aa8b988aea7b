//! Prints a reply as it comes: the answer on standard output, and the reasoning on standard error.

use std::io::{IsTerminal, Write, stderr, stdout};

use anyhow::Result;
use console::style;
use futures_util::TryStreamExt;
use logitbox_chat::ReplyText;
use logitbox_engine::FinishReason;

use crate::api::plugins::PluginEvent;
use crate::service::{Update, Updates};
use crate::terminal::printable;

#[derive(Default)]
pub struct ReplyPrinter {
    /// All of the text is then the answer.
    is_raw: bool,
    pub so_far: ReplyText,
    /// Both parts, as the model wrote them.
    pub text: String,
    is_reasoning: bool,
    /// Whether text on standard error would now join a line of the reply.
    is_mid_line: bool,
}

impl ReplyPrinter {
    pub fn new(is_raw: bool) -> Self {
        Self { is_raw, ..Self::default() }
    }

    pub async fn print(&mut self, mut updates: Updates) -> Result<()> {
        let ending = loop {
            match updates.try_next().await {
                Ok(Some(update)) => {
                    let reason = update.summary.as_ref().map(|summary| summary.reason);
                    self.show(update)?;
                    if reason.is_some() {
                        break Ok(reason);
                    }
                }
                ended => break ended.map(|_| None),
            }
        };
        self.end_line()?;
        if ending? == Some(FinishReason::Length) {
            eprintln!("[cut short by --max-tokens or the context window]");
        }
        Ok(())
    }

    /// Once, however the reply ended.
    pub fn end_line(&mut self) -> Result<()> {
        self.end_reasoning();
        let is_ended_by_event = shares_terminal() && !self.is_mid_line;
        if self.so_far.answer.ends_with(|last| last != '\n') && !is_ended_by_event {
            writeln!(stdout())?;
        }
        Ok(())
    }

    fn show(&mut self, Update { piece, mut parts, .. }: Update) -> Result<()> {
        self.text += &piece.text;
        if self.is_raw {
            parts = ReplyText::unsplit(piece.text);
        }
        self.so_far.append(&parts);
        if !parts.reasoning.is_empty() {
            self.is_reasoning = true;
            self.is_mid_line = !parts.reasoning.ends_with('\n');
            eprint!("{}", style(printable(&parts.reasoning)).for_stderr().dim());
        }
        if !parts.answer.is_empty() {
            self.end_reasoning();
            self.is_mid_line = shares_terminal() && !parts.answer.ends_with('\n');
        }
        let mut out = stdout();
        let text = if out.is_terminal() { printable(&parts.answer) } else { parts.answer };
        out.write_all(text.as_bytes())?;
        out.flush()?;
        for event in piece.emitted {
            if std::mem::take(&mut self.is_mid_line) {
                eprintln!();
            }
            eprintln!("{}", printable(&serde_json::to_string(&PluginEvent::from(event))?));
        }
        Ok(())
    }

    /// On a terminal, where the answer follows it, a blank line sets it apart.
    fn end_reasoning(&mut self) {
        if std::mem::take(&mut self.is_reasoning) {
            eprintln!("{}", if stderr().is_terminal() { "\n" } else { "" });
        }
    }
}

fn shares_terminal() -> bool {
    stdout().is_terminal() && stderr().is_terminal()
}
