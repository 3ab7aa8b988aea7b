use std::io::{IsTerminal, Write};

use anyhow::Result;
use futures_util::TryStreamExt;
use logitbox_chat::ReplyText;
use logitbox_engine::FinishReason;

use super::flags::GenerateFlags;
use super::in_runtime;
use crate::api::plugins::PluginEvent;
use crate::service::{Update, Updates, joined};
use crate::terminal::{print_json, printable};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Run {
    #[command(flatten)]
    pub flags: GenerateFlags,
    prompt: String,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let (json, raw) = (self.flags.model.json, self.flags.raw);
        let (caller, request) = self.flags.load(self.prompt)?;
        let (job, outputs) = request.job(&caller)?;
        in_runtime(async {
            match json {
                true => print_json(&outputs.response(joined(job.run()?).await?)),
                false => print_stream(job.run()?, raw).await,
            }
        })
    }
}

/// The answer goes to standard output, and the reasoning to standard error.
async fn print_stream(mut updates: Updates, raw: bool) -> Result<()> {
    let (mut out, mut line_is_open, mut is_reasoning) = (std::io::stdout(), false, false);
    let ending = loop {
        let Update { piece, mut parts, summary, .. } = match updates.try_next().await {
            Ok(Some(update)) => update,
            ended => break ended.map(|_| None),
        };
        if raw {
            parts = ReplyText { answer: piece.text, ..ReplyText::default() };
        }
        is_reasoning |= !parts.reasoning.is_empty();
        eprint!("{}", printable(&parts.reasoning));
        if (!parts.answer.is_empty() || summary.is_some()) && std::mem::take(&mut is_reasoning) {
            eprintln!();
        }
        let text = if out.is_terminal() { printable(&parts.answer) } else { parts.answer };
        out.write_all(text.as_bytes())?;
        out.flush()?;
        line_is_open = text.chars().last().map_or(line_is_open, |last| last != '\n');
        for event in piece.emitted {
            eprintln!("{}", printable(&serde_json::to_string(&PluginEvent::from(event))?));
        }
        if let Some(summary) = summary {
            break Ok(Some(summary.reason));
        }
    };
    if line_is_open {
        writeln!(out)?;
    }
    if ending? == Some(FinishReason::Length) {
        eprintln!("[cut short by --max-tokens or the context window]");
    }
    Ok(())
}
