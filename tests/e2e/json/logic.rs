//! Random combinations of keywords, against a validator.

use logitbox_engine::StageError;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::support::bytewise::bytewise;

/// Each object has one member at most, or is given in both orders.
const INSTANCES: [&[&str]; 26] = [
    &["null"],
    &["true"],
    &["false"],
    &["0"],
    &["1"],
    &["2"],
    &["1.5"],
    &["-3"],
    &[r#""""#],
    &[r#""a""#],
    &[r#""ab""#],
    &[r#""abc""#],
    &[r#""b\n""#],
    &["[]"],
    &["[1]"],
    &[r#"[1, "a"]"#],
    &["[1, 1]"],
    &[r#"["a", "ab", "a"]"#],
    &[r#"[[1, 1], {"a": []}]"#],
    &[r#"{"c": [2, 2]}"#],
    &["{}"],
    &[r#"{"a": 1}"#],
    &[r#"{"a": "a"}"#],
    &[r#"{"b": null}"#],
    &[r#"{"a": 1, "b": 2}"#, r#"{"b": 2, "a": 1}"#],
    &[r#"{"a": "ab", "b": true}"#, r#"{"b": true, "a": "ab"}"#],
];

fn schema(random: &mut ChaCha8Rng, depth: usize) -> Value {
    let leaves = json!([
        {"type": "string"}, {"type": ["number", "null"]}, {"type": "integer"}, {"type": "object"},
        {"enum": ["a", "ab", 1, null]}, {"const": true}, {"const": 2}, {"minimum": 1}, {"exclusiveMaximum": 2},
        {"minLength": 2}, {"maxLength": 1}, {"maxItems": 1}, {"minItems": 1}, {"required": ["a"]},
        {"type": "object", "required": ["b"]}, {"dependentRequired": {"a": ["b"]}}, {"$ref": "#/$defs/text"},
        {"properties": {"a": true}, "additionalProperties": false}, true,
        {"uniqueItems": true}, {"pattern": "b"}, {"pattern": "(?<=a)b"}, {"multipleOf": 2}, {"minProperties": 2},
        {"maxProperties": 1}, {"enum": [[1], {"a": 1}]}, {"properties": {"b": {"type": "integer"}}},
    ]);
    let kind = if depth == 0 { 15 } else { random.random_range(0..16) };
    let mut inner = || schema(random, depth - 1);
    match kind {
        0 | 1 => json!({"not": inner()}),
        2 | 3 => json!({"oneOf": [inner(), inner()]}),
        4 => json!({"if": inner(), "then": inner(), "else": inner()}),
        5 => json!({"properties": {"a": inner()}, "required": ["a"], "type": "object"}),
        6 => json!({"allOf": [inner(), inner()]}),
        7 => json!({"anyOf": [inner(), inner()], "dependentSchemas": {"b": inner()}}),
        8 => json!({"items": inner(), "contains": inner()}),
        9 => json!({"prefixItems": [inner()], "allOf": [inner()], "unevaluatedItems": inner()}),
        10 => json!({"anyOf": [inner(), inner()], "unevaluatedProperties": inner()}),
        11 => json!({"patternProperties": {"^a": inner()}, "additionalProperties": inner()}),
        12 => json!({"propertyNames": inner()}),
        _ => leaves.as_array().unwrap().choose(random).unwrap().clone(),
    }
}

#[test]
fn a_schema_allows_exactly_the_valid_values() {
    let plugin = bytewise("json");
    let (mut random, mut written) = (ChaCha8Rng::seed_from_u64(1), 0);
    for _ in 0..1500 {
        let schema = json!({"allOf": [schema(&mut random, 3)], "$defs": {"text": {"type": "string", "maxLength": 2}}});
        let judge = validator(&schema);
        let mut speller = match Speller::start(&plugin, json!({"schema": schema})) {
            Err(StageError::Refused(reason)) if reason.contains("no value fits") => None,
            started => Some(started.unwrap_or_else(|error| panic!("{schema}: {error}"))),
        };
        for forms in INSTANCES {
            let takes = speller
                .as_mut()
                .is_some_and(|speller| forms.iter().any(|text| speller.takes(text)));
            assert_eq!(
                takes,
                judge.is_valid(&forms[0].parse().unwrap()),
                "{schema} on {}",
                forms[0]
            );
        }
        match speller.map(|mut speller| speller.babble("[]{}\"\"ab12,", 60, &mut random)) {
            Some(Ok(output)) if output.has_ended => {
                assert!(judge.is_valid(&output.text.parse().unwrap()), "{schema}: {output:?}");
                written += 1;
            }
            // Some of these schemas fit no value, and only the validator can tell.
            Some(Err(error)) => {
                assert!(error.to_string().contains("doesn't fit the schema"), "{schema}: {error}")
            }
            _ => {}
        }
    }
    assert!(written > 1000, "{written}");
}
