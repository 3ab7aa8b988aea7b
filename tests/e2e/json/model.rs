//! With the real model, through the server.

use super::*;

fn request(schema: &Value, extra: Value) -> Value {
    let messages = json!([{"role": "user", "content": "Reply with an example, as JSON."}]);
    with(
        json!({"messages": messages, "plugins": [plugin("json", json!({"schema": schema}))]}),
        extra,
    )
}

#[track_caller]
fn valid_output(schema: &Value, response: &Value) -> Value {
    assert_eq!(response["finish_reason"], "end", "{response}");
    let value = serde_json::from_str(response["text"].as_str().unwrap()).unwrap();
    assert!(validator(schema).is_valid(&value), "{value} doesn't fit {schema}");
    value
}

#[test]
fn output_fits_twenty_schemas_at_temperature_one() {
    let server = Server::start();
    let schemas: Vec<Value> =
        serde_json::from_str(include_str!("../../data/schemas.json")).unwrap();
    assert_eq!(schemas.len(), 20);
    for schema in &schemas {
        for seed in 0..3 {
            valid_output(
                schema,
                &server.generate(&request(schema, json!({"seed": seed, "temperature": 1}))),
            );
        }
    }
}

#[test]
fn the_bounds_of_machine_types_are_no_obstacle() {
    let server = Server::start();
    let nines = json!({"logit_bias": {token("9").to_string(): 100}});
    let integer = json!({"type": "integer", "minimum": i64::MIN, "maximum": i64::MAX});
    assert_eq!(
        valid_output(&integer, &server.generate(&request(&integer, nines))),
        999_999_999_999_999_999u64
    );
    let number = json!({"type": "number", "minimum": 0, "maximum": 1e308});
    server.generate(&request(&number, json!({"max_tokens": 3})));
}

#[test]
fn the_answer_is_the_one_that_the_model_wants() {
    let server = Server::start();
    for (schema, steps, expected) in [
        (json!({"type": "number", "maximum": 99.99}), &["9", "9", ".", "9"][..], "99.9"),
        (json!({"type": "boolean"}), &["true"], "true"),
        (
            json!({"format": "date"}),
            &["\"", "2", "0", "2", "3", "-", "0", "2", "-", "2", "9|8", "\""],
            "\"2023-02-28\"",
        ),
    ] {
        let plugins = [scripted(steps), plugin("json", json!({"schema": schema}))];
        assert_eq!(server.generate(&json!({"prompt": "a", "plugins": plugins}))["text"], expected);
    }
}

#[test]
fn a_number_ends() {
    let server = Server::start();
    for kind in ["integer", "number"] {
        let schema = json!({"type": "object", "properties": {"population": {"type": kind}}, "required": ["population"], "additionalProperties": false});
        let messages =
            json!([{"role": "user", "content": "Give the population of China as JSON."}]);
        let extra = json!({"messages": messages, "temperature": 0, "max_tokens": 40});
        valid_output(&schema, &server.generate(&request(&schema, extra)));
    }
}

#[test]
fn without_a_schema_it_is_an_object() {
    let request =
        json!({"prompt": "A cat, as JSON: ", "temperature": 0, "plugins": [{"name": "json"}]});
    valid_output(&json!({"type": "object"}), &Server::start().generate(&request));
}

#[test]
fn output_cut_short_says_length() {
    let schema = json!({"type": "string", "minLength": 500});
    let response = Server::start().generate(&request(&schema, json!({"max_tokens": 5})));
    assert_eq!(response["finish_reason"], "length");
}

#[test]
fn biased_whitespace_and_control_bytes_cannot_spoil_it() {
    let server = Server::start();
    let bias = |spellings: &[&str]| {
        Value::from_iter(spellings.iter().map(|s| (token(s).to_string(), 100)))
    };
    let flag = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "additionalProperties": false});
    let extra = json!({"logit_bias": bias(&[" ", "\n"]), "max_tokens": 12, "seed": 1});
    valid_output(&flag, &server.generate(&request(&flag, extra)));

    let text = json!({"type": "string", "minLength": 3, "maxLength": 8});
    let extra = json!({"logit_bias": bias(&["\n", "\u{1b}", "<|im_start|>"]), "seed": 1});
    valid_output(&text, &server.generate(&request(&text, extra)));
}

#[test]
fn a_schema_that_cannot_be_enforced_is_refused_before_any_stream() {
    let server = Server::start();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = format!("http://{}/schema.json", listener.local_addr().unwrap());
    for (schema, reason) in [
        (json!({"type": "string", "pattern": "(unclosed"}), "#/pattern"),
        (json!({"type": "array", "uniqueItems": "yes"}), "#/uniqueItems"),
        (json!({"$ref": remote}), "schema.json"),
        (json!({"type": "integer", "minimum": 5, "maximum": 1}), "minimum"),
        (json!({"not": {}, "x-guidance": {"lenient": true}}), "no value"),
        (json!({"type": "string", "pattern": "(".repeat(60_000)}), "regular expression"),
        (json!({"$ref": "#"}), "no value"),
        (json!(false), "no value"),
        (json!("{}"), "schema"),
    ] {
        let error = server.post(&request(&schema, json!({"stream": true}))).error(
            400,
            "invalid_params",
            &[reason],
        );
        assert_eq!(error["plugin"], "json");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "the reference was fetched");

    let nested = r#"{"items":"#.repeat(10_000) + "{}" + &"}".repeat(10_000);
    let body = request(&json!("SCHEMA"), json!({})).to_string().replace("\"SCHEMA\"", &nested);
    server.post_text(&body).error(400, "invalid_request", &["recursion limit"]);
    server.assert_still_works();
}

#[test]
fn a_complete_value_under_min_tokens_has_no_candidates() {
    let server = Server::start();
    let (json, min_tokens) = (
        plugin("json", json!({"schema": {"type": "null"}})),
        plugin("min-tokens", json!({"count": 50})),
    );
    for (plugins, last) in [([&json, &min_tokens], "min-tokens"), ([&min_tokens, &json], "json")] {
        let error = server.post(&json!({"prompt": "a", "plugins": plugins})).error(
            422,
            "no_candidates",
            &[last],
        );
        assert_eq!(error["plugin"], last);
    }
}

#[test]
fn it_works_together_with_ban_phrases() {
    let server = Server::start();
    let run = |city: &Value, banned: Value, seed: u64| {
        let schema = json!({"type": "object", "properties": {"capital": city}, "required": ["capital"], "additionalProperties": false});
        let plugins = [
            plugin("json", json!({"schema": schema})),
            plugin("ban-phrases", json!({"phrases": banned})),
        ];
        let messages =
            json!([{"role": "user", "content": "What is the capital of France? Answer as JSON."}]);
        let request =
            json!({"messages": messages, "plugins": plugins, "seed": seed, "temperature": 0.3});
        valid_output(&schema, &server.generate_both_ways(&request).0)["capital"]
            .as_str()
            .unwrap()
            .to_lowercase()
    };
    let free = json!({"type": "string", "maxLength": 20});
    assert!(run(&free, json!([]), 0).contains("paris"));
    for seed in 0..3 {
        assert!(!run(&free, json!(["paris"]), seed).contains("paris"));
        assert_eq!(run(&json!({"enum": ["Paris", "Parma"]}), json!(["paris"]), seed), "parma");
        assert_eq!(
            run(&json!({"enum": ["City of Paris", "Lyon"]}), json!(["paris"]), seed),
            "lyon"
        );
    }
}
