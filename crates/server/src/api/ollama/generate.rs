//! `POST /api/generate` and `/api/chat`.

use std::time::Duration;

use logitbox_chat::{Body, Conversation, Effort, Message, PromptSource, Role};
use logitbox_engine::Token;
use serde_json::Value;

use super::reply::{Kind, Replies, without_output};
use super::{CONVENTIONS, keep_alive, load, reasons, shown_name};
use crate::api::compat::fields::Fields;
use crate::api::compat::options::{Options, switched_logprobs};
use crate::api::compat::{Incoming, input, unsupported};
use crate::api::tokens::Ids;
use crate::config::KeepAlive;
use crate::error::{ApiError, Code};
use crate::http::Outcome;
use crate::service::{Job, LoadedModel, Offered};

pub(super) async fn generate(incoming: Incoming) -> Outcome {
    let is_empty = incoming.fields.get::<String>("prompt")?.is_none_or(|prompt| prompt.is_empty());
    let kind = if incoming.fields.is_on("raw")? { Kind::Raw } else { Kind::Templated };
    answer(incoming, kind, is_empty).await
}

pub(super) async fn chat(incoming: Incoming) -> Outcome {
    let is_empty =
        incoming.fields.raw("messages").is_none_or(|list| *list == Value::Array(Vec::new()));
    answer(incoming, Kind::Chat, is_empty).await
}

async fn answer(incoming: Incoming, kind: Kind, is_empty: bool) -> Outcome {
    unsupported::refuse(&incoming.fields)?;
    match is_empty {
        true => incoming.answer(move |incoming| load_or_unload(incoming, kind)).await,
        false => incoming.generate(move |incoming| prepare(incoming, kind)).await,
    }
}

/// What a request without a prompt is for.
fn load_or_unload(
    incoming: &Incoming,
    kind: Kind,
) -> Result<impl serde::Serialize + use<>, ApiError> {
    let reason = if incoming.fields.get("keep_alive")? == Some(KeepAlive(Duration::ZERO)) {
        if !incoming.caller.may_unload() {
            let message = "this key may not unload a model; the operator can set its `unload`";
            return Err(ApiError::new(Code::UnloadNotAllowed, message));
        }
        incoming.chosen()?.listing.dismiss();
        "unload"
    } else {
        let (model, _) = load(incoming)?;
        history(&incoming.fields, &model)?;
        keep_alive(incoming, &model)?;
        "load"
    };
    Ok(without_output(shown_name(incoming)?, kind, reason))
}

fn prepare(incoming: &Incoming, kind: Kind) -> Result<(Job, Replies), ApiError> {
    let (fields, (Offered { listing, .. }, card)) = (&incoming.fields, incoming.describe()?);
    let with_options = fields.merged_with("options")?;
    let chat = input::chat_options(&with_options)?;
    let is_asked =
        chat.thinking == Some(true) || chat.effort.is_some_and(|level| level != Effort::None);
    if is_asked && !reasons(&listing, &card) {
        return Err(fields.refuse("think", "the model does not support thinking"));
    }
    let (model, clock) = load(incoming)?;
    let mut settings = Options::read(&CONVENTIONS, &with_options, &model)?.settings;
    settings.logprobs = switched_logprobs(&with_options)?;
    let (field, source) = match kind {
        Kind::Chat => {
            ("messages", Body::Conversation(input::conversation(&with_options, true)?).into())
        }
        _ => {
            unsupported::refuse_tools(&with_options)?;
            let chat = (kind != Kind::Raw && listing.template(&card).is_some()).then_some(chat);
            ("prompt", turn(fields, kind, history(fields, &model)?, chat)?)
        }
    };
    let prompt = model.prompt(source, settings.purpose(), field)?;
    let replies = Replies::new(shown_name(incoming)?, kind, clock, model.engine().tokenizer());
    let job =
        Job::new(&incoming.caller, model, settings, vec![prompt], fields.any(&["stream"], true)?)?;
    keep_alive(incoming, &job.model)?;
    Ok((job, replies))
}

fn history(fields: &Fields, model: &LoadedModel) -> Result<Vec<Token>, ApiError> {
    Ids(fields.get("context")?.unwrap_or_default()).tokens("context", model.vocabulary())
}

/// The `prompt`, after the conversation so far. Without `chat`, no template is used.
fn turn(
    fields: &Fields,
    kind: Kind,
    history: Vec<Token>,
    chat: Option<Conversation>,
) -> Result<PromptSource, ApiError> {
    let prompt: String = fields.required("prompt")?;
    let system = fields.get("system")?.filter(|system: &String| !system.is_empty());
    if kind == Kind::Raw && (system.is_some() || !history.is_empty()) {
        return Err(fields.refuse("raw", "it doesn't go with `system` or `context`"));
    }
    Ok(match chat {
        Some(chat) => {
            let system = system.map(|text| Message::new(Role::System, text));
            let messages = system.into_iter().chain([Message::new(Role::User, prompt)]).collect();
            Body::Conversation(Conversation { history, messages, ..chat }).into()
        }
        None if system.is_some() => {
            return Err(fields.refuse("system", "the model has no chat template to put it in"));
        }
        None if history.is_empty() => Body::Text(prompt).into(),
        None => PromptSource { prefill: prompt, ..Body::Tokens(history).into() },
    })
}
