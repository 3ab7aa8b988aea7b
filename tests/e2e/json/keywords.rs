//! What schema libraries write, keyword by keyword.

use super::*;
use crate::support::bytewise::bytewise;

#[test]
fn each_takes_the_values_that_fit_it_and_no_others() {
    let plugin = bytewise("json");
    let [a, b] =
        ["a", "b"].map(|kind| json!({"type": "object", "properties": {"kind": {"const": kind}}}));
    let tree = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/tree", "required": ["name"]}, "name": {"type": "string"}}});
    let scoped = json!({"$id": "urn:inner", "$defs": {"a": {"type": "number"}}, "not": {"$ref": "#/$defs/a"}});
    let list = json!({"$id": "urn:list", "items": {"$dynamicRef": "#item"}, "$defs": {"any": {"$dynamicAnchor": "item"}}});
    let cases: Vec<(Value, &[&str], &[&str])> = vec![
        (json!({"type": "object", "propertyNames": {"type": "string"}}), &[r#"{"a": 1}"#], &["[]"]),
        (
            json!({"propertyNames": {"enum": ["x", "y"]}, "additionalProperties": {"type": "null"}}),
            &[r#"{"y": null, "x": null}"#],
            &[r#"{"z": null}"#],
        ),
        (
            json!({"propertyNames": {"maxLength": 1}, "properties": {"ab": true}}),
            &[r#"{"a": 1}"#],
            &[r#"{"ab": 1}"#],
        ),
        (
            json!({"uniqueItems": true}),
            &["[1, 2, [1], \"1\"]"],
            &["[1, 2, 1.0]", r#"[{"a": 1, "b": 2}, {"b": 2, "a": 1}]"#, r#"["é", "\u00e9"]"#],
        ),
        (
            json!({"contains": {"const": 5}, "minContains": 2, "maxContains": 3}),
            &["[5, 1, 5]"],
            &["[5]", "[5, 5, 5, 5]", "[]"],
        ),
        (
            json!({"oneOf": [with(a.clone(), json!({"properties": {"kind": {"const": "a"}, "n": {"type": "integer"}}})), b]}),
            &[r#"{"kind": "a", "n": 1}"#, r#"{"kind": "b"}"#, r#"{"n": 1.5}"#],
            &["{}", r#"{"n": 1}"#, r#"{"kind": "a", "n": "s"}"#],
        ),
        (
            json!({"type": "array", "items": {"oneOf": [{"type": "null"}, {"$ref": "#"}], "discriminator": {"propertyName": "k"}}}),
            &["[null, [[], null]]"],
            &["[[1]]"],
        ),
        (
            json!({"$ref": "#/$defs/tree", "$defs": {"tree": tree}}),
            &[r#"{"next": {"next": {"name": "b"}, "name": "a"}}"#],
            &[r#"{"next": {"next": {}, "name": "a"}}"#],
        ),
        (
            json!({"allOf": [a], "properties": {"n": true}, "unevaluatedProperties": false}),
            &[r#"{"kind": "a", "n": 1}"#],
            &[r#"{"x": 1}"#],
        ),
        (
            json!({"anyOf": [{"properties": {"x": {"const": 1}}}, {"properties": {"y": {"const": 2}}}], "unevaluatedProperties": false}),
            &[r#"{"x": 1, "y": 2}"#],
            &[r#"{"x": 1, "y": 3}"#],
        ),
        (
            json!({"prefixItems": [true], "unevaluatedItems": {"type": "null"}}),
            &["[1, null]"],
            &["[1, 1]"],
        ),
        (
            json!({"oneOf": [{"multipleOf": 3}, {"multipleOf": 2}]}),
            &["9", "4"],
            &["6", "5", "null"],
        ),
        (json!({"not": {"pattern": "a"}}), &[r#""b""#], &[r#""ba""#, "1"]),
        (json!({"not": {"items": {"type": "null"}}}), &["[null, 1]"], &["[null]", "[]"]),
        (
            json!({"type": "object", "minProperties": 2}),
            &[r#"{"a": 1, "b": 1}"#],
            &[r#"{"a": 1, "a": 2}"#, r#"{"a": 1}"#],
        ),
        (
            json!({"patternProperties": {"^a": {"minimum": 1}, "z$": {"maximum": 2}}, "maxProperties": 1}),
            &[r#"{"az": 2}"#, r#"{"a": 3}"#],
            &[r#"{"az": 3}"#, r#"{"az": 0}"#, r#"{"b": 1, "c": 1}"#],
        ),
        (
            json!({"$defs": {"a": {"type": "string"}}, "properties": {"p": scoped}}),
            &[r#"{"p": "s"}"#],
            &[r#"{"p": 1}"#],
        ),
        (
            json!({"$id": "urn:top", "$ref": "urn:list", "$defs": {"list": list, "own": {"$dynamicAnchor": "item", "type": "null"}}}),
            &["[null]"],
            &["[1]"],
        ),
        (json!({"$ref": "#/default", "default": {"minLength": 3}}), &[r#""abc""#], &[r#""ab""#]),
        (
            json!({"$schema": "http://json-schema.org/draft-04/schema#", "items": [{"minimum": 1, "exclusiveMinimum": true}], "additionalItems": false}),
            &["[2]"],
            &["[1]", "[2, 2]"],
        ),
        (
            json!({"type": "null", "x-guidance": {"lenient": true}, "nullable": true}),
            &["null"],
            &["1"],
        ),
    ];
    for (schema, valid, invalid) in cases {
        let judge = validator(&schema);
        // A name that is written twice counts once.
        assert!(valid.iter().all(|text| judge.is_valid(&text.parse().unwrap())), "{schema}");
        assert!(!invalid.iter().any(|text| judge.is_valid(&text.parse().unwrap())), "{schema}");
        assert_takes(&plugin, &schema, valid, invalid);
    }
}

#[test]
fn closing_holds_in_unions_and_never_lets_an_invalid_value_through() {
    let plugin = bytewise("json");
    let pet = |kind: &str, own: &str| json!({"type": "object", "properties": {"kind": {"const": kind}, own: {"type": "integer"}}, "required": ["kind"]});
    let [cat, dog] = [pet("cat", "lives"), pet("dog", "tricks")];
    let only = |name: &str| json!({"type": "object", "properties": {name: {"type": "integer"}}});
    let cases: [(Value, &[&str], &[&str]); 6] = [
        (
            json!({"oneOf": [cat, dog]}),
            &[r#"{"kind": "cat", "lives": 9}"#],
            &[r#"{"kind": "cat", "tricks": 9}"#, r#"{"kind": "dog", "x": 1}"#],
        ),
        (
            json!({"allOf": [only("a"), only("b")]}),
            &[r#"{"a": 1, "b": 2}"#],
            &[r#"{"a": 1, "c": 2}"#],
        ),
        (
            json!({"properties": {"id": true}, "anyOf": [cat, dog]}),
            &[r#"{"id": 1, "kind": "dog"}"#],
            &[r#"{"kind": "dog", "x": 1}"#],
        ),
        // Each closed value would fit both branches, so it stays open.
        (json!({"oneOf": [only("a"), only("b")]}), &[r#"{"a": 1, "b": "s"}"#], &[r#"{"a": 1}"#]),
        (with(only("a"), json!({"additionalProperties": true})), &[r#"{"a": 1, "b": 2}"#], &[]),
        (json!({"type": "object"}), &[r#"{"b": 2}"#], &[]),
    ];
    for (schema, valid, invalid) in cases {
        let mut speller = Speller::new(&plugin, json!({"schema": schema, "close_objects": true}));
        assert!(valid.iter().all(|text| speller.takes(text)), "{schema}");
        assert!(!invalid.iter().any(|text| speller.takes(text)), "{schema}");
    }
}

#[test]
fn a_name_from_a_list_is_written_once_and_in_any_order() {
    let plugin = bytewise("json");
    let map = |names: Value| json!({"type": "object", "propertyNames": names, "additionalProperties": {"type": "integer"}});
    let object = |names: &str| {
        let members =
            Vec::from_iter(names.split_whitespace().map(|name| format!(r#""{name}": 1"#)));
        format!("{{{}}}", members.join(", "))
    };
    let few = map(json!({"type": "string", "enum": ["a", "b", "c"]}));
    let few_with = |more: Value| with(few.clone(), more);
    let many = |count: usize| {
        map(json!({"enum": Vec::from_iter((0..count).map(|index| format!("k{index}")))}))
    };
    let cases: [(Value, &[&str], &[&str]); 11] = [
        (few.clone(), &["", "b", "c a b"], &["a a", "a b a", "d"]),
        (
            with(
                map(json!({"$ref": "#/$defs/key"})),
                json!({"$defs": {"key": {"enum": ["a", "b"]}}}),
            ),
            &["b a"],
            &["b a b"],
        ),
        (map(json!({"anyOf": [{"const": "a"}, {"enum": ["a", "b"]}]})), &["b a"], &["a a"]),
        (few_with(json!({"required": ["b"]})), &["b", "c b a"], &["", "a", "b a a"]),
        (few_with(json!({"patternProperties": {"^a": {"type": "null"}}})), &["c b"], &["a", "b b"]),
        (few_with(json!({"minProperties": 2})), &["b a", "c b a"], &["a", "a a", "a b a"]),
        (few_with(json!({"maxProperties": 2})), &["", "c a"], &["a a", "a b c"]),
        (many(64), &["k63 k0"], &["k63 k0 k63"]),
        (many(500), &["", "k499 k7 k70"], &["k7 k8 k7", "k500"]),
        (with(many(500), json!({"required": ["k9"]})), &["k9 k8 k1"], &["k8", "k9 k9", "k9 k1 k1"]),
        (with(many(500), json!({"maxProperties": 2})), &["k9 k1"], &["k1 k1", "k1 k2 k3"]),
    ];
    for (schema, valid, invalid) in cases {
        for closes in [false, true] {
            let mut speller =
                Speller::new(&plugin, json!({"schema": schema, "close_objects": closes}));
            for (lists, expected) in [(valid, true), (invalid, false)] {
                for names in lists {
                    assert_eq!(speller.takes(&object(names)), expected, "{schema} on {names}");
                }
            }
        }
    }

    // A model that would go round again has to end, with nothing taken back.
    let [endless, ended] = ["b a c b a c", "b a c"].map(object);
    for schema in [few.clone(), few_with(json!({"minProperties": 1}))] {
        let written = speller(&plugin, &schema).write(&[&endless, &ended]).unwrap();
        assert_eq!((&written.text, written.rewinds), (&ended, 0), "{schema}");
        assert_eq!(written.most_held.is_empty(), schema == few, "{schema}");
    }
    let too_few = json!({"schema": few_with(json!({"minProperties": 4}))});
    let refusal = Speller::start(&plugin, too_few).err().unwrap().to_string();
    assert!(refusal.contains("no value fits"), "{refusal}");
}

#[test]
fn a_refusal_gives_the_json_pointer() {
    let plugin = bytewise("json");
    let inside =
        |inner: Value| json!({"type": "object", "required": ["a/b"], "properties": {"a/b": inner}});
    for (inner, words) in [
        (json!({"pattern": "(a"}), "#/properties/a~1b/pattern"),
        (json!({"items": {"type": "text"}}), "#/properties/a~1b/items/type"),
        (json!({"anyOf": [true, {"maxLength": -1}]}), "#/properties/a~1b/anyOf/1/maxLength"),
        (json!({"$ref": "#/$defs/gone"}), "#/properties/a~1b/$ref"),
        (json!({"$ref": "https://example.com/a.json"}), "#/properties/a~1b/$ref"),
        (
            json!({"type": "integer", "minimum": 0.2, "maximum": 0.8}),
            "at #/properties/a~1b, with its `type`, `minimum`",
        ),
        (json!({"type": "string", "pattern": "^a$", "minLength": 2}), "at #/properties/a~1b,"),
        (
            json!({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": true, "minItems": 3}),
            "at #/properties/a~1b,",
        ),
    ] {
        let refusal =
            Speller::start(&plugin, json!({"schema": inside(inner)})).err().unwrap().to_string();
        assert!(refusal.contains("refused") && refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_large_schema_is_taken() {
    let plugin = bytewise("json");
    let many = |each: &dyn Fn(usize) -> Value| Vec::from_iter((0..2000).map(each));
    let optional =
        Value::from_iter((0..2000).map(|index| (format!("p{index}"), json!({"type": "null"}))));
    assert_takes(
        &plugin,
        &json!({"properties": optional}),
        &[r#"{"p7": null, "p1999": null}"#],
        &[r#"{"p7": 1}"#],
    );
    let titled = many(&|index| json!({"const": format!("c{index}"), "title": "a"}));
    assert_takes(&plugin, &json!({"oneOf": titled}), &[r#""c1999""#], &[r#""c2000""#]);
    let chain = many(
        &|index| json!({"items": {"$ref": format!("#/$defs/{}", (index + 1) % 2000)}, "type": "array", "uniqueItems": true}),
    );
    let chain = Value::from_iter(
        chain.into_iter().enumerate().map(|(index, link)| (index.to_string(), link)),
    );
    assert_takes(
        &plugin,
        &json!({"$ref": "#/$defs/0", "$defs": chain}),
        &["[[], [[]]]"],
        &["[[], []]"],
    );
    // Its exact grammar would have 2^20 kinds of object.
    let pairs =
        Value::from_iter((0..20).map(|index| (format!("a{index}"), json!([format!("b{index}")]))));
    assert_takes(
        &plugin,
        &json!({"dependentRequired": pairs}),
        &[r#"{"a19": 1, "b19": 1}"#],
        &[r#"{"a19": 1}"#, r#"{"a0": 1}"#],
    );
}
