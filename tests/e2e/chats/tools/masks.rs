//! What the plugin `tools` lets a model write.

use super::*;

#[test]
fn a_random_model_makes_only_valid_calls_in_every_family() {
    let chats = Chats::with_tools(&[], "");
    let short = json!({"type": "string", "maxLength": 3});
    let inner = json!({"properties": {"k": short, "n": {"type": "null"}}, "required": ["k"], "type": "object"});
    let schema = json!({
        "type": "object",
        "properties": {
            "a": {"anyOf": [{"enum": ["1", "null", "x y"]}, {"type": "integer", "minimum": 5, "maximum": 99}, {"type": "null"}]},
            "ab": {"type": "string", "pattern": "^(?!b)[ab<]{2}$"},
            "set": {"type": "array", "items": {"enum": [1, "é\n", true]}, "uniqueItems": true},
            "inner": inner,
        },
        "required": ["ab", "a"],
        "additionalProperties": false,
    });
    let tools = json!([{"name": "f", "parameters": schema, "strict": true}]);
    // They would otherwise wander in a string that is plain text up to its closing tag.
    let plain_bytes = (0..).zip(&chats.spellings).filter(|(_, own)| own.len() == 1 && own[0] > 127);
    let bias = Value::from_iter(plain_bytes.map(|(token, _): (Token, _)| (token.to_string(), -5)));
    for Family { name, .. } in &CALL_FAMILIES {
        let request = json!({"tools": tools, "tool_choice": "f", "thinking": false, "n": 4, "max_tokens": 500, "logit_bias": bias});
        for reply in chats.ask(name, request)["results"].as_array().unwrap() {
            let [(_, arguments)] = &calls(reply)[..] else { panic!("{name}: {reply}") };
            assert!(jsonschema::is_valid(&schema, arguments), "{name}: {arguments}");
            assert_eq!((parts(reply), &reply["finish_reason"]), (["", ""], &json!("tool_calls")));
        }
    }
}

