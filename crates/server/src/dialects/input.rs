//! Prompts and messages, as tokens.

use logitbox_engine::{Context, Message, Prompt, Token};
use serde_json::Value;

use super::fields::Fields;
use super::job::Prompted;
use super::unsupported;
use crate::error::{ApiError, quoted};
use crate::limits::MAX_BATCH;
use crate::native::token::Ids;
use crate::service::{Model, Purpose};

/// The entries of a field that holds one prompt or a list. A list with a token id in it is one prompt.
pub(super) fn batch<'a>(fields: &'a Fields, name: &str) -> Result<&'a [Value], ApiError> {
    let entries = match fields.raw(name) {
        None => return Err(fields.refuse(name, "it is required")),
        Some(Value::Array(list)) if !list.iter().any(Value::is_number) => list.as_slice(),
        Some(one) => std::slice::from_ref(one),
    };
    match entries.len() {
        1..=MAX_BATCH => Ok(entries),
        count => Err(fields.refuse(name, format!("give 1 to {MAX_BATCH}, not {count}"))),
    }
}

/// The prompts of a text completion. One that is too long is refused before the next is tokenized.
pub(super) fn prompts(
    fields: &Fields,
    model: &Model,
    purpose: Purpose,
) -> Result<Vec<Prompted>, ApiError> {
    let add_special = fields.any(&["add_bos_token", "add_special_tokens"], true)?;
    let prompted = |prompt: &Value| {
        let text = prompt.as_str().map(str::to_owned);
        let tokens = tokens("prompt", prompt, add_special, model, purpose)?;
        purpose.check_length(model, &tokens)?;
        Ok(Prompted { text, ..Prompted::new(tokens) })
    };
    batch(fields, "prompt")?.iter().map(prompted).collect()
}

/// Of a text, in which control tokens are parsed, or of a list of token ids and such texts.
pub(super) fn tokens(
    field: &'static str,
    prompt: &Value,
    add_special: bool,
    model: &Model,
    purpose: Purpose,
) -> Result<Vec<Token>, ApiError> {
    let parts = match prompt {
        Value::String(_) => std::slice::from_ref(prompt),
        Value::Array(parts) => parts.as_slice(),
        _ => return Err(ApiError::invalid(field, "expected text or a list of token ids")),
    };
    let mut tokens = Vec::new();
    for (place, run) in parts.chunk_by(|a, b| !a.is_string() && !b.is_string()).enumerate() {
        tokens.extend(match run {
            [Value::String(text)] => {
                let mut context = Context::text(text);
                context.add_special = add_special && place == 0;
                if purpose == Purpose::Evaluate {
                    model.engine().check_worth_counting(&tokens)?;
                }
                let tokens = purpose.tokenize(model, &context);
                tokens.map_err(|error| ApiError::from(error).renamed("prompt", field))?
            }
            ids => Ids(ids.to_vec()).tokens(field, model.vocabulary())?,
        });
    }
    Ok(tokens)
}

/// With `continues`, a last message of the assistant is the start of its reply.
pub(super) fn chat(
    fields: &Fields,
    thinking: Option<bool>,
    continues: bool,
) -> Result<Context, ApiError> {
    let messages = fields.objects("messages")?;
    let mut messages = messages.iter().map(message).collect::<Result<Vec<_>, _>>()?;
    let begun = messages.pop_if(|last| continues && last.role == "assistant");
    let mut context = Context::new(Prompt::Chat { messages, thinking });
    context.prefill = begun.map(|message| message.content).unwrap_or_default();
    Ok(context)
}

/// Whether the template is to let the model think, as OpenAI's and llama-server's clients say it.
pub(super) fn thinking(fields: &Fields) -> Result<Option<bool>, ApiError> {
    let variables = fields.object("chat_template_kwargs")?;
    if let Some(name) = variables.names().find(|name| *name != "enable_thinking") {
        return Err(variables.refuse(name, "only `enable_thinking` is supported"));
    }
    match fields.get::<String>("reasoning_effort")?.as_deref() {
        None => variables.get("enable_thinking"),
        Some("none") => Ok(Some(false)),
        Some(_) => {
            let why = "only \"none\" is supported; the plugin `thinking-budget` sets a limit";
            Err(fields.refuse("reasoning_effort", why))
        }
    }
}

fn message(fields: &Fields) -> Result<Message, ApiError> {
    unsupported::refuse(fields)?;
    let role = fields.required::<String>("role")?.to_ascii_lowercase();
    let text = |part: &Fields| match part.required::<String>("type")?.as_str() {
        "text" => part.required::<String>("text"),
        kind => Err(part.refuse("type", format!("only text is supported, not {}", quoted(kind)))),
    };
    let content = match fields.raw("content") {
        Some(Value::Array(_)) => {
            fields.objects("content")?.iter().map(text).collect::<Result<Vec<_>, _>>()?.join("\n")
        }
        _ => fields.get("content")?.unwrap_or_default(),
    };
    // OpenAI's newer name for it, which few templates know.
    Ok(Message::new(if role == "developer" { "system" } else { &role }, content))
}
