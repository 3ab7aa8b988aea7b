//! The lines that `/api/generate` and `/api/chat` answer with.

use std::sync::Arc;
use std::time::SystemTime;

use logitbox_chat::{CallText, ReplyText};
use logitbox_engine::{FinishReason, Summary, Token, Tokenizer};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Timing, timestamp};
use crate::api::compat::output::{Emissions, Logprobs, finish_reason};
use crate::api::delivery::{Events, Format};
use crate::service::Update;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Templated,
    Raw,
    Chat,
}

pub(super) struct Replies {
    model: String,
    kind: Kind,
    clock: Timing,
    tokenizer: Arc<Tokenizer>,
    /// The output so far, for the `context`.
    tokens: Vec<Token>,
    text: String,
}

#[derive(Serialize)]
struct Line {
    model: String,
    created_at: String,
    #[serde(flatten)]
    output: Output,
    done: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    done_reason: Option<&'static str>,
    #[serde(flatten)]
    totals: Option<Totals>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    logprobs: Vec<Logprobs>,
    #[serde(flatten)]
    emissions: Emissions,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output {
    Text {
        response: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        thinking: String,
    },
    Chat {
        message: Message,
    },
}

#[derive(Serialize)]
struct Message {
    role: &'static str,
    content: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
}

/// Durations are in nanoseconds.
#[derive(Serialize)]
struct Totals {
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Vec<Token>>,
    total_duration: u128,
    load_duration: u128,
    prompt_eval_count: usize,
    prompt_cached_count: usize,
    prompt_eval_duration: u128,
    eval_count: usize,
    eval_duration: u128,
}

impl Line {
    fn new(model: String, kind: Kind, parts: ReplyText, done_reason: Option<&'static str>) -> Self {
        let ReplyText { reasoning: thinking, answer, calls, .. } = parts;
        // Its arguments are an object, so a call is sent once it is whole.
        let call = |CallText { index, id, name, whole, .. }| {
            Some(json!({"id": id, "function": {"index": index, "name": name, "arguments": whole?}}))
        };
        let tool_calls = calls.into_iter().filter_map(call).collect();
        let output = match kind {
            Kind::Chat => Output::Chat {
                message: Message { role: "assistant", content: answer, thinking, tool_calls },
            },
            _ => Output::Text { response: answer, thinking },
        };
        Self {
            model,
            created_at: timestamp(SystemTime::now()),
            output,
            done: done_reason.is_some(),
            done_reason,
            totals: None,
            logprobs: Vec::new(),
            emissions: Emissions::default(),
        }
    }
}

pub(super) fn without_output(model: String, kind: Kind, reason: &'static str) -> impl Serialize {
    Line::new(model, kind, ReplyText::default(), Some(reason))
}

impl Replies {
    pub fn new(model: String, kind: Kind, clock: Timing, tokenizer: &Arc<Tokenizer>) -> Self {
        let (tokenizer, tokens, text) = (Arc::clone(tokenizer), Vec::new(), String::new());
        Self { model, kind, clock, tokenizer, tokens, text }
    }

    fn line(&mut self, Update { prompt, piece, parts, summary, .. }: Update) -> Line {
        self.tokens.extend(&piece.tokens);
        self.text.push_str(&piece.text);
        let parts = if self.kind == Kind::Raw { ReplyText::unsplit(piece.text) } else { parts };
        Line {
            totals: summary
                .as_ref()
                .map(|summary| self.totals(prompt.kept_and_taken_back().0, summary)),
            logprobs: Logprobs::of_text(&piece.logprobs, self.tokenizer.vocabulary()),
            emissions: piece.emitted.into(),
            ..Line::new(self.model.clone(), self.kind, parts, summary.as_ref().map(finish_reason))
        }
    }

    fn totals(&self, prompt: &[Token], summary: &Summary) -> Totals {
        let Summary { reason, usage, timings, .. } = summary;
        // The conversation goes on from what the client saw, which lacks a stop string.
        let seen = (*reason == FinishReason::StopString).then(|| self.tokenizer.spell(&self.text));
        let seen = seen.and_then(Result::ok);
        let context = || [prompt, seen.as_ref().unwrap_or(&self.tokens)].concat();
        Totals {
            context: (self.kind == Kind::Templated).then(context),
            total_duration: self.clock.began.elapsed().as_nanos(),
            load_duration: self.clock.loading.as_nanos(),
            prompt_eval_count: usage.prompt_tokens,
            prompt_cached_count: usage.cached_tokens,
            prompt_eval_duration: timings.prompt.as_nanos(),
            eval_count: usage.generated_tokens,
            eval_duration: timings.generate.as_nanos(),
        }
    }
}

impl Format for Replies {
    fn whole(mut self, mut samples: Vec<Update>) -> impl Serialize {
        samples.pop().map(|sample| self.line(sample))
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        events.send(&self.line(update));
    }
}
