//! `POST /v1/chat/completions`.

use std::sync::Arc;

use logitbox_chat::{Body, CallText, ReplyText};
use logitbox_engine::Vocabulary;
use serde::Serialize;
use serde_json::{Value, json};

use super::CONVENTIONS;
use super::envelope::{Choices, Envelope};
use crate::api::compat::Incoming;
use crate::api::compat::input;
use crate::api::compat::options::{Options, switched_logprobs};
use crate::api::compat::output::{Emissions, Logprobs, finish_reason};
use crate::error::ApiError;
use crate::service::{Job, Update};

pub(super) fn prepare(incoming: &Incoming) -> Result<(Job, Envelope<ChatChoices>), ApiError> {
    let fields = &incoming.fields;
    let continues = fields.is_on("continue_final_message")?;
    if fields.get("add_generation_prompt")? == Some(false) && !continues {
        return Err(fields.refuse("add_generation_prompt", "false needs `continue_final_message`"));
    }
    let conversation = Body::Conversation(input::conversation(fields, continues)?);
    let model = incoming.model()?;
    let mut settings = Options::read(&CONVENTIONS, fields, &model)?.settings;
    settings.logprobs = switched_logprobs(fields)?;
    let chat = ChatChoices {
        vocabulary: settings.logprobs.map(|_| Arc::clone(model.vocabulary())),
        is_split: match fields.get::<String>("reasoning_format")?.as_deref() {
            None | Some("auto" | "deepseek") => true,
            Some("none") => false,
            Some(_) => {
                return Err(
                    fields.refuse("reasoning_format", "it is not `auto`, `deepseek` or `none`")
                );
            }
        },
    };
    let prompt = model.prompt(conversation, settings.purpose(), "messages")?;
    if !chat.is_split && prompt.reply.tool_setup().is_some() {
        return Err(fields.refuse("reasoning_format", "`none` doesn't go with `tools`"));
    }
    let job = Job::new(&incoming.caller, model, settings, vec![prompt], fields.is_on("stream")?)?;
    Envelope::new(incoming, &job, chat).map(|envelope| (job, envelope))
}

pub(super) struct ChatChoices {
    /// With logprobs.
    vocabulary: Option<Arc<Vocabulary>>,
    /// Otherwise the reasoning stays in the content, with its tags.
    is_split: bool,
}

#[derive(Serialize)]
struct Choice {
    index: usize,
    #[serde(flatten)]
    said: Said,
    logprobs: Option<ContentLogprobs>,
    finish_reason: Option<&'static str>,
    #[serde(flatten)]
    emissions: Emissions,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Said {
    Message {
        role: &'static str,
        #[serde(flatten)]
        text: Text,
        refusal: (),
    },
    Delta(Text),
}

#[derive(Serialize)]
struct Text {
    /// Null where there are only calls.
    content: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    reasoning_content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
}

#[derive(Serialize)]
struct ContentLogprobs {
    content: Vec<Logprobs>,
    refusal: (),
}

impl Choices for ChatChoices {
    const ID_PREFIX: &str = "chatcmpl";
    const WHOLE: &str = "chat.completion";
    const CHUNK: &str = "chat.completion.chunk";

    fn opening(index: usize) -> Option<Value> {
        let delta = json!({"role": "assistant", "content": ""});
        Some(json!({"index": index, "delta": delta, "logprobs": null, "finish_reason": null}))
    }

    fn choice(&mut self, update: Update, is_streamed: bool) -> impl Serialize + use<> {
        let ReplyText { reasoning, answer, calls, .. } =
            if self.is_split { update.parts } else { ReplyText::unsplit(update.piece.text) };
        let text = Text {
            content: (!answer.is_empty() || calls.is_empty()).then_some(answer),
            reasoning_content: reasoning,
            tool_calls: calls.into_iter().map(|call| tool_call(call, is_streamed)).collect(),
        };
        Choice {
            index: update.index,
            said: match is_streamed {
                true => Said::Delta(text),
                false => Said::Message { role: "assistant", text, refusal: () },
            },
            logprobs: self.vocabulary.as_ref().map(|vocabulary| ContentLogprobs {
                content: Logprobs::of_text(&update.piece.logprobs, vocabulary),
                refusal: (),
            }),
            finish_reason: update.summary.as_ref().map(|summary| match finish_reason(summary) {
                "stop" if update.made_calls => "tool_calls",
                reason => reason,
            }),
            emissions: update.piece.emitted.into(),
        }
    }
}

/// Clients join the pieces of every field, so only a call's first has its id and name.
fn tool_call(
    CallText { index, id, name, is_first, arguments, .. }: CallText,
    is_streamed: bool,
) -> Value {
    let mut call = match is_first {
        true => {
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
        }
        false => json!({"function": {"arguments": arguments}}),
    };
    if is_streamed {
        call["index"] = index.into();
    }
    call
}
