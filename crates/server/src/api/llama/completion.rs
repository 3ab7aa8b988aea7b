//! `POST /completion`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use logitbox_engine::{FinishReason, Summary, Token, Tokenizer};
use serde::Serialize;
use serde_json::{Value, json};

use super::settings;
use crate::api::compat::Incoming;
use crate::api::compat::input;
use crate::api::compat::options::{Conventions, Options, alternatives};
use crate::api::compat::output::{Emissions, Logprobs};
use crate::api::delivery::{Events, Format};
use crate::error::ApiError;
use crate::service::{Echo, Job, Update};

pub(super) fn prepare(incoming: &Incoming) -> Result<(Job, Completion), ApiError> {
    let (fields, model) = (&incoming.fields, incoming.model()?);
    let mut options = Options::read(&Conventions::LLAMA_CPP, fields, &model)?;
    let field = if fields.raw("n_probs").is_some() { "n_probs" } else { "logprobs" };
    options.settings.logprobs = alternatives(fields, field)?.filter(|&count| count > 0);
    let prompts = input::prompts(fields, &model, options.settings.purpose())?;
    let is_streamed = fields.is_on("stream")?;
    let completion = Completion {
        model: model.chosen_name().to_owned(),
        tokenizer: Arc::clone(model.engine().tokenizer()),
        settings: settings::of_request(&options, is_streamed),
        returns_tokens: is_streamed || fields.is_on("return_tokens")?,
        so_far: HashMap::new(),
    };
    let mut job = Job::new(&incoming.caller, model, options.settings, prompts, is_streamed)?;
    (job.echo, job.padding) = (Echo::Text, completion.settings.to_string().len() / 8);
    Ok((job, completion))
}

pub(super) struct Completion {
    model: String,
    tokenizer: Arc<Tokenizer>,
    settings: Value,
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
    fn output(&mut self, Update { index, seed, prompt, piece, summary, .. }: Update) -> Output {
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
            totals: summary.map(|summary| self.totals(index, seed, &prompt.tokens, &summary)),
            completion_probabilities: (!piece.logprobs.is_empty())
                .then(|| Logprobs::of_all(&piece.logprobs, vocabulary)),
            emissions: piece.emitted.into(),
        }
    }

    fn totals(&self, index: usize, seed: u64, prompt: &[Token], summary: &Summary) -> Value {
        let Summary { reason, stop_string, usage, timings, .. } = summary;
        let mut settings = self.settings.clone();
        settings["seed"] = seed.into();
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
    fn whole(mut self, samples: Vec<Update>) -> impl Serialize {
        let mut outputs: Vec<_> = samples.into_iter().map(|sample| self.output(sample)).collect();
        match outputs.len() {
            1 => Reply::One(Box::new(outputs.remove(0))),
            _ => Reply::Several(outputs),
        }
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        events.send(&self.output(update));
    }
}
