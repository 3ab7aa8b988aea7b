//! What a request and the operator can say about calls.

use super::*;

const FIND_ALL: &str = "<tool_call>\n{\"name\": \"find_all\", \"arguments\": {}}\n</tool_call>";

#[test]
fn the_choice_decides_whether_and_what_the_model_calls() {
    let chats = Chats::with_tools(&[], "");
    let two = format!("{FIND_ALL}\n{FIND_ALL}");
    let named = |name| json!({"type": "function", "function": {"name": name}});
    let among = |name| json!({"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named(name)]}});
    for (fields, text, is_allowed) in [
        (json!({}), "Hello", true),
        (json!({}), &two, true),
        (json!({}), &format!("{FIND_ALL} And"), false),
        (json!({"parallel_tool_calls": false}), &two, false),
        (json!({"tool_choice": "none"}), "Hello", true),
        (json!({"tool_choice": "required"}), "Hello", false),
        (json!({"tool_choice": "required"}), "", false),
        (json!({"tool_choice": "required"}), "<think>Hm", false),
        (json!({"tool_choice": "required"}), "<think>Hm</think>No", false),
        (json!({"tool_choice": "required"}), &two, true),
        (json!({"tool_choice": named("find_all")}), FIND_ALL, true),
        (json!({"tool_choice": named("find_all")}), &two, false),
        (json!({"tool_choice": "find"}), FIND_ALL, false),
        (json!({"tool_choice": among("find_all")}), &two, true),
        (json!({"tool_choice": among("find")}), FIND_ALL, false),
    ] {
        let response = chats.server.post(&with(chats.calling("hermes", text), fields.clone()));
        assert_eq!(
            response.status,
            if is_allowed { 200 } else { 422 },
            "{fields} {text}: {}",
            response.body
        );
    }

    // Under `none`, a call that begins is taken back whole.
    let mut steps =
        Vec::from_iter(chats.spell("a<tool_call>").into_iter().map(|token| vec![token]));
    steps[1].push(chats.token("!"));
    let request = json!({"plugins": [plugin("scripted", json!({"steps": steps}))], "tool_choice": "none", "max_tokens": 12});
    assert_eq!(
        parts(&chats.server.generate(&with(chats.calling("hermes", ""), request))),
        ["", "a!tool_call>"]
    );

    for (fields, words) in [
        (json!({"tool_choice": "other"}), "no tool \"other\""),
        (json!({"tools": [], "tool_choice": "required"}), "needs `tools`"),
        (json!({"tools": [{"name": "a\"b"}]}), "tools[0].name"),
        (json!({"tools": [{"name": "a"}, {"name": "a"}]}), "two tools"),
        (json!({"tools": [{"type": "web_search"}]}), "only functions"),
        (json!({"tools": vec![json!({"name": "a"}); 1025]}), "limit of 1024"),
        (json!({"messages": null, "prompt": "a"}), "only to `messages`"),
    ] {
        chats.server.post(&with(chats.calling("hermes", ""), fields)).error(
            400,
            "invalid_request",
            &[words],
        );
    }
}

#[test]
fn a_schema_holds_the_answer_and_leaves_calls_alone() {
    let chats = Chats::with_tools(&[], "");
    let schema = json!({"type": "object", "properties": {"name": {"const": "<tool_call></tool_call>"}}, "required": ["name"]});
    for family @ Family { name, reasoning, .. } in &CALL_FAMILIES {
        let choose = |text: &str, choice: &str| {
            let mut request = chats.calling(name, &(reasoning.replace("{}", "Hm") + text));
            request["plugins"]
                .as_array_mut()
                .unwrap()
                .insert(0, plugin("json", json!({"schema": schema})));
            chats.server.post(&with(request, json!({"tool_choice": choice})))
        };
        let ask = |text: &str| choose(text, "auto");
        for choice in ["auto", "required"] {
            let response = choose(&family.one_call(), choice);
            assert_eq!(response.status, 200, "{name}, {choice}: {}", response.body);
            assert_eq!(calls(&response.ok()), [("find".into(), arguments())], "{name}");
        }
        let header = if *name == "harmony" { "<|channel|>final<|message|>" } else { "" };
        let answered = ask(&format!("{header}{{\"name\": \"<tool_call></tool_call>\"}}"));
        assert_eq!(answered.status, 200, "{name}: {}", answered.body);
        let answered = answered.ok();
        assert_eq!(
            (calls(&answered), parts(&answered)[1]),
            (vec![], "{\"name\": \"<tool_call></tool_call>\"}"),
            "{name}"
        );
        for wrong in ["Hello", "<b>", "[1]"] {
            assert_eq!(ask(&format!("{header}{wrong}")).status, 422, "{name}: {wrong}");
        }
    }
}

#[test]
fn the_operators_lists_apply_and_the_error_says_what_to_allow() {
    let request =
        json!({"messages": turns(&["user:a"]), "tools": tools(), "max_tokens": 1}).to_string();
    let model = model_with("qwen", &[]);
    for (config, words) in [
        (format!("[plugins]\nallow = ['json']{}", key("k", "")), "`allow` under [plugins]"),
        (key("k", "plugins = ['json']"), "this key's `plugins`"),
    ] {
        let server = Server::with_model(model.path(), &config);
        server.send("POST", "/v1/chat/completions", Some("k"), request.as_bytes()).error(
            403,
            "plugin_not_allowed",
            &["`tools`", words],
        );
        for (key, status, kind) in
            [("k", 403, "permission_error"), ("other", 401, "authentication_error")]
        {
            let response =
                server.send_with("POST", "/v1/messages", &[("x-api-key", key)], request.as_bytes());
            let body: Value = response.body.parse().unwrap();
            assert_eq!(
                (response.status, &body["type"], &body["error"]["type"]),
                (status, &json!("error"), &json!(kind))
            );
        }
    }
}
