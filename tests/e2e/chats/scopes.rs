//! Constraints, plugins and the temperature, in the reasoning and in the answer.

use super::*;

fn constant() -> Value {
    plugin("json", json!({"schema": {"const": {"a": 1}}}))
}

fn scoped(entry: Value, scope: &str) -> Value {
    with(entry, json!({"scope": scope}))
}

#[track_caller]
fn assert_is_the_constant(answer: &str) {
    assert_eq!(answer.parse::<Value>().ok(), Some(json!({"a": 1})), "{answer:?}");
}

/// What the model writes before its answer.
fn lead(family: &str, reasoning: &str) -> String {
    reply_of(family, reasoning, "@").split(['@']).next().unwrap().replace("<response>", "")
}

#[test]
fn a_constraint_applies_to_the_answer_after_any_reasoning() {
    let chats = Chats::start();
    for model in &FAMILIES[..6] {
        let forced = chats.spell(&lead(model, "Not JSON"));
        let reply =
            chats.ask(model, json!({"thinking": true, "forced": forced, "plugins": [constant()]}));
        assert_eq!(
            (parts(&reply)[0], &reply["finish_reason"]),
            ("Not JSON", &json!("end")),
            "{model}"
        );
        assert_is_the_constant(parts(&reply)[1]);

        let reply = chats.ask(model, json!({"thinking": false, "plugins": [constant()]}));
        assert_is_the_constant(reply["text"].as_str().unwrap());
    }
    let at_once = chats.ask("qwen", json!({"forced": chats.spell("{"), "plugins": [constant()]}));
    assert_is_the_constant(at_once["text"].as_str().unwrap());
}

#[test]
fn nothing_gets_past_the_constraint_on_the_way_to_the_answer() {
    let chats = Chats::start();
    let refused = |model: &str, written: &str, last: &str| {
        let forced = [chats.spell(written), vec![chats.token(last)]].concat();
        let request = json!({"model": model, "messages": turns(&["user:a"]), "forced": forced, "plugins": [constant()]});
        chats.server.post(&request).error(422, "no_candidates", &["json"]);
    };
    refused("qwen", "", "N");
    refused("qwen", "", "</s>");
    refused("qwen", "", "<|im_start|>");
    refused("qwen", "<th", "{");
    refused("qwen", "<think>a", "</s>");
    refused("qwen", "<think>a</think", ">No");
    refused("qwen", "<think>a</think>", "</s>");
    refused("qwen", "<think>a</think>\n\n", "\n");
    refused("harmony", "<|channel|>final", "<|return|>");
    let forced = chats.spell("<|channel|>final<|message|>\"<|end|>");
    let any_text = plugin("json", json!({"schema": {"type": "string"}}));
    let request = json!({"model": "harmony", "messages": turns(&["user:a"]), "forced": forced, "plugins": [any_text]});
    chats.server.post(&request).error(422, "no_candidates", &["json"]);
}

#[test]
fn a_model_left_to_itself_ends_with_a_valid_answer_in_every_dialect() {
    let chats = Chats::start();
    let schema = json!({"const": {"a": 1}});
    for (model, seed) in FAMILIES.iter().flat_map(|model| (0..6).map(move |seed| (model, seed))) {
        let plugins = [plugin("thinking-budget", json!({"tokens": 5}))];
        let request = json!({"model": model, "messages": turns(&["user:a"]), "seed": seed, "stream": false, "plugins": plugins, "max_tokens": 300});
        // gpt-oss's header is free text, and a random model would never end it.
        let nudge = json!({"logit_bias": {chats.token("<|message|>").to_string(): if *model == "harmony" { 6 } else { 0 }}});
        let request = with(request, nudge);
        let format =
            json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}});
        let openai = chats.server.ask("chat/completions", &with(request.clone(), format)).ok();
        let ollama =
            chats.server.post_to("/api/chat", &with(request, json!({"format": schema}))).ok();
        for message in [&openai["choices"][0]["message"], &ollama["message"]] {
            assert_is_the_constant(message["content"].as_str().unwrap());
        }
    }
}

