use super::*;

/// Checks each step's probabilities after the plugin `name` against `formula`, which gets the tokens
/// so far and gives logits.
fn check_steps(response: &Value, name: &str, formula: impl Fn(&[u32]) -> Vec<f32>) {
    let chosen = tokens(&json!(column(&json!(column(&response["steps"], "chosen")), "id")));
    for (position, step) in response["steps"].as_array().unwrap().iter().enumerate() {
        let stages = step["stages"].as_array().unwrap();
        let found = &stages.iter().find(|stage| stage["name"] == name).unwrap()["candidates"];
        let weights = Vec::from_iter(
            formula(&chosen[..position]).into_iter().map(|own| f64::from(own).exp()),
        );
        let expected = numbers(found, "id")
            .into_iter()
            .map(|id| weights[id as usize] / weights.iter().sum::<f64>());
        assert_near(&numbers(found, "probability"), &Vec::from_iter(expected), 1e-5);
    }
}

#[test]
fn guidance_follows_its_formula_after_rewinds_too() {
    let server = tiny();
    let guidance = plugin("guidance", json!({"negative_prompt": "never", "scale": 2.5}));
    let bans = plugin("ban-phrases", json!({"patterns": ["[a-p]{2}[a-z]"]}));
    let letters = plugin("grammar", json!({"regex": "[a-z]*"}));
    let tracer = plugin("min-tokens", json!({"count": 99}));
    let request = json!({"prompt": [9, 10], "plugins": [guidance, letters, tracer, bans], "seed": 3, "max_tokens": 16, "limit": 4});
    let response = server.ask("inspect", &request).ok();
    let usage = &response["usage"];
    assert!(usage["forward_passes"].as_u64() > Some(18), "nothing was taken back: {usage}");
    let negative = tokens(&server.ask("tokenize", &json!({"prompt": "never"})).ok()["tokens"]);
    check_steps(&response, "guidance", |generated| {
        let after =
            |prompt: &[u32]| raw_logits(&server, json!({"prompt": ([prompt, generated].concat())}));
        let pairs = after(&[9, 10]).into_iter().zip(after(&negative));
        pairs.map(|(own, negative)| negative + 2.5 * (own - negative)).collect()
    });
}

