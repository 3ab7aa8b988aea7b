//! The parts of a reply that other servers' dialects write alike.

use std::time::{SystemTime, UNIX_EPOCH};

use logitbox_engine::{Emitted, FinishReason, Summary, TokenLogprobs, Vocabulary};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::plugins::PluginEvent;
use crate::api::tokens::Logprob;

#[derive(Serialize)]
pub struct Logprobs {
    #[serde(flatten)]
    own: Logprob,
    top_logprobs: Vec<Logprob>,
}

impl Logprobs {
    pub fn of_all(entries: &[TokenLogprobs], vocabulary: &Vocabulary) -> Vec<Self> {
        let show = |pair| Logprob::new(vocabulary, pair);
        let entry = |entry: &TokenLogprobs| Self {
            own: show((entry.token, entry.logprob)),
            top_logprobs: entry.top.iter().copied().map(show).collect(),
        };
        entries.iter().map(entry).collect()
    }

    /// Without the end token, so that the tokens join to the text.
    pub fn of_text(entries: &[TokenLogprobs], vocabulary: &Vocabulary) -> Vec<Self> {
        match entries {
            [text @ .., last] if vocabulary.is_end(last.token) => Self::of_all(text, vocabulary),
            all => Self::of_all(all, vocabulary),
        }
    }
}

/// What plugins emitted: one more field, where there is any.
#[derive(Default, Serialize)]
pub struct Emissions {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<PluginEvent>,
}

impl From<Vec<Emitted>> for Emissions {
    fn from(emitted: Vec<Emitted>) -> Self {
        Self { events: emitted.into_iter().map(PluginEvent::from).collect() }
    }
}

/// The same field, for a reply that is a `Value`.
pub fn with_emissions(mut reply: Value, emitted: Vec<Emitted>) -> Value {
    if !emitted.is_empty() {
        reply["events"] = json!(Emissions::from(emitted).events);
    }
    reply
}

pub fn new_id(prefix: &str) -> String {
    format!("{prefix}{}", hex::encode(rand::random::<[u8; 12]>()))
}

/// As OpenAI, Ollama and KoboldCpp name it.
pub fn finish_reason(summary: &Summary) -> &'static str {
    if summary.reason == FinishReason::Length { "length" } else { "stop" }
}

pub fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