#[test]
fn an_answer_may_begin_as_a_tag_does() {
    let chats = Chats::start();
    let plugins = [plugin("grammar", json!({"choice": ["<the end>"]}))];
    for (written, reasoning) in [("<the", ""), ("<think>a</think><the", "a")] {
        let forced =
            chats.cut(written, |fitting| *fitting.iter().find(|token| !is_tag(**token)).unwrap());
        assert_eq!(
            parts(&chats.ask("qwen", json!({"forced": forced, "plugins": plugins}))),
            [reasoning, "<the end>"]
        );
    }
}

#[test]
fn a_raw_prompt_is_constrained_at_once_unless_it_has_opened_the_reasoning() {
    let chats = Chats::start();
    let ask = |prompt, forced| {
        chats.server.post(
            &json!({"prompt": prompt, "forced": chats.spell(forced), "plugins": [constant()]}),
        )
    };
    ask("a", "<think>").error(422, "no_candidates", &["json"]);
    assert_is_the_constant(parts(&ask("a<think>\n", "Hm</think>").ok())[1]);
}

#[test]
fn json_and_a_budget_work_after_a_prefill_on_a_model_that_never_reasons() {
    let plugins = [
        plugin(
            "json",
            json!({"schema": {"properties": {"sum": {"type": "integer"}}, "required": ["sum"], "additionalProperties": false, "type": "object"}}),
        ),
        plugin("thinking-budget", json!({"tokens": 4, "message": " So:"})),
    ];
    let request = json!({"messages": turns(&["user:What is 17 + 25?"]), "prefill": "<think>", "temperature": 0, "plugins": plugins});
    let (reply, _) = Server::start().generate_both_ways(&request);
    let ([reasoning, answer], text) = (parts(&reply), reply["text"].as_str().unwrap());
    assert!(
        reasoning.ends_with(" So:") && text.contains(" So:</think>") && text.ends_with(answer),
        "{reply}"
    );
    assert!(answer.parse::<Value>().unwrap()["sum"].is_i64(), "{reply}");
}

#[test]
fn a_budget_knows_each_familys_tags_and_says_its_message() {
    let chats = Chats::start();
    for model in &FAMILIES[..6] {
        let opening = reply_of(model, "@", "")
            .split('@')
            .next()
            .unwrap()
            .trim_end_matches("\n")
            .replace("thought", "thought\n");
        let plugins = [plugin("thinking-budget", json!({"tokens": 3, "message": "!?"}))];
        let bias = json!({chats.token("x").to_string(): 100});
        let reply = chats.ask(model, json!({"thinking": true, "forced": chats.spell(&opening), "logit_bias": bias, "plugins": plugins, "max_tokens": 50}));
        let [reasoning, answer] = parts(&reply);
        // The line break after this template's own tag has used one token.
        assert_eq!(reasoning, if *model == "r1" { "xx!?" } else { "xxx!?" }, "{model}");
        assert!(answer.starts_with("xxx"), "{reply}");
    }
}

#[test]
fn a_budget_leaves_an_answer_alone_that_speaks_of_the_tag() {
    let chats = Chats::start();
    let plugins =
        [plugin("thinking-budget", json!({"tokens": 1})), chats.writing("Use <think> like so")];
    assert_eq!(parts(&chats.ask("qwen", json!({"plugins": plugins}))), ["", "Use <think> like so"]);
}

#[test]
fn an_effort_is_a_budget_where_the_template_cannot_pass_it_on() {
    let chats = Chats::start();
    let reasoned = |model, opening, effort| {
        let bias = json!({chats.token("x").to_string(): 100});
        let request = json!({"reasoning_effort": effort, "forced": chats.spell(opening), "logit_bias": bias, "max_tokens": 600});
        parts(&chats.ask(model, request))[0].len()
    };
    assert_eq!(
        ["minimal", "low", "high"].map(|effort| reasoned("qwen", "<think>", effort)),
        [128, 512, 599]
    );
    assert!(reasoned("harmony", "<|channel|>analysis<|message|>", "minimal") > 512);
    let request = json!({"model": "r1", "messages": turns(&["user:a"]), "think": "minimal", "stream": false, "options": {"num_predict": 140, "logit_bias": {"x": 100}}});
    assert_eq!(
        chats.server.post_to("/api/chat", &request).ok()["message"]["thinking"],
        "x".repeat(127)
    );
}

