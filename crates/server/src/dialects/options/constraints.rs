//! The options that say what the text may be.

use serde_json::{Value, json};

use super::Implied;
use crate::dialects::fields::{Fields, Texts};
use crate::error::ApiError;

const GRAMMAR: &[&str] = &["grammar", "grammar_string"];
const MIN_TOKENS: &[&str] = &["min_tokens", "min_length"];
const PHRASES: &[&str] = &["banned_strings", "banned_tokens"];

pub(super) fn read(request: &Fields, options: &Fields) -> Result<Vec<Implied>, ApiError> {
    let mut implied = Vec::new();
    let mut add = |plugin, params, field| implied.push(Implied { plugin, params, field });
    if let Some(params) = response_format(request)? {
        add("json", params, request.path_of(&["response_format"]));
    }
    if let Some(params) = format(request)? {
        add("json", params, request.path_of(&["format"]));
    }
    if let Some(schema) = options.raw("json_schema") {
        add("json", json!({"schema": schema}), options.path_of(&["json_schema"]));
    }
    let field = options.path_of(GRAMMAR);
    match options.any(GRAMMAR, json!(""))? {
        Value::String(text) if text.trim().is_empty() => {}
        // KoboldCpp takes a schema here too, and no grammar begins like one.
        Value::String(text) if text.trim_start().starts_with('{') => {
            let schema: Value = text.parse().map_err(|why| ApiError::invalid(&field, why))?;
            add("json", json!({"schema": schema}), field);
        }
        schema @ Value::Object(_) => add("json", json!({"schema": schema}), field),
        grammar => add("grammar", json!({"gbnf": grammar}), field),
    }
    if let count @ 1.. = options.any(MIN_TOKENS, 0_u64)? {
        add("min-tokens", json!({"count": count}), options.path_of(MIN_TOKENS));
    }
    if let Some(size @ 1_u64..) = options.get("no_repeat_ngram_size")? {
        add("no-repeat-ngram", json!({"size": size}), options.path_of(&["no_repeat_ngram_size"]));
    }
    Ok(implied)
}

pub(super) fn phrases(options: &Fields) -> Result<Option<Implied>, ApiError> {
    let Texts(phrases) = options.any(PHRASES, Texts::default())?;
    Ok((!phrases.is_empty()).then(|| Implied {
        plugin: "ban-phrases",
        params: json!({"phrases": phrases}),
        field: options.path_of(PHRASES),
    }))
}

/// OpenAI's, as the params of `json`.
fn response_format(request: &Fields) -> Result<Option<Value>, ApiError> {
    let format = request.object("response_format")?;
    let params =
        |schema: Option<&Value>| schema.map_or(json!({}), |schema| json!({"schema": schema}));
    if format.names().next().is_none() {
        return Ok(None);
    }
    match format.required::<String>("type")?.as_str() {
        "text" => Ok(None),
        "json_object" => Ok(Some(params(format.raw("schema")))),
        "json_schema" => {
            let wrapper = format.object("json_schema")?;
            let schema = wrapper.raw("schema").or(format.raw("schema"));
            Ok(Some(params(Some(
                schema.ok_or_else(|| wrapper.refuse("schema", "it is required"))?,
            ))))
        }
        _ => Err(format.refuse("type", "it is not `text`, `json_object` or `json_schema`")),
    }
}

/// Ollama's, as the params of `json`.
pub(in crate::dialects) fn format(request: &Fields) -> Result<Option<Value>, ApiError> {
    match request.raw("format") {
        None => Ok(None),
        Some(Value::String(name)) if name.is_empty() => Ok(None),
        Some(Value::String(name)) if name == "json" => Ok(Some(json!({}))),
        Some(schema @ Value::Object(_)) => Ok(Some(json!({"schema": schema}))),
        Some(_) => Err(request.refuse("format", "it is neither \"json\" nor a JSON Schema")),
    }
}
