//! Schemas, grammars and bans in every dialect.

use super::route::*;
use crate::support::tiny_model::{self, ENDS, Kind};
use crate::support::*;

#[test]
fn one_that_cannot_be_enforced_is_refused_before_any_stream() {
    let server = Server::start();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = format!("http://{}/schema.json", listener.local_addr().unwrap());
    let nested = r#"{"items":"#.repeat(10_000) + "{}" + &"}".repeat(10_000);
    for route in ROUTES {
        for (request, reason) in [
            (json!({"schema": {"type": "string", "pattern": "(unclosed"}}), "#/pattern"),
            (json!({"schema": {"type": "array", "uniqueItems": 1}}), "#/uniqueItems"),
            (json!({"schema": {"$ref": remote}}), "schema.json"),
            (json!({"grammar": "root ::= (\"a\""}), "grammar"),
            (json!({"grammar": format!("root ::= {}", "(".repeat(60_000))}), "grammar"),
        ] {
            route.refuses(&server, &request, 400, &[reason]);
        }
        let body = route.body(&json!({"prompt": "a", "schema": {"a": 0}}), true).to_string();
        let body = body
            .replace(r#"{"a":0}"#, &nested)
            .replace(r#"{\"a\":0}"#, &nested.replace('"', "\\\""));
        let response = server.send("POST", route.path(true), None, body.as_bytes());
        route.check_refusal(&response, 400, &["recursion limit"]);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "the reference was fetched");
    server.assert_still_works();
}

#[test]
fn biased_whitespace_and_control_bytes_cannot_spoil_json() {
    let server = Server::start();
    let bias =
        |texts: [&str; 2]| Value::from_iter(texts.map(|text| (token(text).to_string(), 100)));
    let flag = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"], "additionalProperties": false});
    let text = json!({"type": "string", "minLength": 3, "maxLength": 8});
    let digits = json!({"type": "string", "pattern": "^\\d{3}$"});
    for route in ROUTES {
        for (schema, biased) in
            [(&flag, [" ", "\n"]), (&text, ["\n", "\u{1b}"]), (&digits, ["a", " "])]
        {
            let request = json!({"prompt": "a", "seed": 1, "schema": schema, "logit_bias": bias(biased), "max_tokens": 14});
            let output = route.whole(&server, &request);
            assert!(
                !output.is_cut && jsonschema::is_valid(schema, &output.text.parse().unwrap()),
                "{output:?}"
            );
        }
    }
}

#[test]
fn no_banned_phrase_is_streamed() {
    let server = Server::start();
    let steps = scripted(&["Par|x", "k|is|y", "ite|z"]);
    let kite = plugin("ban-phrases", json!({"phrases": ["kite"]}));
    for route in ROUTES {
        for request in [
            json!({"banned_strings": ["Paris", "kite"], "plugins": [steps]}),
            json!({"banned_strings": ["Paris"], "plugins": [steps, kite]}),
        ] {
            assert_eq!(route.both_ways(&server, &request).0.text, "xisite", "{route:?}");
        }
        let cornered = json!({"prompt": "a", "banned_strings": ["Paris"], "plugins": [scripted(&["to", " Par", "is"])]});
        let events = route.events(&server, &cornered);
        assert_eq!((events.len(), &*route.read(&events[0], true).text), (2, "to"));
        assert!(route.message(&events[1]).contains("banned_strings"));
    }
}

#[test]
fn both_end_tokens_are_banned() {
    let file = tiny_model::write(Kind::Plain);
    let server = Server::with_model(file.path(), "");
    let bias = Value::from_iter(ENDS.map(|end| (end.to_string(), 100)));
    let base = json!({"prompt": "a", "max_tokens": 4, "logit_bias": bias});
    for route in ROUTES {
        let is_cut = |extra| route.whole(&server, &with(base.clone(), extra)).is_cut;
        assert!(!is_cut(json!({})));
        assert!(
            is_cut(json!({"ignore_eos": true})) && is_cut(json!({"min_tokens": 4})),
            "{route:?}"
        );
    }
}

#[test]
fn a_complete_value_under_min_tokens_names_the_stage() {
    let server = Server::start();
    let request = json!({"prompt": "a", "schema": {"type": "null"}, "min_tokens": 50});
    for route in ROUTES {
        route.check_refusal(&route.send(&server, &request, false), 422, &["min-tokens"]);
    }
}

#[test]
fn the_allow_list_and_a_keys_list_hold_for_options_too() {
    let server = Server::configured(&format!(
        "[plugins]\nallow = ['json', 'xtc']{}",
        key("secret", "plugins = ['xtc']")
    ));
    for route in ROUTES {
        let send = |key, extra| {
            let body = route.body(&with(json!({"prompt": "a", "max_tokens": 1}), extra), false);
            server.send("POST", route.path(false), key, body.to_string().as_bytes())
        };
        route.check_refusal(&send(None, json!({})), 401, &["key"]);
        route.check_refusal(&send(Some("secret"), json!({"schema": {}})), 403, &["json"]);
        route.check_refusal(
            &send(Some("secret"), json!({"dry_multiplier": 1})),
            404,
            &["dry_multiplier"],
        );
        send(Some("secret"), json!({"xtc_probability": 1})).ok();
    }
    for path in
        ["/v1/models", "/api/tags", "/api/version", "/props", "/api/v1/model", "/tokenizer_info"]
    {
        assert_eq!(server.send("GET", path, None, b"").status, 401, "{path}");
    }
}

#[test]
fn an_object_gets_only_the_properties_that_its_schema_lists() {
    let server = Server::start();
    let schema =
        json!({"type": "object", "properties": {"age": {"enum": [30]}}, "required": ["age"]});
    let union = json!({"oneOf": [{"$ref": "#/$defs/person"}, {"type": "object", "required": ["age"], "properties": {"age": false}}], "$defs": {"person": schema}});
    for (route, schema) in ROUTES.into_iter().flat_map(|route| [(route, &schema), (route, &union)])
    {
        let request =
            json!({"prompt": "a", "schema": schema, "logit_bias": {",": 100}, "max_tokens": 12});
        assert_eq!(route.whole(&server, &request).text, r#"{"age": 30}"#, "{route:?}");
    }
}

#[test]
fn json_mode_without_a_schema_gives_an_object() {
    let server = Server::start();
    let request =
        json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 60, "logit_bias": {"}": 50}});
    let object = json!({"response_format": {"type": "json_object"}});
    for (route, mode) in [(OpenAiChat, object), (OllamaChat, json!({"schema": "json"}))] {
        let text = route.whole(&server, &with(request.clone(), mode)).text;
        assert!(text.parse::<Value>().is_ok_and(|value| value.is_object()), "{route:?}: {text}");
    }
    // These two have fields of their own for it, and must not pass over the usual one.
    let only =
        json!({"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": 73519}}});
    let messages = json!([{"role": "user", "content": "a"}]);
    for (path, field) in [("/v1/messages", "messages"), ("/v1/responses", "input")] {
        let request = json!({field: messages, "max_tokens": 9, "response_format": only});
        assert!(server.post_to(path, &request).ok().to_string().contains(r#""text":"73519""#));
    }
}

#[test]
fn options_that_contradict_each_other_are_refused() {
    let server = Server::start();
    let [first, second] = ["json", "dry"].map(|name| json!([{"name": name}]));
    let twice = json!({"prompt": "a", "plugins": first, "options": {"plugins": second}});
    OllamaGenerate.check_refusal(&server.post_to("/api/generate", &twice), 400, &["plugins"]);
    Llama.refuses(&server, &json!({"dynatemp_low": 2, "dynatemp_high": 1}), 400, &["dynatemp_low"]);
    let run = |extra| {
        Llama.whole(&server, &with(json!({"prompt": "a", "seed": 1, "max_tokens": 9}), extra))
    };
    let fixed = json!({"dynatemp_low": 5, "dynatemp_high": 5, "dynamic_temperature": true});
    assert_eq!(run(fixed), run(json!({"temperature": 5})));
}
