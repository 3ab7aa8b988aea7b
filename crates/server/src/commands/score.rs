use std::io::Write;

use anyhow::Result;
use console::style;
use futures_lite::future::block_on;

use super::flags::{ModelFlags, prompt_fields};
use crate::api::native::score::{self, ScoreRequest, ScoreResponse};
use crate::api::tokens::TextOrIds;
use crate::terminal::{Table, bar, percent, print_json, visible};

#[derive(clap::Args)]
pub struct Score {
    /// The text that is continued.
    #[arg(long, value_name = "TEXT")]
    prompt: String,
    /// Send the prompt as a chat message, and score replies.
    #[arg(long)]
    chat: bool,
    #[command(flatten)]
    pub model: ModelFlags,
    /// A word that follows another needs its leading space.
    #[arg(value_name = "CONTINUATION", required = true)]
    continuations: Vec<String>,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let caller = self.model.load()?;
        let (prompt, messages) = prompt_fields(self.prompt, self.chat);
        let mut request = ScoreRequest { prompt, messages, ..ScoreRequest::default() };
        let mut texts = self.continuations.iter().cloned().map(TextOrIds::Text);
        match texts.len() {
            1 => request.continuation = texts.next(),
            _ => request.continuations = Some(texts.collect()),
        }
        let response = block_on(request.ask(&caller)?)?;
        if self.model.json {
            return print_json(&response);
        }
        let scores = match response {
            ScoreResponse::One(score) => vec![*score],
            ScoreResponse::Several { results } => results,
        };
        let mut out = std::io::stdout().lock();
        let mut totals = Table::new([">tokens", ">total", ">mean", "continuation"]);
        for (text, score) in self.continuations.iter().zip(&scores) {
            let text = visible(text.as_bytes());
            writeln!(out, "{}\n{}", style(&text).bold(), by_token(score))?;
            let (total, mean) = (score.total_logprob, score.mean_logprob);
            totals.push([
                score.tokens.len().to_string(),
                format!("{total:.2}"),
                format!("{mean:.2}"),
                text,
            ]);
        }
        Ok(write!(out, "{totals}")?)
    }
}

fn by_token(score: &score::Score) -> Table<7> {
    let mut table = Table::new([
        ">pos",
        "token",
        ">logprob",
        ">probability",
        "",
        ">rank",
        "the model's first choice",
    ]);
    for token in &score.tokens {
        let first = token.top.first().filter(|_| token.vocab_rank > 1);
        let first =
            first.map(|best| format!("{} {}", visible(&best.token.bytes), percent(best.prob)));
        table.push([
            token.pos.to_string(),
            visible(&token.own.token.bytes),
            format!("{:.2}", token.own.logprob),
            percent(token.own.prob),
            bar(token.own.prob),
            token.vocab_rank.to_string(),
            first.unwrap_or_default(),
        ]);
    }
    table
}
