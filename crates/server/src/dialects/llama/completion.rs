//! `POST /completion`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use logitbox_engine::{FinishReason, Summary, Token, Tokenizer};
use serde::Serialize;
use serde_json::{Value, json};

use super::settings;
use crate::dialects::call::Call;
use crate::dialects::delivery::{Events, Format};
use crate::dialects::input;
use crate::dialects::job::{Job, Part};
use crate::dialects::options::{Options, alternatives};
use crate::dialects::shown::{Emissions, Logprobs};
use crate::error::ApiError;

pub(super) fn prepare(call: &Call) -> Result<(Job, Completion), ApiError> {
    let (fields, model) = (&call.fields, call.model()?);
    let mut options = Options::read(call.dialect, fields, &model)?;
    let field = if fields.raw("n_probs").is_some() { "n_probs" } else { "logprobs" };
    options.logprobs = alternatives(fields, field)?.filter(|&count| count > 0);
    let prompts = input::prompts(fields, &model, options.purpose())?;
    let mut job = Job::new(call, model, options, prompts)?;
    let completion = Completion {
        model: job.model.name().to_owned(),
        tokenizer: Arc::clone(job.model.engine().tokenizer()),
        settings: settings::of_job(&job),
        seeds: (job.options.seed, job.options.samples),
        returns_tokens: job.is_streamed || fields.is_on("return_tokens")?,
        so_far: HashMap::new(),
    };
    (job.shows_prompts, job.padding) = (true, completion.settings.to_string().len() / 8);
    Ok((job, completion))
}

pub(super) struct Completion {
    model: String,
    tokenizer: Arc<Tokenizer>,
    settings: Value,
    /// The first, and how many a prompt has.
    seeds: (u64, usize),
    returns_tokens: bool,
    /// For each sample: its tokens, and whether its text has a newline.
    so_far: HashMap<usize, (usize, bool)>,
}

#[derive(Serialize)]
struct Output {
    index: usize,
    content: String,
    tokens: Vec<Token>,
    stop: bool,
    /// A request has no slot of its own here.
    id_slot: i32,
    tokens_predicted: usize,
    tokens_evaluated: usize,
    #[serde(flatten)]
    totals: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion_probabilities: Option<Vec<Logprobs>>,
    #[serde(flatten)]
    emissions: Emissions,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Reply {
    One(Box<Output>),
    Several(Vec<Output>),
}

impl Completion {
    fn output(&mut self, Part { index, prompt, piece, summary, .. }: Part) -> Output {
        let (count, has_new_line) = self.so_far.entry(index).or_default();
        *count += piece.tokens.len();
        *has_new_line |= piece.text.contains('\n');
        let (tokens_predicted, vocabulary) = (*count, self.tokenizer.vocabulary());
        Output {
            index,
            content: piece.text,
            tokens: if self.returns_tokens { piece.tokens } else { Vec::new() },
            stop: summary.is_some(),
            id_slot: -1,
            tokens_predicted,
            tokens_evaluated: prompt.tokens.len(),
            totals: summary.map(|summary| self.totals(index, &prompt.tokens, &summary)),
            completion_probabilities: (!piece.logprobs.is_empty())
                .then(|| Logprobs::of_all(&piece.logprobs, vocabulary)),
            emissions: piece.emitted.into(),
        }
    }

    fn totals(&self, index: usize, prompt: &[Token], summary: &Summary) -> Value {
        let Summary { reason, stop_string, usage, timings, .. } = summary;
        let mut settings = self.settings.clone();
        settings["seed"] = self.seeds.0.wrapping_add((index % self.seeds.1) as u64).into();
        let mut speeds = json!({"cache_n": usage.cached_tokens});
        add_speed(&mut speeds, "prompt", usage.prompt_tokens - usage.cached_tokens, timings.prompt);
        add_speed(&mut speeds, "predicted", usage.generated_tokens, timings.generate);
        json!({
            "model": self.model,
            "generation_settings": settings,
            "prompt": self.tokenizer.detokenize(prompt).unwrap_or_default(),
            "has_new_line": self.so_far[&index].1,
            "truncated": false,
            "stop_type": match reason {
                FinishReason::Length => "limit",
                FinishReason::StopString => "word",
                FinishReason::EndToken | FinishReason::Stage => "eos",
            },
            "stopping_word": stop_string.as_deref().unwrap_or_default(),
            // The last token is drawn and never evaluated.
            "tokens_cached": usage.prompt_tokens + usage.generated_tokens.saturating_sub(1),
            "timings": speeds,
        })
    }
}

fn add_speed(speeds: &mut Value, name: &str, tokens: usize, time: Duration) {
    let (count, milliseconds) = (tokens as f64, time.as_secs_f64() * 1e3);
    let ratio = |above: f64, below: f64| if below > 0.0 { above / below } else { 0.0 };
    speeds[format!("{name}_n")] = tokens.into();
    speeds[format!("{name}_ms")] = milliseconds.into();
    speeds[format!("{name}_per_token_ms")] = ratio(milliseconds, count).into();
    speeds[format!("{name}_per_second")] = ratio(1e3 * count, milliseconds).into();
}

impl Format for Completion {
    fn whole(mut self, samples: Vec<Part>) -> impl Serialize {
        let mut outputs: Vec<_> = samples.into_iter().map(|sample| self.output(sample)).collect();
        match outputs.len() {
            1 => Reply::One(Box::new(outputs.remove(0))),
            _ => Reply::Several(outputs),
        }
    }

    fn stream(&mut self, part: Part, events: &mut Events) {
        events.send(&self.output(part));
    }
}
