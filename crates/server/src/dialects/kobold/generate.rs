//! `POST /api/v1/generate` and `/api/extra/generate/stream`.

use std::sync::Arc;

use axum::Extension;
use futures_util::StreamExt;
use logitbox_engine::{Piece, Summary, Vocabulary};
use serde::Serialize;
use serde_json::json;

use super::abort::Running;
use crate::dialects::call::Call;
use crate::dialects::delivery::{Events, Format, deliver};
use crate::dialects::input;
use crate::dialects::job::{Job, Part, Prompted};
use crate::dialects::options::Options;
use crate::dialects::shown::{Emissions, Logprobs, finish_reason};
use crate::error::ApiError;
use crate::http::{Outcome, blocking};

/// KoboldCpp's `logprobs` is a switch, with this many alternatives.
const ALTERNATIVES: usize = 5;

pub(super) async fn answer(
    Extension(running): Extension<Arc<Running>>,
    call: Call,
    is_streamed: bool,
) -> Outcome {
    let aborted = running.enter(&call)?;
    let streamed = is_streamed.then_some(call.dialect);
    let (job, format) = blocking(move || prepare(&call)).await?;
    deliver(job.run().take_until(aborted).boxed(), format, streamed).await
}

fn prepare(call: &Call) -> Result<(Job, Results), ApiError> {
    let (fields, model) = (&call.fields, call.model()?);
    let mut options = Options::read(call.dialect, fields, &model)?;
    options.logprobs = fields.is_on("logprobs")?.then_some(ALTERNATIVES);
    let memory: String = fields.get("memory")?.unwrap_or_default();
    let prompt = json!(memory + &fields.required::<String>("prompt")?);
    let add_special = fields.any(&["add_bos_token"], true)?;
    let tokens = input::tokens("prompt", &prompt, add_special, &model, options.purpose())?;
    let results = Results {
        vocabulary: options.logprobs.map(|_| Arc::clone(model.vocabulary())),
        keeps_stop: !fields.any(&["trim_stop"], true)?,
        prompt_tokens: tokens.len(),
        has_ended: false,
    };
    Ok((Job::new(call, model, options, vec![Prompted::new(tokens)])?, results))
}

struct Results {
    /// With logprobs.
    vocabulary: Option<Arc<Vocabulary>>,
    keeps_stop: bool,
    prompt_tokens: usize,
    has_ended: bool,
}

#[derive(Serialize)]
struct Reply {
    results: [Output; 1],
}

#[derive(Serialize)]
struct Output {
    #[serde(flatten)]
    text: Text,
    finish_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<Content>,
    #[serde(flatten)]
    emissions: Emissions,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Text {
    Whole { text: String, prompt_tokens: usize, completion_tokens: usize },
    Streamed { token: String },
}

#[derive(Serialize)]
struct Content {
    content: Vec<Logprobs>,
}

impl Results {
    fn output(&self, mut piece: Piece, summary: Option<&Summary>, is_streamed: bool) -> Output {
        let stop = summary.and_then(|summary| summary.stop_string.as_deref());
        piece.text.extend(stop.filter(|_| self.keeps_stop));
        let (prompt_tokens, completion_tokens) = (self.prompt_tokens, piece.tokens.len());
        Output {
            text: match is_streamed {
                true => Text::Streamed { token: piece.text },
                false => Text::Whole { text: piece.text, prompt_tokens, completion_tokens },
            },
            finish_reason: summary.map(finish_reason),
            logprobs: (self.vocabulary.as_ref()).map(|vocabulary| Content {
                content: Logprobs::of_text(&piece.logprobs, vocabulary),
            }),
            emissions: piece.emitted.into(),
        }
    }
}

/// An aborted generation has no summary, and ends as if it had stopped by itself.
impl Format for Results {
    fn whole(self, mut samples: Vec<Part>) -> impl Serialize {
        let (piece, summary) =
            samples.pop().map(|part| (part.piece, part.summary)).unwrap_or_default();
        let mut output = self.output(piece, summary.as_ref(), false);
        output.finish_reason.get_or_insert("stop");
        Reply { results: [output] }
    }

    fn stream(&mut self, part: Part, events: &mut Events) {
        self.has_ended = part.summary.is_some();
        events.send(&self.output(part.piece, part.summary.as_ref(), true));
    }

    fn close(&mut self, events: &mut Events) {
        if !self.has_ended {
            events.send(&json!({"token": "", "finish_reason": "stop"}));
        }
    }
}
