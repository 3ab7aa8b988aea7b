//! The options that say what the text may be.

use logitbox_engine::Token;
use serde_json::{Value, json};

use super::{Conventions, Implied, vllm};
use crate::api::compat::fields::{Fields, Texts};
use crate::error::ApiError;

const GRAMMAR: &[&str] = &["grammar", "grammar_string"];
const MIN_TOKENS: &[&str] = &["min_tokens", "min_length"];
const PHRASES: &[&str] = &["banned_strings", "banned_tokens"];

pub(super) fn read(
    conventions: &Conventions,
    fields: &Fields,
    stop_tokens: &[Token],
) -> Result<Vec<Implied>, ApiError> {
    let mut implied = vllm::constraints(fields)?;
    let mut add = |plugin, params, field| implied.push(Implied { plugin, params, field });
    for &path in ["response_format"].iter().chain(conventions.answer_formats) {
        let format = match path.split_once('.') {
            Some((outer, inner)) => fields.object(outer)?.object(inner)?,
            None => fields.object(path)?,
        };
        if let Some(params) = response_format(&format)? {
            add("json", params, path.to_owned());
        }
    }
    if let Some(params) = format(fields)? {
        add("json", params, fields.path_of(&["format"]));
    }
    let grammar = grammar(fields)?;
    // Beside a grammar's field, even a blank one, an empty schema is a form's blank field.
    let has_grammar_field = GRAMMAR.iter().any(|name| fields.raw(name).is_some());
    let schema =
        fields.raw("json_schema").filter(|schema| !has_grammar_field || **schema != json!({}));
    if let Some(schema) = schema {
        add("json", json_params(schema), fields.path_of(&["json_schema"]));
    }
    if let Some((plugin, params)) = grammar {
        add(plugin, params, fields.path_of(GRAMMAR));
    }
    if let count @ 1.. = fields.any(MIN_TOKENS, 0_u64)? {
        let mut params = json!({"count": count});
        if !stop_tokens.is_empty() {
            params["stop_tokens"] = stop_tokens.into();
        }
        add("min-tokens", params, fields.path_of(MIN_TOKENS));
    }
    if let Some(size @ 1_u64..) = fields.get("no_repeat_ngram_size")? {
        add("no-repeat-ngram", json!({"size": size}), fields.path_of(&["no_repeat_ngram_size"]));
    }
    Ok(implied)
}

pub(super) fn phrases(fields: &Fields) -> Result<Option<Implied>, ApiError> {
    let Texts(phrases) = fields.any(PHRASES, Texts::default())?;
    Ok((!phrases.is_empty()).then(|| Implied {
        plugin: "ban-phrases",
        params: json!({"phrases": phrases}),
        field: fields.path_of(PHRASES),
    }))
}

/// The params of `json`. On llama-server and Ollama an object has only the properties that it lists,
/// and their clients' schemas rely on that: left open, a model adds more for ever.
pub(super) fn json_params(schema: &Value) -> Value {
    if *schema == json!({}) { json!({}) } else { json!({"schema": schema, "close_objects": true}) }
}

fn grammar(fields: &Fields) -> Result<Option<(&'static str, Value)>, ApiError> {
    Ok(match fields.any(GRAMMAR, json!(""))? {
        Value::String(text) if text.trim().is_empty() => None,
        // KoboldCpp takes a schema here too, and no grammar begins like one.
        Value::String(text) if text.trim_start().starts_with('{') => {
            let schema =
                text.parse().map_err(|why| ApiError::invalid(&fields.path_of(GRAMMAR), why))?;
            Some(("json", json_params(&schema)))
        }
        schema @ Value::Object(_) => Some(("json", json_params(&schema))),
        grammar => Some(("grammar", json!({"gbnf": grammar}))),
    })
}

/// OpenAI's, as the params of `json`.
fn response_format(format: &Fields) -> Result<Option<Value>, ApiError> {
    if format.names().next().is_none() {
        return Ok(None);
    }
    match format.required::<String>("type")?.as_str() {
        "text" => Ok(None),
        "json_object" => Ok(Some(format.raw("schema").map_or(json!({}), json_params))),
        "json_schema" => {
            let wrapper = format.object("json_schema")?;
            let schema = wrapper.raw("schema").or(format.raw("schema"));
            let holder = if format.raw("json_schema").is_some() { &wrapper } else { format };
            Ok(Some(json_params(schema.ok_or_else(|| holder.refuse("schema", "it is required"))?)))
        }
        _ => Err(format.refuse("type", "it is not `text`, `json_object` or `json_schema`")),
    }
}

/// Ollama's, as the params of `json`.
fn format(fields: &Fields) -> Result<Option<Value>, ApiError> {
    match fields.raw("format") {
        None => Ok(None),
        Some(Value::String(name)) if name.is_empty() => Ok(None),
        Some(Value::String(name)) if name == "json" => Ok(Some(json!({}))),
        Some(schema @ Value::Object(_)) => Ok(Some(json_params(schema))),
        Some(_) => Err(fields.refuse("format", "it is neither \"json\" nor a JSON Schema")),
    }
}
