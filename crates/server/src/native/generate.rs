//! The body of `POST /v1/generate`, and its translation for the service.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use logitbox_engine::{Context, Message, Prompt, Request, Sampling, Token, Vocabulary};
use serde::Deserialize;
use serde_json::Value;

use super::response::Reply;
use crate::error::ApiError;
use crate::service::{Caller, PluginCall, Service};

/// JavaScript's numbers hold every integer below this, so a client can send a seed back unchanged.
const SEEDS_BELOW: u64 = 1 << 53;

/// Each sample has plugin instances of its own.
const MAX_SAMPLES: u64 = 64;

/// `null` is as good as leaving a field out.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
pub struct GenerateRequest {
    pub model: Option<String>,
    pub prompt: Option<Value>,
    pub messages: Option<Vec<ChatMessage>>,
    pub prefill: Option<String>,
    pub thinking: Option<bool>,
    pub add_special: Option<bool>,
    pub cache: Option<bool>,

    pub plugins: Option<Vec<PluginEntry>>,
    pub max_tokens: Option<usize>,
    pub temperature: Option<f32>,
    pub top_k: Option<usize>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub logit_bias: Option<BTreeMap<String, f32>>,
    pub repeat_penalty: Option<f32>,
    pub repeat_last_n: Option<usize>,
    pub frequency_penalty: Option<f32>,
    pub presence_penalty: Option<f32>,
    pub order: Option<Vec<String>>,
    pub seed: Option<u64>,
    pub stop: Option<Vec<String>>,
    pub logprobs: Option<usize>,
    pub n: Option<u64>,
    pub draft: Option<bool>,
    pub stream: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `role` and `content`")]
pub struct ChatMessage {
    pub role: String,
    pub content: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with the plugin's `name`")]
pub struct PluginEntry {
    pub name: String,
    pub id: Option<String>,
    pub params: Option<Value>,
}

impl GenerateRequest {
    /// Checks all that can be checked before the first token, and queues the request. This blocks.
    pub fn start(mut self, service: &Service, caller: &Caller) -> Result<Reply, ApiError> {
        let model = service.model(self.model.as_deref())?;
        let vocabulary = model.vocabulary();
        let seeds = self.seeds()?;
        let (context, sampling) = (self.take_context(vocabulary)?, self.take_sampling(vocabulary)?);
        let samples = seeds.clone().map(|seed| {
            let mut request = Request::new(context.clone(), seed);
            request.sampling = sampling.clone();
            request.max_tokens = self.max_tokens.unwrap_or(request.max_tokens);
            request.cache = self.cache.unwrap_or(request.cache);
            request.draft = self.draft.unwrap_or(request.draft);
            request.stop = self.stop.clone().unwrap_or_default();
            request.logprobs = self.logprobs;
            request
        });
        let samples = samples.collect();

        let plugins = self.plugins.into_iter().flatten().map(|entry| PluginCall {
            name: entry.name,
            id: entry.id,
            params: entry.params.unwrap_or_else(|| serde_json::json!({})),
        });
        let generations = service.generate(caller, model, &plugins.collect::<Vec<_>>(), samples)?;
        Ok(Reply {
            running: generations.into_iter().enumerate().collect(),
            vocabulary: vocabulary.clone(),
            first_seed: *seeds.start(),
            has_logprobs: self.logprobs.is_some(),
            is_indexed: self.n.is_some(),
        })
    }

    /// One for each sample.
    fn seeds(&self) -> Result<RangeInclusive<u64>, ApiError> {
        let count = self.n.unwrap_or(1);
        if !(1..=MAX_SAMPLES).contains(&count) {
            return Err(ApiError::invalid("n", format!("{count} is not from 1 to {MAX_SAMPLES}")));
        }
        let first = self.seed.unwrap_or_else(|| rand::random_range(0..=SEEDS_BELOW - count));
        let last = first.checked_add(count - 1);
        Ok(first..=last.ok_or_else(|| ApiError::invalid("seed", "with `n` it passes 2^64"))?)
    }

    fn take_context(&mut self, vocabulary: &Vocabulary) -> Result<Context, ApiError> {
        let prompt = match (self.prompt.take(), self.messages.take()) {
            (Some(_), Some(_)) | (None, None) => {
                return Err(ApiError::invalid("prompt", "give either `prompt` or `messages`"));
            }
            (Some(_), None) if self.thinking.is_some() => {
                return Err(ApiError::invalid("thinking", "it applies only to `messages`"));
            }
            (Some(Value::String(text)), None) => Prompt::Text(text),
            (Some(Value::Array(ids)), None) => {
                let ids = ids.iter().map(|id| token(vocabulary, "prompt", &id.to_string()));
                Prompt::Tokens(ids.collect::<Result<_, _>>()?)
            }
            (Some(_), None) => {
                return Err(ApiError::invalid("prompt", "expected text or a list of token ids"));
            }
            (None, Some(messages)) => Prompt::Chat {
                messages: (messages.into_iter().map(|m| Message::new(m.role, m.content))).collect(),
                thinking: self.thinking,
            },
        };
        let mut context = Context::new(prompt);
        context.prefill = self.prefill.take().unwrap_or_default();
        context.add_special = self.add_special.unwrap_or(context.add_special);
        Ok(context)
    }

    fn take_sampling(&mut self, vocabulary: &Vocabulary) -> Result<Sampling, ApiError> {
        let mut sampling = Sampling::default();
        for (id, bias) in self.logit_bias.take().into_iter().flatten() {
            sampling.logit_bias.push((token(vocabulary, "logit_bias", &id)?, bias));
        }
        sampling.repeat_penalty = self.repeat_penalty.unwrap_or(sampling.repeat_penalty);
        sampling.repeat_last_n = self.repeat_last_n.unwrap_or(sampling.repeat_last_n);
        sampling.frequency_penalty = self.frequency_penalty.unwrap_or(sampling.frequency_penalty);
        sampling.presence_penalty = self.presence_penalty.unwrap_or(sampling.presence_penalty);
        sampling.temperature = self.temperature.unwrap_or(sampling.temperature);
        sampling.top_k = self.top_k.unwrap_or(sampling.top_k);
        sampling.top_p = self.top_p.unwrap_or(sampling.top_p);
        sampling.min_p = self.min_p.unwrap_or(sampling.min_p);
        sampling.order = self.order.take();
        Ok(sampling)
    }
}

/// Takes the id as it was written, so that the error can show any value.
fn token(vocabulary: &Vocabulary, param: &'static str, id: &str) -> Result<Token, ApiError> {
    match id.parse() {
        Ok(id) => Ok(vocabulary.token(param, id)?),
        Err(_) => Err(ApiError::invalid(param, format!("{id:.100} is not a token id"))),
    }
}
