use std::io::{IsTerminal, Write};

use anyhow::Result;
use futures_lite::future::block_on;

use super::flags::GenerateFlags;
use crate::native::reply::{Finish, Reply, Sample, Streamed};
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
        let json = self.flags.model.json;
        let (service, request) = self.flags.load(self.prompt)?;
        let reply = request.start(&service, &service.caller(), || ())?;
        match json {
            true => print_json(&block_on(reply.whole())?),
            false => print_stream(reply),
        }
    }
}

fn print_stream(mut reply: Reply) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let mut line_is_open = false;
    let ending = loop {
        let (output, totals) = match block_on(reply.next()) {
            Ok(Streamed::Piece(output)) => (output, None),
            Ok(Streamed::Last(Sample { output, totals })) => (output, Some(totals)),
            Err(error) => break Err(error),
        };
        let text = if out.is_terminal() { printable(&output.text) } else { output.text };
        out.write_all(text.as_bytes())?;
        out.flush()?;
        line_is_open = text.chars().last().map_or(line_is_open, |last| last != '\n');
        for event in output.events.iter().flatten() {
            eprintln!("{}", printable(&serde_json::to_string(event)?));
        }
        if let Some(totals) = totals {
            break Ok(totals.finish_reason);
        }
    };
    if line_is_open {
        writeln!(out)?;
    }
    if ending? == Finish::Length {
        eprintln!("[cut short by --max-tokens or the context window]");
    }
    Ok(())
}
