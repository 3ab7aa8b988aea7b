//! `POST /v1/chat/completions`.

use std::sync::Arc;

use logitbox_engine::Vocabulary;
use serde::Serialize;
use serde_json::{Value, json};

use super::envelope::{Choices, Envelope};
use crate::dialects::call::Call;
use crate::dialects::input;
use crate::dialects::job::{Job, Part, Prompted};
use crate::dialects::options::{Options, switched_logprobs};
use crate::dialects::shown::{Emissions, Logprobs, finish_reason};
use crate::error::ApiError;

pub(super) fn prepare(call: &Call) -> Result<(Job, Envelope<Chat>), ApiError> {
    let fields = &call.fields;
    let continues = fields.is_on("continue_final_message")?;
    if fields.get("add_generation_prompt")? == Some(false) && !continues {
        return Err(fields.refuse("add_generation_prompt", "false needs `continue_final_message`"));
    }
    let context = input::chat(fields, input::thinking(fields)?, continues)?;
    let model = call.model()?;
    let mut options = Options::read(call.dialect, fields, &model)?;
    options.logprobs = switched_logprobs(fields)?;
    let chat = Chat { vocabulary: options.logprobs.map(|_| Arc::clone(model.vocabulary())) };
    let prompt = Prompted::new(options.purpose().tokenize(&model, &context)?);
    let job = Job::new(call, model, options, vec![prompt])?;
    Envelope::new(call, &job, chat).map(|envelope| (job, envelope))
}

pub(super) struct Chat {
    /// With logprobs.
    vocabulary: Option<Arc<Vocabulary>>,
}

#[derive(Serialize)]
struct Choice {
    index: usize,
    #[serde(flatten)]
    body: Body,
    logprobs: Option<ContentLogprobs>,
    finish_reason: Option<&'static str>,
    #[serde(flatten)]
    emissions: Emissions,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    Message { role: &'static str, content: String, refusal: () },
    Delta { content: String },
}

#[derive(Serialize)]
struct ContentLogprobs {
    content: Vec<Logprobs>,
    refusal: (),
}

impl Choices for Chat {
    const ID_PREFIX: &str = "chatcmpl";
    const WHOLE: &str = "chat.completion";
    const CHUNK: &str = "chat.completion.chunk";

    fn opening(index: usize) -> Option<Value> {
        let delta = json!({"role": "assistant", "content": ""});
        Some(json!({"index": index, "delta": delta, "logprobs": null, "finish_reason": null}))
    }

    fn choice(&mut self, part: Part, is_streamed: bool) -> impl Serialize + use<> {
        let (role, content) = ("assistant", part.piece.text);
        Choice {
            index: part.index,
            body: match is_streamed {
                true => Body::Delta { content },
                false => Body::Message { role, content, refusal: () },
            },
            logprobs: self.vocabulary.as_ref().map(|vocabulary| ContentLogprobs {
                content: Logprobs::of_text(&part.piece.logprobs, vocabulary),
                refusal: (),
            }),
            finish_reason: part.summary.as_ref().map(finish_reason),
            emissions: part.piece.emitted.into(),
        }
    }
}
