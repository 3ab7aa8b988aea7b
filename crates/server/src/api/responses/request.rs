//! `POST /v1/responses`.

use logitbox_chat::{Body, Conversation, Message, Role, ToolCall};
use serde_json::{Map, Value};

use super::CONVENTIONS;
use super::reply::Replies;
use crate::api::compat::fields::Fields;
use crate::api::compat::options::Options;
use crate::api::compat::tools::{self, Hosted};
use crate::api::compat::{Incoming, input};
use crate::error::{ApiError, quoted};
use crate::service::Job;

const NOTHING_IS_STORED: &str =
    "nothing is stored here, so send the whole conversation in `input`, with `store: false`";

pub(super) fn prepare(incoming: &Incoming) -> Result<(Job, Replies), ApiError> {
    let fields = &incoming.fields;
    refuse_unsupported(fields)?;
    let conversation = Conversation {
        messages: messages(fields)?,
        tools: tools::read(fields, Hosted::Skipped)?,
        ..input::chat_options(fields)?
    };
    let model = incoming.model()?;
    let settings = Options::read(&CONVENTIONS, fields, &model)?.settings;
    let replies = Replies::new(incoming.shown_model(&model)?, fields, &conversation.tools);
    let prompt = model.prompt(Body::Conversation(conversation), settings.purpose(), "input")?;
    Ok((
        Job::new(&incoming.caller, model, settings, vec![prompt], fields.is_on("stream")?)?,
        replies,
    ))
}

fn refuse_unsupported(fields: &Fields) -> Result<(), ApiError> {
    let stored = ["previous_response_id", "conversation", "prompt", "background"];
    if let Some(name) =
        stored.iter().find(|name| fields.raw(name).is_some_and(|value| value != false))
    {
        return Err(fields.refuse(name, NOTHING_IS_STORED));
    }
    let included: Vec<String> = fields.get("include")?.unwrap_or_default();
    if fields.any(&["top_logprobs"], 0_u64)? > 0
        || included.iter().any(|name| name.ends_with(".logprobs"))
    {
        let field = fields.path_of(&["top_logprobs", "include"]);
        return Err(ApiError::invalid(&field, "logprobs are only given by /v1/chat/completions"));
    }
    Ok(())
}

fn messages(fields: &Fields) -> Result<Vec<Message>, ApiError> {
    let instructions = fields.get("instructions")?.filter(|text: &String| !text.is_empty());
    let mut messages = Vec::from_iter(instructions.map(|text| Message::new(Role::System, text)));
    if !fields.raw("input").is_some_and(Value::is_array) {
        messages.push(Message::new(Role::User, fields.required::<String>("input")?));
        return Ok(messages);
    }
    for item in fields.objects("input")? {
        let Some(next) = message(item)? else {
            continue;
        };
        // One turn of the assistant comes as several items: its reasoning, its text and each call.
        match messages
            .last_mut()
            .filter(|last| last.role == Role::Assistant && next.role == Role::Assistant)
        {
            Some(last)
                if next.reasoning.is_empty()
                    && (last.content.is_empty() || next.content.is_empty()) =>
            {
                last.content += &next.content;
                last.calls.extend(next.calls);
            }
            _ => messages.push(next),
        }
    }
    Ok(messages)
}

fn message(item: Fields) -> Result<Option<Message>, ApiError> {
    let (kind, reply) = (item.get::<String>("type")?, Message::new(Role::Assistant, ""));
    Ok(Some(match kind.as_deref().unwrap_or("message") {
        "message" => Message::new(input::role(&item)?, input::text(&item, "content")?),
        "reasoning" => {
            let texts = [input::text(&item, "content")?, input::text(&item, "summary")?];
            return Ok(texts
                .into_iter()
                .find(|text| !text.is_empty())
                .map(|text| reply.with_reasoning(text)));
        }
        "function_call" => Message { calls: vec![tools::call(item)?], ..reply },
        "custom_tool_call" => {
            let arguments = Map::from_iter([("input".into(), item.required("input")?)]);
            Message { calls: vec![ToolCall { arguments, ..tools::call(item)? }], ..reply }
        }
        "function_call_output" | "custom_tool_call_output" => Message {
            call_id: item.required("call_id")?,
            ..Message::new(Role::Tool, tools::result(&item, "output")?)
        },
        // A turn is whole without its reasoning, which most clients don't send back at all.
        "item_reference" if item.required::<String>("id")?.starts_with("rs_") => return Ok(None),
        "item_reference" => return Err(item.refuse("type", NOTHING_IS_STORED)),
        kind => return Err(item.refuse("type", format!("{} is not supported", quoted(kind)))),
    }))
}