#[test]
fn a_plugin_sees_only_its_part_and_takes_back_only_that() {
    let chats = Chats::start();
    let (written, tracer) = (chats.writing("<think>ab</think>\ncd"), |verdicts| {
        let any = Vec::from_iter(0..chats.spellings.len());
        plugin("scripted", json!({"steps": vec![any; 9], "trace": true, "verdicts": verdicts}))
    });
    let calls = |scope, verdicts| {
        let plugins =
            [written.clone(), with(scoped(tracer(verdicts), scope), json!({"id": "tracer"}))];
        let reply = chats.ask("qwen", json!({"plugins": plugins}));
        assert_eq!(parts(&reply), ["ab", "cd"]);
        let accepted =
            column(&reply["events"], "data").into_iter().filter_map(|call| call["accept"].as_u64());
        let text = accepted
            .filter(|&token| token > 2)
            .flat_map(|token| chats.spellings[token as usize].clone());
        let text = String::from_utf8(text.collect()).unwrap();
        (
            text[..text.rfind('d').map_or(text.len(), |end| end + 1)].to_owned(),
            reply["usage"]["forward_passes"].as_u64().unwrap(),
        )
    };
    let passes = calls("all", json!([])).1;
    assert_eq!(calls("reasoning", json!([])), ("ab</think>".into(), passes));
    assert_eq!(calls("answer", json!([])), ("cd".into(), passes));
    assert_eq!(calls("answer", json!([{"hold": 9}, {"rewind": 9}])), ("cd".into(), passes + 2));
    let request =
        json!({"messages": turns(&["user:a"]), "plugins": [scoped(constant(), "thought")]});
    chats.server.post(&request).error(400, "invalid_request", &["plugins[0].scope", "reasoning"]);
}

#[test]
fn a_grammar_for_the_reasoning_closes_it_when_it_is_complete() {
    let chats = Chats::start();
    let mut plugins =
        [scoped(plugin("grammar", json!({"choice": ["Plan"]})), "reasoning"), constant()];
    for (model, opening) in
        [("r1", ""), ("mistral", "[THINK]"), ("harmony", "<|channel|>analysis<|message|>")]
    {
        plugins.reverse();
        let reply = chats.ask(model, json!({"forced": chats.spell(opening), "plugins": plugins}));
        assert_eq!(parts(&reply)[0], "Plan", "{reply}");
        assert_is_the_constant(parts(&reply)[1]);
    }
}

#[test]
fn the_reasoning_can_have_a_temperature_of_its_own() {
    let chats = Chats::start();
    let request = json!({"messages": turns(&["user:a"]), "forced": chats.spell("<think>a</think>b"), "limit": 1});
    let scales = |extra| {
        let steps = chats.server.ask("inspect", &with(request.clone(), extra)).ok()["steps"].take();
        let logit = |stage: &Value| stage["candidates"][0]["logit"].as_f64().unwrap();
        Vec::from_iter(
            column(&steps, "stages").iter().map(|stages| logit(&stages[0]) / logit(&stages[1])),
        )
    };
    assert_near(&scales(json!({"reasoning_temperature": 0.5})), &[1.0, 0.5, 0.5, 1.0], 1e-5);
    assert_near(
        &scales(json!({"temperature": 2, "reasoning_temperature": 1})),
        &[2.0, 1.0, 1.0, 2.0],
        1e-5,
    );
    for route in ["generate", "chat/completions"] {
        let request = json!({"messages": turns(&["user:a"]), "reasoning_temperature": -1});
        chats.server.ask(route, &request).error(400, "invalid_request", &["reasoning_temperature"]);
    }
}

#[test]
fn a_policy_covers_the_reasoning_and_the_answer() {
    let chats = Chats::configured("[[policy]]\nplugin = 'grammar'\nparams = {regex = '[^x]*'}");
    let pushy = json!({chats.token("x").to_string(): 100, chats.token("y").to_string(): 50});
    for (forced, expected) in [("", ["yyy", ""]), ("</think>", ["", "yy"])] {
        let request = json!({"forced": chats.spell(forced), "logit_bias": pushy, "max_tokens": 3});
        assert_eq!(parts(&chats.ask("r1", request)), expected);
    }
}