#[test]
fn a_call_has_a_listed_name_and_listed_arguments_that_fit() {
    let chats = Chats::with_tools(&[], "");
    for family in &CALL_FAMILIES {
        let text = family.one_call();
        for (right, wrong) in [
            ("find", "fund"),
            ("note", "nose"),
            ("Lyon", "Lille"),
            ("12", "31"),
            ("code", "note"),
            ("open", "oven"),
        ] {
            let response =
                chats.server.post(&chats.calling(family.name, &text.replacen(right, wrong, 1)));
            assert_eq!(response.status, 422, "{} with {wrong}: {}", family.name, response.body);
        }
    }
    for (arguments, is_valid) in [
        (r#"{"days": 1, "city": "Nice"}}"#, true),
        (r#"{"city": "Nice", "days": 1, "exact": true}}"#, true),
        (r#"{"city": "Nice"}}"#, false),
        (r#"{}}"#, false),
    ] {
        let text =
            format!("<tool_call>\n{{\"name\": \"find\", \"arguments\": {arguments}\n</tool_call>");
        assert_eq!(
            chats.server.post(&chats.calling("hermes", &text)).status == 200,
            is_valid,
            "{arguments}"
        );
    }
}

#[test]
fn a_bare_value_is_read_as_the_mask_meant_it() {
    let chats = Chats::with_tools(&[], "");
    let listed = json!({"properties": {"n": {"type": "integer"}, "s": {"type": "string"}, "o": {"type": ["string", "null"]}}});
    let tools = json!([tool(
        "f",
        json!({"anyOf": [listed, {"additionalProperties": {"type": "string"}}]})
    )]);
    for (key, text, expected) in [
        ("n", "12", Some(json!(12))),
        ("n", "twelve", None),
        ("s", "12", Some(json!("12"))),
        ("s", "", Some(json!(""))),
        ("s", "[a", Some(json!("[a"))),
        ("o", "None", Some(Value::Null)),
        ("o", "None left", Some(json!("None left"))),
        ("other", "twelve", Some(json!("twelve"))),
        ("other", "12", None),
    ] {
        let text = format!(
            "<function=f>\n<parameter={key}>\n{text}\n</parameter>\n</function>\n</tool_call>"
        );
        let response =
            chats.server.post(&with(chats.calling("qwen-coder", &text), json!({"tools": tools})));
        let found = (response.status != 422).then(|| calls(&response.ok())[0].1[key].clone());
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn a_tool_that_is_not_strict_never_fails_for_its_schema() {
    let chats = Chats::with_tools(&[], "");
    let beside = |odd: Value| json!({"type": "dict", "properties": {"n": {"const": 7}, "odd": odd}, "required": ["n", "odd"]});
    let many = Value::from_iter(
        (0..70)
            .map(|n| (format!("p{n}"), json!(true)))
            .chain([("n".into(), json!({"const": 7})), ("odd".into(), json!(true))]),
    );
    for (parameters, keeps_n) in [
        (beside(json!({"type": "float"})), true),
        (beside(json!({"pattern": "(", "minimum": "1"})), true),
        (beside(json!({"$ref": "https://example.com/a.json"})), true),
        (beside(json!({"type": "integer", "minimum": 5, "maximum": 2})), true),
        (beside(json!("a number")), true),
        (json!({"properties": many, "required": 1}), true),
        (beside(json!(false)), false),
        (json!({"type": "string"}), false),
        (json!("none"), false),
    ] {
        for (model, text) in [
            (
                "hermes",
                "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 7, \"odd\": 1}}\n</tool_call>",
            ),
            (
                "glm",
                "<tool_call>f<arg_key>n</arg_key><arg_value>7</arg_value><arg_key>odd</arg_key><arg_value>1</arg_value></tool_call>",
            ),
        ] {
            let ask = |text: &str, strict| {
                let tools = json!([{"name": "f", "parameters": parameters, "strict": strict}]);
                chats.server.post(&with(chats.calling(model, text), json!({"tools": tools})))
            };
            ask(text, true).error(400, "invalid_params", &["tools", "the tool `f`"]);
            if parameters.is_object() {
                assert_eq!(
                    calls(&ask(text, false).ok()),
                    [("f".into(), json!({"n": 7, "odd": 1}))],
                    "{parameters}"
                );
            }
            assert!(!keeps_n || ask(&text.replace('7', "8"), false).status == 422, "{parameters}");
            let request = json!({"tools": [tool("f", parameters.clone())], "tool_choice": "required", "max_tokens": 60});
            chats.ask(model, request);
        }
    }
}

#[test]
fn a_schema_that_would_take_too_long_is_held_to_less() {
    // It shows so little of them that they fit the window.
    let template =
        "{# [TOOL_CALLS] [ARGS] #}{{ tools | length if tools }}{{ messages[0].content }}";
    let chats = Chats::of_templates(vec![("mistral", template.into())], "");
    let bounded =
        |n: u64| (format!("n{n}"), json!({"type": "integer", "minimum": n, "maximum": n * n + 9}));
    for count in [1000, 10_000] {
        let tools =
            json!([tool("f", json!({"properties": Value::from_iter((0..count).map(bounded))}))]);
        let request = with(
            chats.calling("mistral", "[TOOL_CALLS]f[ARGS]{\"n7\": 8}"),
            json!({"tools": tools}),
        );
        assert_eq!(calls(&chats.server.generate(&request)), [("f".into(), json!({"n7": 8}))]);
    }
}

#[test]
fn forced_text_is_drafted_and_changes_nothing() {
    let server = Server::start();
    let city = json!({"properties": {"name_of_the_city": {"type": "string"}}, "required": ["name_of_the_city"]});
    let request = json!({"messages": turns(&["user:Is it warm in Rome?"]), "tools": [tool("get_current_weather", city)],
        "tool_choice": "get_current_weather", "temperature": 0, "max_tokens": 60});
    let [drafted, plain] =
        [true, false].map(|draft| server.generate(&with(request.clone(), json!({"draft": draft}))));
    assert_eq!(
        calls(&drafted),
        [("get_current_weather".into(), json!({"name_of_the_city": "Rome"}))]
    );
    assert_eq!(drafted["tokens"], plain["tokens"]);
    let passes = |reply: &Value| reply["usage"]["forward_passes"].as_u64().unwrap();
    assert!(passes(&drafted) * 2 < passes(&plain), "{drafted} {plain}");
}