#[test]
fn contrast_follows_its_formula_on_the_two_models_logits() {
    let server = tiny();
    let contrast = plugin("contrast", json!({"model": "small", "alpha": 0.3}));
    let request =
        json!({"prompt": [9, 10], "plugins": [contrast], "seed": 3, "max_tokens": 6, "limit": 4});
    let response = server.ask("inspect", &request).ok();
    check_steps(&response, "contrast", |generated| {
        let of = |model| {
            raw_logits(&server, json!({"model": model, "prompt": ([&[9, 10], generated].concat())}))
        };
        let own = of("test");
        let lowest = own.iter().copied().fold(f32::MIN, f32::max) + 0.3f32.ln();
        own.iter()
            .zip(of("small"))
            .map(|(&own, small)| if own < lowest { f32::NEG_INFINITY } else { own - small })
            .collect()
    });
    let steps = response["steps"].as_array().unwrap().len();
    let usage = ["forward_passes", "companion_passes", "companion_tokens"]
        .map(|name| &response["usage"][name]);
    assert_eq!(usage, [&json!(steps), &json!(steps), &json!(steps + 1)]);
    assert_eq!(server.metric(r#"companion_passes_total{model="test"}"#), steps as f64);
}

#[test]
fn a_companion_on_the_same_model_shares_its_passes_and_its_window_ends_the_text() {
    let server = pair(Kind::Plain, "context = 32", "");
    let following =
        |length| short(&[plugin("prober", json!({"companions": [[null, vec![9; length]]]}))]);
    let usage = server.generate(&following(5))["usage"].take();
    assert_eq!(
        ["forward_passes", "companion_tokens", "companion_passes"].map(|name| &usage[name]),
        [12, 16, 0]
    );
    let response = server.generate(&following(29));
    assert_eq!(
        (&response["usage"]["generated_tokens"], &response["finish_reason"]),
        (&json!(3), &json!("length"))
    );
    server.post(&following(33)).error(400, "invalid_params", &["prober", "33"]);
}

#[test]
fn a_negative_prompt_can_be_as_long_as_any_prompt() {
    let guidance =
        plugin("guidance", json!({"negative_prompt": format!("{:400}", "a").repeat(50)}));
    let request = json!({"prompt": "a", "plugins": [guidance], "max_tokens": 1});
    Server::configured("context = 64").post(&request).error(
        400,
        "invalid_params",
        &["guidance", "64"],
    );
}

#[test]
fn a_draft_model_changes_no_bit_and_saves_passes() {
    let server = Server::configured(&model_entry("small", precise_model_file()));
    let drafts = plugin("draft-model", json!({"model": "small"}));
    let bans = plugin("ban-phrases", json!({"phrases": ["8, 9"]}));
    for (temperature, chain) in [(0.0, vec![]), (0.7, vec![bans])] {
        let request = json!({"prompt": "1, 2, 3, 4,", "temperature": temperature, "seed": 2, "max_tokens": 24, "logprobs": 2});
        let plain = server.generate(&with(request.clone(), json!({"plugins": chain})));
        let plugins = [chain, vec![drafts.clone()]].concat();
        let drafted = server.generate(&with(request, json!({"plugins": plugins})));
        assert_eq!(drafted["logprobs"], plain["logprobs"]);
        let passes = |response: &Value| response["usage"]["forward_passes"].as_u64().unwrap();
        assert!(passes(&drafted) + 5 < passes(&plain), "{}", drafted["usage"]);
    }
}

#[test]
fn a_model_that_cannot_be_a_companion_is_refused_with_the_reason() {
    let others = [tiny_model::write_bpe("gpt-2"), tiny_model::write_encoder(1)];
    let config =
        model_entry("foreign", others[0].path()) + &model_entry("encoder", others[1].path());
    let server =
        pair(Kind::Plain, "", &format!("{config}[[presets]]\nname = 'set'\nmodel = 'small'"));
    let ask = |name, model| server.post(&short(&[plugin(name, json!({"model": model}))]));
    ask("contrast", "foreign").error(400, "invalid_params", &["contrast", "vocabulary"]);
    ask("contrast", "encoder").error(400, "invalid_params", &["doesn't generate"]);
    ask("contrast", "set").error(400, "invalid_request", &["preset"]);
    ask("contrast", "nope").error(404, "unknown_model", &["nope"]);
    ask("draft-model", "test").error(400, "invalid_params", &["itself"]);
    ask("contrast", "test").ok();

    let server = pair(Kind::Plain, "", "[server]\nmax_loaded = 1");
    let contrast = plugin("contrast", json!({"model": "small"}));
    server.post(&short(&[contrast])).error(429, "busy", &["max_loaded"]);
    server.generate(&short(&[]));
}

#[test]
fn heal_lets_the_last_token_grow_and_does_not_send_its_text_again() {
    let (server, heal) = (Server::start(), plugin("heal", json!({})));
    let ask = |prompt: Value, plugins: &[Value]| {
        let request =
            json!({"prompt": prompt, "plugins": plugins, "temperature": 0, "max_tokens": 3});
        server.generate_both_ways(&request).0
    };
    for (prompt, start) in [
        ("The capital of Fran", "ce"),
        ("See https:", "//"),
        ("The capital of France is ", "Paris"),
        ("🎉", ""),
    ] {
        let healed = ask(json!(prompt), std::slice::from_ref(&heal));
        let text = healed["text"].as_str().unwrap();
        assert!(text.starts_with(start), "{text:?}");
        let mut all = engine().tokenizer().tokenize(prompt).unwrap();
        assert_eq!(healed["usage"]["prompt_tokens"], all.len());
        all.pop();
        all.extend(tokens(&healed["tokens"]));
        assert_eq!(engine().tokenizer().detokenize(&all).unwrap(), format!("{prompt}{text}"));
    }
    for prompt in [json!("a"), json!("a<|im_end|>")] {
        assert_eq!(
            ask(prompt.clone(), std::slice::from_ref(&heal))["tokens"],
            ask(prompt, &[])["tokens"]
        );
    }
    // A plugin that is listed first still gets the shorter prompt.
    let tracer = plugin("scripted", json!({"steps": [[token(" France")]], "trace": true}));
    let traced = ask(json!("of Fran"), &[tracer, heal.clone()]);
    assert_eq!(traced["events"][0]["data"]["start"], json!([token("of")]));
    let request = json!({"prompt": "a b", "plugins": [heal, plugin("json", json!({}))]});
    server.post(&request).error(400, "invalid_request", &["heal", "json"]);
}

#[test]
fn companions_on_one_model_share_its_passes_and_a_draft_model_that_is_busy_holds_nobody_up() {
    let server = pair(Kind::Plain, "parallel = 1", "");
    let two = plugin("prober", json!({"companions": [["small", [9]], ["small", [10]]]}));
    assert_eq!(server.generate(&short(&[two]))["usage"]["companion_passes"], 12);

    let _busy = server.open(&with(endless(), json!({"model": "small", "logit_bias": {"9": 100}})));
    eventually(|| (server.metric(r#"running_sequences{model="small"}"#) == 1.0).then_some(()));
    let drafted = server.generate(&short(&[plugin("draft-model", json!({"model": "small"}))]));
    assert!(drafted["usage"]["companion_passes"].is_null(), "{}", drafted["usage"]);
    assert_eq!(drafted["logprobs"], server.generate(&short(&[]))["logprobs"]);
}
