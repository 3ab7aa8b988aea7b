use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use logitbox_engine::{Distribution, Logits, RandomStream, Verdict};
use logitbox_sandbox::Trial;
use serde_json::json;

use super::{Loaded, Subject, vocabulary_size};
use crate::terminal::print_json;

const STEPS: usize = 1000;
const STEPS_PER_GENERATION: usize = 100;

/// A slow plugin gets fewer steps.
const PATIENCE: Duration = Duration::from_secs(3);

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

#[derive(Default)]
struct Samples {
    starts: Vec<Duration>,
    steps: Vec<Duration>,
    memory_bytes: usize,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let subject = self.subject.load(self.vocabulary)?;
        let (mut samples, mut random) = (Samples::default(), RandomStream::new(1, "logits"));
        let deadline = Instant::now() + PATIENCE;
        while samples.steps.is_empty() || (samples.steps.len() < STEPS && Instant::now() < deadline)
        {
            samples.add_generation(&subject, &mut random, deadline)?;
        }
        let Samples { mut starts, mut steps, memory_bytes } = samples;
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

impl Samples {
    /// A step is `draft`, `step` and `accept`, with the copying that they take.
    fn add_generation(
        &mut self,
        subject: &Loaded,
        random: &mut RandomStream,
        deadline: Instant,
    ) -> Result<()> {
        let vocabulary = subject.tokenizer.vocabulary();
        let prompt = subject
            .tokenizer
            .spell(&"the cat sat on the mat, ".repeat(8))
            .map_err(anyhow::Error::msg)?;
        let began = Instant::now();
        let mut trial = Trial::start(&subject.prepared, &subject.params, &prompt)?;
        self.starts.push(began.elapsed());
        for _ in 0..STEPS_PER_GENERATION {
            // As from a real model, a few tokens have most of the probability.
            let values = vocabulary.tokens().map(|_| -1.5 * (1.0 - random.next_unit()).ln() as f32);
            let mut logits = Logits::new(&values.collect::<Vec<_>>())?;
            let began = Instant::now();
            trial.draft()?;
            trial.step(&mut logits)?;
            let before_the_draw = began.elapsed();
            ensure!(logits.has_candidates(), "the plugin banned every token");
            let token = Distribution::new(logits.values()).draw(random.next_unit());
            let began = Instant::now();
            let verdict = trial.accept(token)?;
            self.steps.push(before_the_draw + began.elapsed());
            if !matches!(verdict, Verdict::Proceed { .. })
                || vocabulary.is_end(token)
                || began > deadline
            {
                break;
            }
        }
        self.memory_bytes = self.memory_bytes.max(trial.memory_bytes());
        Ok(())
    }
}

fn micros(times: &mut [Duration], percentile: usize) -> f64 {
    times.select_nth_unstable((times.len() - 1) * percentile / 100).1.as_nanos() as f64 / 1000.0
}
