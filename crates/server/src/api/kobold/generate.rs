//! `POST /api/v1/generate` and `/api/extra/generate/stream`.

use std::sync::Arc;

use axum::Extension;
use logitbox_chat::{Body, PromptSource};
use logitbox_engine::{Piece, Summary, Vocabulary};
use serde::Serialize;
use serde_json::json;
use tokio::sync::oneshot::Receiver;

use super::CONVENTIONS;
use super::abort::Running;
use crate::api::compat::options::Options;
use crate::api::compat::output::{Emissions, Logprobs, finish_reason};
use crate::api::compat::{Incoming, unsupported};
use crate::api::delivery::{Events, Format};
use crate::error::ApiError;
use crate::http::Outcome;
use crate::service::{Job, Update};

/// KoboldCpp's `logprobs` is a switch, with this many alternatives.
const ALTERNATIVES: usize = 5;

pub(super) async fn answer(
    Extension(running): Extension<Arc<Running>>,
    incoming: Incoming,
    is_streamed: bool,
) -> Outcome {
    let aborted = running.enter(&incoming)?;
    incoming.generate(move |incoming| prepare(incoming, is_streamed, aborted)).await
}

fn prepare(
    incoming: &Incoming,
    is_streamed: bool,
    aborted: Receiver<()>,
) -> Result<(Job, Results), ApiError> {
    let (fields, model) = (&incoming.fields, incoming.model()?);
    unsupported::refuse_tools(fields)?;
    let mut settings = Options::read(&CONVENTIONS, fields, &model)?.settings;
    settings.logprobs = fields.is_on("logprobs")?.then_some(ALTERNATIVES);
    let memory: String = fields.get("memory")?.unwrap_or_default();
    let text = Body::Text(memory + &fields.required::<String>("prompt")?);
    let add_special = fields.any(&["add_bos_token"], true)?;
    let prompt =
        model.prompt(PromptSource { add_special, ..text.into() }, settings.purpose(), "prompt")?;
    let results = Results {
        vocabulary: settings.logprobs.map(|_| Arc::clone(model.vocabulary())),
        keeps_stop: !fields.any(&["trim_stop"], true)?,
        prompt_tokens: prompt.tokens.len(),
        has_ended: false,
    };
    let mut job = Job::new(&incoming.caller, model, settings, vec![prompt], is_streamed)?;
    job.until = Some(aborted);
    Ok((job, results))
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
    fn whole(self, mut samples: Vec<Update>) -> impl Serialize {
        let (piece, summary) =
            samples.pop().map(|update| (update.piece, update.summary)).unwrap_or_default();
        let mut output = self.output(piece, summary.as_ref(), false);
        output.finish_reason.get_or_insert("stop");
        Reply { results: [output] }
    }

    fn stream(&mut self, update: Update, events: &mut Events) {
        self.has_ended = update.summary.is_some();
        events.send(&self.output(update.piece, update.summary.as_ref(), true));
    }

    fn close(&mut self, events: &mut Events) {
        if !self.has_ended {
            events.send(&json!({"token": "", "finish_reason": "stop"}));
        }
    }
}
