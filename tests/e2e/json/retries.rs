//! What is held while the validator must decide, and what happens when it says no.

use super::*;
use crate::support::bytewise::bytewise;

fn object(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().unwrap().keys());
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn set(items: Value) -> Value {
    json!({"type": "array", "items": items, "uniqueItems": true})
}

#[test]
fn only_the_smallest_undecided_value_is_held() {
    let plugin = bytewise("json");
    let text = json!({"type": "string"});
    let tagged = |kind: &str, tags: Value| {
        object(json!({"kind": {"const": kind}, "tags": tags, "note": text}))
    };
    let note = r#""note": "a long note that needs no check""#;
    for (schema, wish, held) in [
        (
            object(json!({"tags": set(text.clone()), "note": text})),
            format!(r#"{{"tags": ["a", "bcd"], {note}}}"#),
            r#", "bcd"#,
        ),
        (
            json!({"oneOf": [tagged("x", set(text.clone())), tagged("y", json!(true))]}),
            format!(r#"{{"kind": "x", "tags": ["a", "bcd"], {note}}}"#),
            r#", "bcd"#,
        ),
        (
            json!({"oneOf": [tagged("x", set(text.clone())), tagged("y", json!(true))]}),
            format!(r#"{{"kind": "y", "tags": ["a", "a"], {note}}}"#),
            "",
        ),
        (
            object(json!({"word": {"pattern": r"\bb"}, "note": text})),
            format!(r#"{{"word": "a b", {note}}}"#),
            r#""a b"#,
        ),
        (json!({"contains": {"const": "b"}}), r#"["a", "b"]"#.into(), ""),
        (
            json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}], "if": {"required": ["a"]}, "then": {"not": {"required": ["c"]}}}),
            r#"{"a": 1}"#.into(),
            "",
        ),
    ] {
        let written = speller(&plugin, &schema).write(&[&wish]).unwrap();
        assert_eq!(
            (&*written.text, &*written.most_held, written.rewinds),
            (&*wish, held, 0),
            "{schema}"
        );
    }
}

#[test]
fn a_value_that_does_not_fit_gives_way_to_the_models_next_wish() {
    let plugin = bytewise("json");
    let colours = set(json!({"enum": ["red", "green"]}));
    for (schema, wishes) in [
        (set(json!({"type": "string"})), [r#"["red", "red"]"#, r#"["red", "blue"]"#]),
        (set(json!({"type": "integer"})), ["[12, 12]", "[12, 13]"]),
        (set(json!(true)), [r#"[{"a": [1]}, {"a": [1]}]"#, r#"[{"a": [1]}, {"a": [2]}]"#]),
        (colours, [r#"["red", "red"]"#, r#"["red", "green"]"#]),
        (json!({"type": "number", "multipleOf": 0.1234567891}), ["7", "0"]),
        (
            json!({"type": "object", "minProperties": 2}),
            [r#"{"a": 1, "a": 2}"#, r#"{"a": 1, "b": 2}"#],
        ),
        (json!({"pattern": r"^(\w)\1$"}), [r#""ab""#, r#""aa""#]),
        // Only the first branch is ruled out by the repeat, and the mask still follows it.
        (
            json!({"anyOf": [object(json!({"a": set(json!(true)), "b": {"const": 1}})), object(json!({"a": true, "b": {"const": 2}}))]}),
            [r#"{"a": [1, 1], "b": 1}"#, r#"{"a": [1, 1], "b": 2}"#],
        ),
    ] {
        let written = speller(&plugin, &schema).write(&wishes).unwrap();
        assert!(written.text == wishes[1] && written.rewinds > 0, "{schema}: {written:?}");
    }
}

#[test]
fn a_model_with_no_other_wish_is_led_to_a_value_that_fits() {
    let plugin = bytewise("json");
    for (schema, wish, expected) in [
        (json!({"contains": {"const": "admin"}}), r#"["user"]"#, r#"["user", "admin""#),
        (
            json!({"contains": {"const": "admin"}, "maxItems": 2}),
            r#"["a", "b"]"#,
            r#"["a", "admin"]"#,
        ),
        (set(json!({"pattern": "^[a]$", "type": "string"})), r#"["a", "a"]"#, r#"["a"]"#),
    ] {
        let written = speller(&plugin, &schema)
            .write(&[wish, &format!("{}]", expected.trim_end_matches(']'))])
            .unwrap();
        assert!(
            written.has_ended && written.text.starts_with(expected) && written.rewinds == 1,
            "{schema}: {written:?}"
        );
    }
}

#[test]
fn a_value_too_long_to_hold_is_released_and_still_judged() {
    let server = Server::start();
    let run = |last: &str| {
        let steps = [&["\""][..], &["a"; 300], &[last, "\""]].concat();
        let schema = json!({"type": "string", "pattern": "(?<!b)$"});
        let plugins = [scripted(&steps), plugin("json", json!({"schema": schema}))];
        server.stream(&json!({"prompt": "a", "max_tokens": 400, "plugins": plugins}))
    };
    let (valid, invalid) = (run("c"), run("b"));
    assert_eq!(valid[0]["text"].as_str().unwrap().len(), 257);
    assert_eq!(valid.last().unwrap()["finish_reason"], "end");
    let error = &invalid.last().unwrap()["error"];
    assert!(
        error["code"] == "plugin_failed"
            && error["message"].as_str().unwrap().contains("too long to hold"),
        "{error}"
    );
}

#[test]
fn retries_end_in_an_error_that_names_the_value_and_streams_none_of_it() {
    let server = Server::start();
    let never = object(json!({"id": {"type": "string", "pattern": "^[0-9]{2}(?<![0-9])$"}}));
    let request =
        json!({"prompt": "a", "seed": 1, "plugins": [plugin("json", json!({"schema": never}))]});
    server.post(&request).error(
        422,
        "plugin_failed",
        &["the value at /id doesn't fit", "32 more tries"],
    );
    let streamed = String::from_iter(
        server.stream(&request).iter().filter_map(|event| event["text"].as_str()),
    );
    assert_eq!(streamed, r#"{"id":"#);

    let repeat = scripted(&["[", "1", ",", " ", "1", "]"]);
    let plugins = [repeat, plugin("json", json!({"schema": {"uniqueItems": true}}))];
    server.post(&json!({"prompt": "a", "plugins": plugins})).error(
        422,
        "plugin_failed",
        &["/1", "uniqueItems", "no other is allowed"],
    );
}

#[test]
fn the_model_writes_a_set_although_it_repeats_itself() {
    let server = Server::start();
    let schema = with(
        set(json!({"type": "string", "maxLength": 10})),
        json!({"minItems": 4, "maxItems": 5}),
    );
    let prompt = "[\"cat\", \"cat\", \"cat\", \"cat\"]\n".repeat(3);
    for (temperature, seed) in [(0, 0), (1, 1)] {
        let request = json!({"prompt": prompt, "temperature": temperature, "seed": seed, "plugins": [plugin("json", json!({"schema": schema}))]});
        let (response, pieces) = server.generate_both_ways(&request);
        let value: Value = response["text"].as_str().unwrap().parse().unwrap();
        assert!(
            validator(&schema).is_valid(&value) && value[0] == "cat" && pieces.len() > 2,
            "{response}"
        );
    }
}
