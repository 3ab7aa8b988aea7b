//! On llama-server and Ollama, an object has only the properties that its schema lists, unless the
//! schema says otherwise. Their clients' schemas rely on that: left open, a model adds more for ever.

use serde_json::{Map, Value, json};

/// Under these, a narrower part can make the whole wider, or leave it no value.
const ENTANGLING: [&str; 9] = [
    "allOf",
    "oneOf",
    "not",
    "if",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "minProperties",
    "unevaluatedProperties",
];

/// The params of `json`. All that they allow fits `schema`.
pub(super) fn json_params(schema: &Value) -> Value {
    if *schema == json!({}) {
        return json!({});
    }
    let mut closed = schema.clone();
    json!({"schema": if close(&mut closed).is_some() { &closed } else { schema }})
}

/// `None` if that isn't safe.
fn close(schema: &mut Value) -> Option<()> {
    let Value::Object(keywords) = schema else {
        return Some(());
    };
    let has = |name: &str| keywords.contains_key(name);
    let parts = ["properties", "required", "$ref", "anyOf"].map(has);
    let is_combined =
        usize::from(parts[0] || parts[1]) + usize::from(parts[2]) + usize::from(parts[3]) > 1;
    if is_combined || ENTANGLING.into_iter().any(has) {
        return None;
    }
    if !has("patternProperties") && lists_all_that_it_needs(keywords) {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    keywords.iter_mut().try_for_each(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties" | "$defs" | "definitions", Value::Object(named)) => {
            named.values_mut().try_for_each(close)
        }
        ("anyOf" | "prefixItems", Value::Array(listed)) => listed.iter_mut().try_for_each(close),
        ("items" | "additionalProperties", one) => close(one),
        _ => Some(()),
    })
}

fn lists_all_that_it_needs(keywords: &Map<String, Value>) -> bool {
    let listed =
        keywords.get("properties").and_then(Value::as_object).filter(|all| !all.is_empty());
    let mut required = keywords.get("required").and_then(Value::as_array).into_iter().flatten();
    listed.is_some_and(|listed| {
        required.all(|name| name.as_str().is_some_and(|n| listed.contains_key(n)))
    })
}

#[test]
fn objects_are_closed_only_where_that_is_safe() {
    let (open, closed) = (
        json!({"properties": {"a": {}}}),
        json!({"properties": {"a": {}}, "additionalProperties": false}),
    );
    let nested = |inner: &Value| json!({"$defs": {"A": inner}, "items": {"anyOf": [inner, {"$ref": "#/$defs/A"}]}, "default": open});
    assert_eq!(json_params(&nested(&open))["schema"], nested(&closed));
    for left_alone in [
        json!({"type": "object"}),
        json!({"properties": {"a": {}}, "additionalProperties": true}),
        json!({"properties": {"a": {}}, "required": ["b"]}),
        json!({"$defs": {"A": open}, "not": {"$ref": "#/$defs/A"}}),
        json!({"anyOf": [open], "required": ["b"]}),
    ] {
        assert_eq!(json_params(&left_alone)["schema"], left_alone);
    }
}
