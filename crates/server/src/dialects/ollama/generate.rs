//! `POST /api/generate` and `/api/chat`.

use std::time::Duration;

use logitbox_engine::{Context, Message, Prompt, Token};
use logitbox_models::Card;
use serde_json::Value;

use super::reply::{Kind, Replies, without_output};
use super::thinking::{Splitter, can_think};
use super::{keep_alive, load, shown_name};
use crate::config::KeepAlive;
use crate::dialects::call::Call;
use crate::dialects::fields::Fields;
use crate::dialects::job::{Job, Prompted};
use crate::dialects::options::{self, Options, switched_logprobs};
use crate::dialects::{delivery, input, unsupported};
use crate::error::ApiError;
use crate::http::Outcome;
use crate::native::token::Ids;
use crate::service::Model;

pub(super) async fn generate(call: Call) -> Outcome {
    let is_empty = call.fields.get::<String>("prompt")?.is_none_or(|prompt| prompt.is_empty());
    let kind = if call.fields.is_on("raw")? { Kind::Raw } else { Kind::Templated };
    answer(call, kind, is_empty).await
}

pub(super) async fn chat(call: Call) -> Outcome {
    let is_empty = call.fields.raw("messages").is_none_or(|list| *list == Value::Array(Vec::new()));
    answer(call, Kind::Chat, is_empty).await
}

async fn answer(call: Call, kind: Kind, is_empty: bool) -> Outcome {
    unsupported::refuse(&call.fields)?;
    match is_empty {
        true => call.answer(move |call| load_or_unload(call, kind)).await,
        false => delivery::generate(call, move |call| prepare(call, kind)).await,
    }
}

/// What a request without a prompt is for.
fn load_or_unload(call: &Call, kind: Kind) -> Result<impl serde::Serialize + use<>, ApiError> {
    let reason = if call.fields.get("keep_alive")? == Some(KeepAlive(Duration::ZERO)) {
        call.service.dismiss(call.model_name()?.as_deref())?;
        "unload"
    } else {
        let (model, _) = load(call)?;
        history(&call.fields, &model)?;
        keep_alive(call, &model)?;
        "load"
    };
    Ok(without_output(shown_name(call)?, kind, reason))
}

fn prepare(call: &Call, kind: Kind) -> Result<(Job, Replies), ApiError> {
    let (fields, (_, card)) = (&call.fields, call.describe()?);
    let with_options = fields.merged_with("options")?;
    let thinking = thinking(&with_options, &card)?;
    let (model, clock) = load(call)?;
    let mut options = Options::read(call.dialect, &with_options, &model)?;
    options.logprobs = switched_logprobs(&with_options)?;
    let context = match kind {
        Kind::Chat => input::chat(fields, thinking, true)?,
        _ => turn(fields, kind, &card, history(fields, &model)?, thinking)?,
    };
    let field = if kind == Kind::Chat { "messages" } else { "prompt" };
    let tokens = model.engine().tokenize_prompt(&context);
    let tokens = tokens
        .map_err(|e| ApiError::from(e).renamed("messages", field).renamed("prefill", field))?;
    let tokenizer = model.engine().tokenizer();
    let splits = kind != Kind::Raw && thinking != Some(false) && can_think(&card);
    let splitter = splits.then(|| tokenizer.detokenize(&tokens).map(|text| Splitter::after(&text)));
    let replies = Replies::new(shown_name(call)?, kind, clock, tokenizer, splitter.transpose()?);
    let job = Job::new(call, model, options, vec![Prompted::new(tokens)])?;
    keep_alive(call, &job.model)?;
    Ok((job, replies))
}

fn history(fields: &Fields, model: &Model) -> Result<Vec<Token>, ApiError> {
    Ids(fields.get("context")?.unwrap_or_default()).tokens("context", model.vocabulary())
}

/// The `prompt`, after the conversation so far.
fn turn(
    fields: &Fields,
    kind: Kind,
    card: &Card,
    history: Vec<Token>,
    thinking: Option<bool>,
) -> Result<Context, ApiError> {
    let prompt: String = fields.required("prompt")?;
    let system = fields.get("system")?.filter(|system: &String| !system.is_empty());
    if kind == Kind::Raw && (system.is_some() || !history.is_empty()) {
        return Err(fields.refuse("raw", "it doesn't go with `system` or `context`"));
    }
    if kind == Kind::Raw || card.chat_template().is_none() {
        if system.is_some() {
            return Err(fields.refuse("system", "the model has no chat template to put it in"));
        }
        if history.is_empty() {
            return Ok(Context::text(prompt));
        }
        let mut context = Context::new(Prompt::Tokens(history));
        context.prefill = prompt;
        return Ok(context);
    }
    let system = system.map(|text| Message::new("system", text));
    let messages = system.into_iter().chain([Message::new("user", prompt)]).collect();
    let mut context = Context::new(Prompt::Chat { messages, thinking });
    context.history = history;
    Ok(context)
}

fn thinking(fields: &Fields, card: &Card) -> Result<Option<bool>, ApiError> {
    let refuse = |why| Err(fields.refuse("think", why));
    if fields.raw("think").is_some_and(Value::is_string) {
        return refuse("levels are not supported; the plugin `thinking-budget` sets a limit");
    }
    match (fields.get("think")?, options::format(fields)?) {
        (Some(true), _) if !can_think(card) => refuse("the model does not support thinking"),
        (Some(true), Some(_)) => {
            refuse("`format` holds from the first token, so it leaves no room")
        }
        (None, Some(_)) if can_think(card) => Ok(Some(false)),
        (thinking, _) => Ok(thinking),
    }
}
