//! vLLM's own ways to say what the text may be.

use serde_json::{Value, json};

use super::Implied;
use super::constraints::json_params;
use crate::api::compat::fields::{Fields, Texts};
use crate::error::ApiError;

const NESTED: &str = "structured_outputs";
const KINDS: [&str; 4] = ["json", "regex", "choice", "grammar"];

/// From the `guided_*` fields, and from the object that took their place.
pub(super) fn constraints(fields: &Fields) -> Result<Vec<Implied>, ApiError> {
    let nested = fields.object(NESTED)?;
    if nested.raw("structural_tag").is_some() {
        return Err(nested.refuse("structural_tag", "it is not supported"));
    }
    let mut implied = Vec::new();
    for kind in KINDS {
        implied.extend(constraint(&nested, kind, kind)?);
    }
    if nested.is_on("json_object")? {
        implied.push(Implied {
            plugin: "json",
            params: json!({}),
            field: nested.path_of(&["json_object"]),
        });
    }
    if implied.len() != 1
        && nested.names().any(|name| nested.raw(name).is_some_and(|value| value != false))
    {
        let why = "give exactly one of `json`, `json_object`, `regex`, `choice` and `grammar`";
        return Err(fields.refuse(NESTED, why));
    }
    for kind in KINDS {
        // A form's blank field, as SillyTavern sends it.
        let name = format!("guided_{kind}");
        if fields
            .raw(&name)
            .is_some_and(|value| ![json!(""), json!({}), json!([]), json!(false)].contains(value))
        {
            implied.extend(constraint(fields, &name, kind)?);
        }
    }
    Ok(implied)
}

fn constraint(fields: &Fields, name: &str, kind: &str) -> Result<Option<Implied>, ApiError> {
    let Some(value) = fields.raw(name) else {
        return Ok(None);
    };
    let (plugin, params) = match (kind, value) {
        ("json", Value::String(text)) => {
            let schema = text.trim_start_matches('\u{feff}').parse();
            ("json", json_params(&schema.map_err(|why| fields.refuse(name, why))?))
        }
        ("json", schema) => ("json", json_params(schema)),
        ("grammar", Value::String(text)) if is_gbnf(text) => ("grammar", json!({"gbnf": text})),
        ("grammar", text) => ("grammar", json!({"lark": text})),
        _ => ("grammar", json!({kind: value})),
    };
    Ok(Some(Implied { plugin, params, field: fields.path_of(&[name]) }))
}

/// vLLM takes GBNF and Lark in one field. Only GBNF has `::=` outside its texts and comments.
fn is_gbnf(grammar: &str) -> bool {
    grammar
        .lines()
        .any(|line| line.split(['"', '#', '/']).next().is_some_and(|head| head.contains("::=")))
}

/// vLLM bans a word's own tokens, so case counts, and most longer words stay.
pub(super) fn bad_words(fields: &Fields) -> Result<Option<Implied>, ApiError> {
    let Texts(words) = fields.get("bad_words")?.unwrap_or_default();
    let words = words
        .iter()
        .map(|word| Some(word.trim_start()).filter(|word| !word.is_empty()).unwrap_or(word));
    let words = Vec::from_iter(words);
    Ok((!words.is_empty()).then(|| Implied {
        plugin: "ban-phrases",
        params: json!({"phrases": words, "ignore_case": false, "whole_words": true}),
        field: fields.path_of(&["bad_words"]),
    }))
}
