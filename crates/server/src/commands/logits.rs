use std::io::Write;

use anyhow::Result;
use futures_lite::future::block_on;

use super::flags::{ModelFlags, prompt_fields};
use crate::api::native::logits::LogitsRequest;
use crate::terminal::{Table, bar, percent, print_json, visible};

#[derive(clap::Args)]
pub struct Logits {
    /// How many tokens to show.
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
    /// Show what this block's output gives through the model's head. 0 is the first, -1 the last.
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    layer: Option<i64>,
    /// Send PROMPT as a chat message, and look at the start of the reply.
    #[arg(long)]
    chat: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    prompt: String,
}

impl Logits {
    pub fn run(self) -> Result<()> {
        let caller = self.model.load()?;
        let (prompt, messages) = prompt_fields(self.prompt, self.chat);
        let (limit, layer) = (Some(Some(self.limit)), self.layer);
        let request = LogitsRequest { prompt, messages, limit, layer, ..LogitsRequest::default() };
        let response = block_on(request.ask(&caller)?)?;
        if self.model.json {
            return print_json(&response);
        }
        let mut table =
            Table::new([">rank", ">id", "token", ">logit", ">logprob", ">probability", ""]);
        for (rank, candidate) in (1..).zip(&response.candidates) {
            table.push([
                format!("{rank}"),
                candidate.token.id.to_string(),
                visible(&candidate.token.bytes),
                format!("{:.2}", candidate.logit),
                format!("{:.2}", candidate.logprob),
                percent(candidate.probability),
                bar(candidate.probability),
            ]);
        }
        Ok(write!(std::io::stdout(), "{table}")?)
    }
}
