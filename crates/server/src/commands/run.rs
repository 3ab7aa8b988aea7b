use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, ensure};

use super::flags::GenerateFlags;
use super::reply_printer::ReplyPrinter;
use super::{in_runtime, read_text};
use crate::service::joined;
use crate::terminal::print_json;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Run {
    #[command(flatten)]
    pub flags: GenerateFlags,
    /// One text, or its words. A pipe or a file on standard input follows it. `-` is standard input alone.
    prompt: Vec<String>,
}

impl Run {
    pub fn run(self) -> Result<()> {
        let (json, raw) = (self.flags.model.json, self.flags.raw);
        let (caller, request) = self.flags.load(with_input(&self.prompt.join(" "))?)?;
        let (job, outputs) = request.job(&caller)?;
        in_runtime(async {
            match json {
                true => print_json(&outputs.response(joined(job.run()?).await?)),
                false => ReplyPrinter::new(raw).print(job.run()?).await,
            }
        })
    }
}

fn with_input(argument: &str) -> Result<String> {
    let reads = !stdin().is_terminal() || argument == "-";
    let input = if reads { read_text(stdin()).context("standard input")? } else { String::new() };
    let parts = [if argument == "-" { "" } else { argument }, &input];
    let prompt = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n\n");
    ensure!(!prompt.is_empty(), "give a PROMPT, or some text on standard input");
    Ok(prompt)
}
