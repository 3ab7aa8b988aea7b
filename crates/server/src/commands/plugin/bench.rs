use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::HumanBytes;
use logitbox_sandbox::Costs;
use serde_json::json;

use super::{Subject, vocabulary_size};
use crate::terminal::print_json;

#[derive(clap::Args)]
pub struct Bench {
    /// Tokens in the made-up vocabulary. The default is SmolLM2's size.
    #[arg(long, value_name = "N", default_value_t = 49152, value_parser = vocabulary_size())]
    vocabulary: u32,
    /// Print the figures as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let (prepared, params) = self.subject.load()?.prepare_without_model(self.vocabulary)?;
        let Costs { mut starts, mut steps, memory_bytes } = Costs::measure(&prepared, &params)?;
        let (start, step, slow) =
            (micros(&mut starts, 50), micros(&mut steps, 50), micros(&mut steps, 99));
        if self.json {
            return print_json(
                &json!({"start_us": start, "step_us": step, "step_p99_us": slow, "memory_bytes": memory_bytes}),
            );
        }
        let mut out = std::io::stdout().lock();
        let (count, size) = (steps.len(), self.vocabulary);
        writeln!(
            out,
            "per step     {step:.0} µs, and 99% within {slow:.0} µs ({count} steps on {size} tokens)"
        )?;
        writeln!(out, "start        {start:.0} µs")?;
        Ok(writeln!(out, "peak memory  {}", HumanBytes(memory_bytes as u64))?)
    }
}

fn micros(times: &mut [Duration], percentile: usize) -> f64 {
    times.select_nth_unstable((times.len() - 1) * percentile / 100).1.as_nanos() as f64 / 1000.0
}
