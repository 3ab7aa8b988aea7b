//! Other servers' options that can't be honoured here. Each passes at the value that turns it off.

use serde_json::Value;

use super::fields::Fields;
use crate::error::ApiError;

type IsOff = fn(&Value) -> bool;

const UNSUPPORTED: &[(&str, IsOff, &[&str])] = &[
    ("it is not supported; use `tools`", is_nothing, &["functions"]),
    (
        "it is not supported; use `tool_choice`",
        |value| value == "none" || value == "auto",
        &["function_call"],
    ),
    ("the server runs no tool itself", |_| false, &["web_search_options"]),
    ("the server runs no tool itself", is_nothing, &["mcp_servers", "container"]),
    ("only text is supported", is_nothing, &["images", "image_data", "multimodal_data", "audio"]),
    ("only text is supported", |value| *value == serde_json::json!(["text"]), &["modalities"]),
    ("filling in the middle is not supported", is_nothing, &["suffix"]),
    ("only the operator can change the template", is_nothing, &["template", "chat_template"]),
    ("adapters are not supported", is_nothing, &["lora"]),
    ("this sampler is not supported", is_nothing, &["skew", "penalty_alpha", "repetition_decay"]),
    (
        "it is not supported; use `response_format`, `grammar` or `plugins`",
        is_nothing,
        &["grammar_lazy", "grammar_retain_state"],
    ),
    (
        "it is not supported; use `stop` or `max_tokens`",
        is_nothing,
        &["include_stop_str_in_output", "singleline", "n_indent", "bypass_eos"],
    ),
    (
        "it is not supported; use `max_tokens`",
        |value| value.as_f64().is_some_and(|time| time <= 0.0),
        &["t_max_predict_ms"],
    ),
    ("control tokens are never part of the text", is_nothing, &["render_special"]),
    ("control tokens are never part of the text", |value| value == true, &["skip_special_tokens"]),
    (
        "probabilities are the model's own; /v1/inspect shows each stage's",
        is_nothing,
        &["post_sampling_probs"],
    ),
    ("a prompt is never cut", is_nothing, &["truncate_prompt_tokens"]),
    ("it is not supported", is_nothing, &["response_fields", "prompt_logprobs"]),
    ("it is not supported", |value| value == "medium", &["verbosity"]),
];

fn is_nothing(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_on) => !is_on,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(object) => object.is_empty(),
    }
}

/// Refuses the first of them that is on, by name.
pub fn refuse(fields: &Fields) -> Result<(), ApiError> {
    for (why, is_off, names) in UNSUPPORTED {
        let is_on = |name: &&&str| fields.raw(name).is_some_and(|value| !is_off(value));
        if let Some(name) = names.iter().find(is_on) {
            return Err(fields.refuse(name, why));
        }
    }
    Ok(())
}

/// For a route that continues a text.
pub fn refuse_tools(fields: &Fields) -> Result<(), ApiError> {
    let is_on = |name: &&str| {
        fields
            .raw(name)
            .is_some_and(|value| !is_nothing(value) && value != "none" && value != "auto")
    };
    match ["tools", "tool_choice"].into_iter().find(is_on) {
        Some(name) => Err(fields.refuse(name, "only a chat route takes tools")),
        None => Ok(()),
    }
}
