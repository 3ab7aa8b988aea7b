//! The `json` plugin. The judge is the `jsonschema` crate on the schema as it was given, or a formula.

mod keywords;
mod logic;
mod model;
mod numbers;
mod retries;
mod strings;

use logitbox_sandbox::PreparedPlugin;

use crate::support::bytewise::Speller;
use crate::support::*;

#[track_caller]
fn speller<'a>(plugin: &'a PreparedPlugin, schema: &Value) -> Speller<'a> {
    Speller::new(plugin, json!({"schema": schema}))
}

#[track_caller]
fn assert_takes(plugin: &PreparedPlugin, schema: &Value, valid: &[&str], invalid: &[&str]) {
    let mut speller = speller(plugin, schema);
    for (texts, expected) in [(valid, true), (invalid, false)] {
        for text in texts {
            assert_eq!(speller.takes(text), expected, "{schema} on {text}");
        }
    }
}

fn validator(schema: &Value) -> jsonschema::Validator {
    jsonschema::options().should_validate_formats(true).build(schema).unwrap()
}
