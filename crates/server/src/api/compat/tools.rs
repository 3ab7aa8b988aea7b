//! Tools, the choice among them and earlier calls. The APIs differ so little here that one reader takes them all.

use logitbox_chat::{Choice, Tool, ToolCall, Tools, check_tool_name};
use serde_json::{Map, Value};

use super::fields::Fields;
use super::input;
use crate::error::{ApiError, quoted};
use crate::limits::MAX_TOOLS;

/// What becomes of a tool that isn't a function, such as a provider's web search.
#[derive(Clone, Copy, PartialEq)]
pub enum Hosted {
    Refused,
    Skipped,
}

pub fn read(fields: &Fields, hosted: Hosted) -> Result<Tools, ApiError> {
    let mut tools =
        Tools { is_single: !fields.any(&["parallel_tool_calls"], true)?, ..Tools::default() };
    let entries = fields.objects("tools")?;
    if entries.len() > MAX_TOOLS {
        return Err(
            fields.refuse("tools", format!("{} are over the limit of {MAX_TOOLS}", entries.len()))
        );
    }
    for entry in entries {
        match entry.get::<String>("type")?.as_deref() {
            // Anthropic's name for a function is OpenAI's for a tool that takes free text.
            Some("custom") if entry.raw("input_schema").is_some() => {
                tools.listed.push(tool(&entry)?)
            }
            None | Some("function") => tools.listed.push(tool(&function(entry)?)?),
            Some(_) if hosted == Hosted::Skipped => {}
            Some(kind) => {
                return Err(entry.refuse(
                    "type",
                    format!("only functions are supported, not {}", quoted(kind)),
                ));
            }
        }
    }
    choose(fields, &mut tools)?;
    let is_listed = |name: &&String| tools.listed.iter().any(|tool| tool.name == **name);
    if let Some(name) = tools.among.iter().flatten().find(|name| !is_listed(name)) {
        return Err(fields.refuse("tool_choice", format!("there is no tool {}", quoted(name))));
    }
    if tools.listed.is_empty() && tools.choice == Choice::Required {
        return Err(fields.refuse("tool_choice", "it needs `tools`, with a function among them"));
    }
    Ok(tools)
}

/// Its arguments are an object, or the JSON of one.
pub fn call(entry: Fields) -> Result<ToolCall, ApiError> {
    let id = entry.get("call_id")?.or(entry.get("id")?).unwrap_or_default();
    let function = function(entry)?;
    let field = if function.raw("input").is_some() { "input" } else { "arguments" };
    let arguments = match function.raw(field) {
        Some(Value::String(json)) if json.trim().is_empty() => Map::new(),
        // Clients send back a call that was cut short, with an error as its result.
        Some(Value::String(json)) => serde_json::from_str(json)
            .unwrap_or_else(|_| Map::from_iter([("INVALID_JSON".into(), json.as_str().into())])),
        _ => function.get(field)?.unwrap_or_default(),
    };
    Ok(ToolCall { id, name: name(&function)?, arguments })
}

/// The text of a result. The model asked for it and it stays in the history, so it is told of a picture, not refused one.
pub fn result(fields: &Fields, name: &str) -> Result<String, ApiError> {
    if !fields.raw(name).is_some_and(Value::is_array) {
        return input::text(fields, name);
    }
    let text = |part: &Fields| match part.required::<String>("type")? {
        kind if kind.ends_with("text") => input::text_part(part),
        kind => Ok(format!("[{kind:.40} left out: only text can be shown]")),
    };
    Ok(fields.objects(name)?.iter().map(text).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

/// Some APIs put a function's fields one level down.
fn function(entry: Fields) -> Result<Fields, ApiError> {
    if entry.raw("function").is_some() { entry.object("function") } else { Ok(entry) }
}

fn name(function: &Fields) -> Result<String, ApiError> {
    let name: String = function.required("name")?;
    check_tool_name(&name).map_err(|why| function.refuse("name", why))?;
    Ok(name)
}

fn tool(function: &Fields) -> Result<Tool, ApiError> {
    Ok(Tool {
        name: name(function)?,
        description: function.get("description")?.unwrap_or_default(),
        parameters: function.raw("parameters").or(function.raw("input_schema")).cloned(),
        is_strict: function.is_on("strict")?,
    })
}

fn choose(fields: &Fields, tools: &mut Tools) -> Result<(), ApiError> {
    let by_word = |word: &str| match word {
        "auto" => Some(Choice::Auto),
        "none" => Some(Choice::None),
        "required" | "any" => Some(Choice::Required),
        _ => None,
    };
    let named = match fields.raw("tool_choice") {
        None => return Ok(()),
        Some(Value::String(word)) => by_word(word).ok_or(word.clone()),
        Some(_) => {
            let choice = fields.object("tool_choice")?;
            tools.is_single |= choice.is_on("disable_parallel_tool_use")?;
            match choice.required::<String>("type")?.as_str() {
                "function" | "tool" => Err(name(&function(choice)?)?),
                "allowed_tools" => return choose_among(choice, tools),
                word => Ok(by_word(word).ok_or_else(|| {
                    choice.refuse("type", format!("{} is not supported", quoted(word)))
                })?),
            }
        }
    };
    match named {
        Ok(choice) => tools.choice = choice,
        Err(name) => {
            (tools.choice, tools.among, tools.is_single) =
                (Choice::Required, Some(vec![name]), true)
        }
    }
    Ok(())
}

fn choose_among(choice: Fields, tools: &mut Tools) -> Result<(), ApiError> {
    let allowed = if choice.raw("allowed_tools").is_some() {
        choice.object("allowed_tools")?
    } else {
        choice
    };
    let names = allowed.objects("tools")?.into_iter().map(|entry| name(&function(entry)?));
    (tools.choice, tools.among) =
        (allowed.required("mode")?, Some(names.collect::<Result<_, _>>()?));
    Ok(())
}
