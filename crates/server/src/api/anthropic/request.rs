//! `POST /v1/messages` and `/v1/messages/count_tokens`.

use logitbox_chat::{Body, Conversation, Message, Role};
use serde_json::{Value, json};

use super::CONVENTIONS;
use super::reply::Replies;
use crate::api::compat::fields::Fields;
use crate::api::compat::options::Options;
use crate::api::compat::tools::{self, Hosted};
use crate::api::compat::{Incoming, input};
use crate::error::ApiError;
use crate::service::{Job, Lease, Purpose};

pub(super) fn prepare(incoming: &Incoming) -> Result<(Job, Replies), ApiError> {
    let (fields, model) = (&incoming.fields, incoming.model()?);
    let mut settings = Options::read(&CONVENTIONS, fields, &model)?.settings;
    let prompt = model.prompt(conversation(fields, &model)?, settings.purpose(), "messages")?;
    let budget = fields.object("thinking")?.get("budget_tokens")?;
    settings.limit_reasoning(
        budget.filter(|_| prompt.reply.tags().is_some()),
        "thinking.budget_tokens",
    );
    let replies = Replies::new(incoming.shown_model(&model)?, prompt.tokens.len());
    Ok((
        Job::new(&incoming.caller, model, settings, vec![prompt], fields.is_on("stream")?)?,
        replies,
    ))
}

pub(super) fn count_tokens(incoming: &Incoming) -> Result<Value, ApiError> {
    let model = incoming.model()?;
    let prompt =
        model.prompt(conversation(&incoming.fields, &model)?, Purpose::Show, "messages")?;
    Ok(json!({"input_tokens": prompt.tokens.len()}))
}

fn conversation(fields: &Fields, model: &Lease) -> Result<Body, ApiError> {
    let system = without_stamp(input::text(fields, "system")?);
    let mut messages =
        Vec::from_iter((!system.is_empty()).then(|| Message::new(Role::System, system)));
    for message in fields.objects("messages")? {
        add_message(&message, &mut messages)?;
    }
    let options = input::chat_options(fields)?;
    let is_settled = !options.variables.is_empty()
        || model.preset.as_ref().is_some_and(|preset| preset.sets_reasoning());
    // Here a model reasons only when it is asked to.
    let thinking = match fields.object("thinking")?.get::<String>("type")? {
        Some(kind) => Some(kind != "disabled"),
        None => (!is_settled).then_some(false),
    };
    Ok(Body::Conversation(Conversation {
        messages,
        continues: true,
        thinking,
        effort: fields.object("output_config")?.get("effort")?,
        tools: tools::read(fields, Hosted::Refused)?,
        ..options
    }))
}

/// Each result in it becomes a message of its own, before the rest.
fn add_message(fields: &Fields, messages: &mut Vec<Message>) -> Result<(), ApiError> {
    let (role, count) = (input::role(fields)?, messages.len());
    if !fields.raw("content").is_some_and(Value::is_array) {
        messages.push(Message::new(role, fields.required::<String>("content")?));
        return Ok(());
    }
    let (mut texts, mut thoughts, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for block in fields.objects("content")? {
        match block.required::<String>("type")?.as_str() {
            "thinking" => thoughts.push(block.required::<String>("thinking")?),
            // Only Anthropic's own models can read it.
            "redacted_thinking" => {}
            "tool_use" => calls.push(tools::call(block)?),
            "tool_result" => {
                let prefix = if block.is_on("is_error")? { "Error: " } else { "" };
                let result = Message::new(
                    Role::Tool,
                    format!("{prefix}{}", tools::result(&block, "content")?),
                );
                messages.push(Message { call_id: block.required("tool_use_id")?, ..result });
            }
            _ => texts.push(input::text_part(&block)?),
        }
    }
    let rest = Message {
        calls,
        ..Message::new(role, texts.join("\n")).with_reasoning(thoughts.join("\n"))
    };
    messages.extend((!rest.is_empty() || messages.len() == count).then_some(rest));
    Ok(())
}

/// Claude Code's system prompt begins with a stamp that is new in each request, so that none would find its cache.
fn without_stamp(mut system: String) -> String {
    let header =
        system.lines().next().filter(|line| line.starts_with("x-anthropic-billing-header:"));
    if let Some(start) = header.and_then(|line| line.find("cch=")).map(|at| at + "cch=".len()) {
        let length = system[start..].bytes().take_while(u8::is_ascii_alphanumeric).count();
        system.replace_range(start..start + length, "00000");
    }
    system
}
