//! Keywords that `json` rewrites, on random schemas, against a validator.

use std::sync::Arc;

use logitbox_engine::{StageError, Tokenizer};
use logitbox_sandbox::Trial;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::sandbox::*;
use crate::support::*;

/// Each object has one member at most, or is given in both orders.
const INSTANCES: [&[&str]; 22] = [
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
    ]);
    let kind = if depth == 0 { 9 } else { random.random_range(0..10) };
    let mut inner = || schema(random, depth - 1);
    match kind {
        0 | 1 => json!({"not": inner()}),
        2 | 3 => json!({"oneOf": [inner(), inner()]}),
        4 => json!({"if": inner(), "then": inner(), "else": inner()}),
        5 => json!({"properties": {"a": inner()}, "required": ["a"], "type": "object"}),
        6 => json!({"allOf": [inner(), inner()]}),
        7 => json!({"anyOf": [inner(), inner()], "dependentSchemas": {"b": inner()}}),
        _ => leaves.as_array().unwrap().choose(random).unwrap().clone(),
    }
}

/// Whether the masks let the text through, a byte at a time.
fn takes(trial: &mut Trial, text: &str) -> bool {
    let tokens: Vec<u32> = text.bytes().map(u32::from).chain([256]).collect();
    let passes = |&&token: &&u32| {
        step(trial, &[0.0; 259])[token as usize] == 0.0 && trial.accept(token).is_ok()
    };
    let taken = tokens.iter().take_while(passes).count();
    if taken > 0 {
        trial.rewind(taken).unwrap();
    }
    taken == tokens.len()
}

#[test]
fn a_schema_that_is_taken_allows_exactly_the_valid_values() {
    let plugin = prepared_for("json", &Arc::new(Tokenizer::made_up(259).unwrap()));
    let (mut random, mut taken) = (ChaCha8Rng::seed_from_u64(1), 0);
    for _ in 0..1500 {
        let schema = json!({"allOf": [schema(&mut random, 3)], "$defs": {"text": {"type": "string", "maxLength": 2}}});
        let validator = jsonschema::draft202012::new(&schema).unwrap();
        let mut trial = match Trial::start(&plugin, &json!({"schema": schema}), &[1]) {
            Err(StageError::Refused(reason)) => {
                let expected = ["Unsatisfiable", "Unimplemented keys", "`oneOf` overlap"];
                assert!(expected.iter().any(|words| reason.contains(words)), "{schema}: {reason}");
                if reason.contains("Unsatisfiable") {
                    let fits = |forms: &&[&str]| {
                        validator.is_valid(&serde_json::from_str(forms[0]).unwrap())
                    };
                    assert!(!INSTANCES.iter().any(fits), "{schema}: {reason}");
                }
                continue;
            }
            started => started.unwrap_or_else(|error| panic!("{schema}: {error}")),
        };
        taken += 1;
        for forms in INSTANCES {
            let is_valid = validator.is_valid(&serde_json::from_str(forms[0]).unwrap());
            assert_eq!(
                forms.iter().any(|text| takes(&mut trial, text)),
                is_valid,
                "{schema} on {}",
                forms[0]
            );
        }
    }
    // Of the rest, some fit no value, and most would negate an `integer`, a dependency or a `oneOf`.
    assert!(taken > 600, "{taken}");
}

#[test]
fn no_second_spelling_or_stray_reference_lets_an_invalid_value_through() {
    let plugin = prepared_for("json", &Arc::new(Tokenizer::made_up(259).unwrap()));
    let start = |schema: &Value| Trial::start(&plugin, &json!({"schema": schema}), &[1]);
    for (schema, valid, invalid) in [
        (json!({"properties": {"é": {"type": "integer"}}}), r#"{"é": 1}"#, r#"{"\u00e9": "s"}"#),
        (json!({"properties": {"a/b": {"type": "integer"}}}), r#"{"a/b": 1}"#, r#"{"a\/b": "s"}"#),
        (json!({"not": {"required": ["a"]}}), r#"{"b": "\n"}"#, r#"{"\u0061": 1}"#),
    ] {
        let mut trial = start(&schema).unwrap();
        assert!(takes(&mut trial, valid) && !takes(&mut trial, invalid), "{schema}");
    }
    let scoped = json!({"$id": "urn:inner", "$defs": {"a": {"type": "number"}}, "not": {"$ref": "#/$defs/a"}});
    for schema in [
        json!({"$defs": {"a": {"type": "string"}}, "properties": {"p": scoped}}),
        json!({"properties": {"a": {"$ref": "#/default"}}, "default": {"minProperties": 3}}),
    ] {
        assert!(matches!(start(&schema), Err(StageError::Refused(_))), "{schema}");
    }
}
