//! Prompts and messages, as tokens.

use logitbox_chat::{Body, Conversation, Effort, Message, PromptSource, Role};
use logitbox_engine::Token;
use serde_json::Value;

use super::fields::Fields;
use super::tools::{self, Hosted};
use super::unsupported;
use crate::api::tokens::Ids;
use crate::error::{ApiError, quoted};
use crate::limits::MAX_BATCH;
use crate::service::{Lease, Prompted, Purpose};

/// The entries of a field that holds one prompt or a list. A list with a token id in it is one prompt.
pub fn batch<'a>(fields: &'a Fields, name: &str) -> Result<&'a [Value], ApiError> {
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
pub fn prompts(
    fields: &Fields,
    model: &Lease,
    purpose: Purpose,
) -> Result<Vec<Prompted>, ApiError> {
    unsupported::refuse_tools(fields)?;
    let add_special = fields.any(&["add_bos_token", "add_special_tokens"], true)?;
    let prompted = |prompt: &Value| {
        let tokens = tokens("prompt", prompt, add_special, model, purpose)?;
        model.check_length(&tokens, purpose)?;
        let text = prompt.as_str().map(str::to_owned);
        Ok(Prompted { text, ..model.prompt(Body::Tokens(tokens), purpose, "prompt")? })
    };
    batch(fields, "prompt")?.iter().map(prompted).collect()
}

/// Of a text, in which control tokens are parsed, or of a list of token ids and such texts.
pub fn tokens(
    field: &'static str,
    prompt: &Value,
    add_special: bool,
    model: &Lease,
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
                if purpose == Purpose::Evaluate {
                    model.engine().check_worth_counting(&tokens)?;
                }
                let add_special = add_special && place == 0;
                let source = PromptSource { add_special, ..Body::Text(text.clone()).into() };
                model.prompt(source, purpose, field)?.tokens
            }
            ids => Ids(ids.to_vec()).tokens(field, model.vocabulary())?,
        });
    }
    Ok(tokens)
}

/// With `continues`, a last message of the assistant is the start of its reply.
pub fn conversation(fields: &Fields, continues: bool) -> Result<Conversation, ApiError> {
    let messages = fields.objects("messages")?.iter().map(message).collect::<Result<_, _>>()?;
    Ok(Conversation {
        messages,
        continues,
        tools: tools::read(fields, Hosted::Refused)?,
        ..chat_options(fields)?
    })
}

/// A conversation without messages. Ollama's `think` is a switch or an effort.
pub fn chat_options(fields: &Fields) -> Result<Conversation, ApiError> {
    let is_effort = fields.raw("think").is_some_and(Value::is_string);
    let nested =
        fields.raw("reasoning").is_some_and(Value::is_object).then(|| fields.object("reasoning"));
    let nested: Option<Effort> = nested.transpose()?.unwrap_or_default().get("effort")?;
    Ok(Conversation {
        thinking: if is_effort { None } else { fields.get("think")? },
        effort: fields.get(if is_effort { "think" } else { "reasoning_effort" })?.or(nested),
        variables: fields.get("chat_template_kwargs")?.unwrap_or_default(),
        ..Conversation::default()
    })
}

fn message(fields: &Fields) -> Result<Message, ApiError> {
    unsupported::refuse(fields)?;
    let role = role(fields)?;
    Ok(Message {
        role,
        content: if role == Role::Tool {
            tools::result(fields, "content")?
        } else {
            text(fields, "content")?
        },
        reasoning: fields.any(&["reasoning_content", "reasoning", "thinking"], String::new())?,
        calls: fields
            .objects("tool_calls")?
            .into_iter()
            .map(tools::call)
            .collect::<Result<_, _>>()?,
        call_id: fields.get("tool_call_id")?.unwrap_or_default(),
        tool_name: fields.get("tool_name")?.or(fields.get("name")?).unwrap_or_default(),
    })
}

pub fn role(message: &Fields) -> Result<Role, ApiError> {
    message.required::<String>("role")?.parse().map_err(|why| message.refuse("role", why))
}

/// Of a field that holds a text or a list of parts.
pub fn text(fields: &Fields, name: &str) -> Result<String, ApiError> {
    match fields.raw(name) {
        Some(Value::Array(_)) => Ok(fields
            .objects(name)?
            .iter()
            .map(text_part)
            .collect::<Result<Vec<_>, _>>()?
            .join("\n")),
        _ => Ok(fields.get(name)?.unwrap_or_default()),
    }
}

pub fn text_part(part: &Fields) -> Result<String, ApiError> {
    match part.required::<String>("type")?.as_str() {
        "text" | "input_text" | "output_text" | "reasoning_text" | "summary_text" => {
            part.required("text")
        }
        kind => Err(part.refuse("type", format!("only text is supported, not {}", quoted(kind)))),
    }
}
