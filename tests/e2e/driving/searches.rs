use std::collections::BTreeMap;

use super::*;

fn mean_logprob(sample: &Value) -> f64 {
    let logprobs = numbers(&sample["logprobs"], "logprob");
    logprobs.iter().sum::<f64>() / logprobs.len() as f64
}

#[test]
fn a_beam_as_wide_as_the_language_ranks_all_of_it_as_the_scores_do() {
    let server = tiny();
    let texts = Vec::from_iter((0..8).map(|bits| [0, 1, 2].map(|at| byte(b"xy"[bits >> at & 1]))));
    let scored = server.ask("score", &json!({"prompt": [9], "continuations": texts})).ok();
    let mut ranked =
        Vec::from_iter(numbers(&scored["results"], "total_logprob").into_iter().zip(texts));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let plugins =
        [plugin("beam-search", json!({"width": 8})), plugin("grammar", json!({"regex": "[xy]*"}))];
    let request =
        json!({"prompt": [9], "plugins": plugins, "max_tokens": 3, "temperature": 0, "n": 8});
    // An order may name the search, which is no stage.
    let order = json!({"order": ["grammar", "beam-search", "temperature", "min-tokens"]});
    let mut request = with(request, order);
    request["plugins"].as_array_mut().unwrap().push(plugin("min-tokens", json!({"count": 9})));
    let found = column(&server.generate(&request)["results"], "tokens");
    let found = Vec::from_iter(found.iter().map(tokens));
    assert_eq!(found, Vec::from_iter(ranked.iter().map(|(_, text)| text.to_vec())));
}

#[test]
fn best_of_is_the_best_of_the_same_request_with_n() {
    let server = tiny();
    // Each fork must have its own memory, its own random stream and its own dead ends.
    let chain = [
        plugin("ban-phrases", json!({"patterns": ["[a-z][^a-z]"]})),
        plugin("no-repeat-ngram", json!({"size": 1})),
        plugin("xtc", json!({"threshold": 0.005})),
        plugin("mirostat", json!({})),
    ];
    let request = with(short(&chain), json!({"stop": ["A", "B"], "repeat_penalty": 1.3}));
    let mut samples = server.generate(&with(request.clone(), json!({"n": 6})))["results"].take();
    let samples = samples.as_array_mut().unwrap();
    samples.sort_by(|a, b| mean_logprob(b).total_cmp(&mean_logprob(a)));
    let plugins = [&chain[..], &[plugin("best-of", json!({"n": 6}))]].concat();
    let request = with(request, json!({"plugins": plugins}));
    let best = server.generate(&with(request.clone(), json!({"n": 2})))["results"].take();
    for field in ["text", "logprobs", "finish_reason"] {
        assert_eq!(column(&best, field), column(&json!(samples[..2]), field));
    }
    assert_eq!(server.generate_both_ways(&request).0["logprobs"], samples[0]["logprobs"]);
    server.post(&with(request, json!({"n": 7}))).error(400, "invalid_params", &["`n`"]);
}

/// A mask goes by the first letter alone, though the model finds the long texts far less likely.
#[test]
fn smc_comes_closer_to_the_exact_distribution_than_the_mask_alone() {
    let (server, texts) = (tiny(), ["x", "aa", "bb", "ccc", "dd", "de", "ff"]);
    let spelled = texts.map(|text| Vec::from_iter(text.bytes().map(byte)));
    let ended =
        spelled.iter().flat_map(|own| tiny_model::ENDS.map(|end| [&own[..], &[end]].concat()));
    let scored =
        server.ask("score", &json!({"prompt": [9], "continuations": Vec::from_iter(ended)}));
    let weights =
        Vec::from_iter(numbers(&scored.ok()["results"], "total_logprob").into_iter().map(f64::exp));
    let exact =
        weights.chunks(2).map(|both| both.iter().sum::<f64>() / weights.iter().sum::<f64>());
    let exact = BTreeMap::from_iter(texts.into_iter().zip(exact));
    let distance = |search: &[Value]| {
        let plugins = [&[plugin("grammar", json!({"choice": texts}))], search].concat();
        let ask =
            |round: u64| json!({"prompt": [9], "plugins": plugins, "n": 8, "seed": 8 * round});
        let drawn =
            (0..12).flat_map(|round| column(&server.generate(&ask(round))["results"], "text"));
        let drawn = Vec::from_iter(drawn);
        let share = |text: &str| drawn.iter().filter(|own| *own == text).count() as f64 / 96.0;
        exact.iter().map(|(text, exact)| (share(text) - exact).abs()).sum::<f64>() / 2.0
    };
    let (masked, searched) = (distance(&[]), distance(&[plugin("smc", json!({"particles": 16}))]));
    assert!(masked > 0.3 && searched < 0.15, "{masked} and {searched} from {exact:?}");
}

#[test]
fn under_json_each_search_gives_valid_json_and_keeps_to_a_policy() {
    let policy = "[[policy]]\nplugin = 'ban-phrases'\nparams = {phrases = ['Paris', 'New York']}";
    let server = Server::configured(policy);
    let toes =
        json!({"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 2, "uniqueItems": true});
    let schema = json!({"type": "object", "required": ["city", "toes"], "properties": {"city": {"type": "string", "maxLength": 20}, "toes": toes}});
    for search in ["beam-search", "smc", "best-of"] {
        let search =
            plugin(search, if search == "smc" { json!({"particles": 4}) } else { json!({}) });
        let messages = json!([{"role": "user", "content": "Name the capital of France, as JSON."}]);
        let plugins = [search.clone(), plugin("json", json!({"schema": schema}))];
        let request = json!({"messages": messages, "plugins": plugins, "temperature": 0, "seed": 1, "max_tokens": 40});
        let text = server.generate(&request)["text"].as_str().unwrap().to_owned();
        let value = serde_json::from_str(&text).expect(&text);
        assert!(jsonschema::is_valid(&schema, &value) && !text.contains("Paris"), "{text}");

        let plain = json!({"prompt": FRANCE, "plugins": [search], "max_tokens": 4, "top_k": 5});
        let text = server.generate_both_ways(&plain).0["text"].to_string();
        assert!(!text.to_lowercase().contains("paris"), "{text}");
    }
}

#[test]
fn beams_that_loop_inside_a_value_give_way_to_a_text_that_ends() {
    let schema = json!({"type": "object", "properties": {"city": {"type": "string"}, "n": {"type": "integer"}}, "required": ["city", "n"]});
    let plugins = [plugin("beam-search", json!({})), plugin("json", json!({"schema": schema}))];
    let messages = json!([{"role": "user", "content": "Name a city as JSON"}]);
    let response = Server::start()
        .generate(&json!({"messages": messages, "plugins": plugins, "max_tokens": 32}));
    assert_eq!(response["finish_reason"], "end", "{}", response["text"]);
}

#[test]
fn a_search_can_commit_only_what_the_policy_allows() {
    let server =
        pair(Kind::Plain, "", "[[policy]]\nplugin = 'ban-phrases'\nparams = {phrases = ['bad']}");
    let takes = |text: &[u8]| {
        let tokens = Vec::from_iter(text.iter().map(|&letter| byte(letter)));
        short(&[plugin("rogue-search", json!({"fault": "takes", "tokens": tokens}))])
    };
    let (response, pieces) = server.generate_both_ways(&takes(b"so bat b"));
    assert_eq!(
        (&response["text"], &response["finish_reason"]),
        (&json!("so bat "), &json!("plugin"))
    );
    assert!(pieces.contains(&"s".into()) && !pieces.contains(&"b".into()), "{pieces:?}");
    let events = server.post(&with(takes(b"so bad!"), json!({"stream": true}))).events();
    let sent = String::from_iter(events.iter().filter_map(|event| event["text"].as_str()));
    assert!(sent.starts_with("so") && !sent.contains("bad"), "{sent}");
}

#[test]
fn a_branch_that_was_cut_goes_on_as_if_it_had_never_left_and_streams_as_it_goes() {
    let server = tiny();
    let chain = [plugin("dry", json!({"multiplier": 5, "allowed_length": 1}))];
    let settings = json!({"temperature": 0, "forced": [byte(b'a')], "presence_penalty": 2});
    let plain = server.generate(&with(short(&chain), settings.clone()));
    let wandering = [chain[0].clone(), plugin("rogue-search", json!({"fault": "none"}))];
    // Its detour takes the second best token, and a forced one has none.
    let settings =
        with(settings, json!({"forced": null, "prompt": b"once upon a timea".map(byte)}));
    let (found, pieces) = server.generate_both_ways(&with(short(&wandering), settings));
    assert_eq!(tokens(&found["tokens"])[..11], tokens(&plain["tokens"])[1..]);
    let report = &found["events"][0]["data"];
    assert_eq!((&report["tokens"], pieces.len() > 3), (&found["tokens"], true));
    assert_near(&[report["logprob"].as_f64().unwrap()], &[12.0 * mean_logprob(&found)], 1e-4);
}

#[test]
fn branches_share_their_passes_and_show_in_the_usage_the_metrics_and_an_inspection() {
    let server = tiny();
    let request =
        with(short(&[plugin("beam-search", json!({"width": 8}))]), json!({"forced": [9, 9]}));
    let response = server.generate(&request);
    assert_eq!(tokens(&response["tokens"])[..2], [9, 9]);
    let usage = &response["usage"];
    assert_eq!(
        (&usage["forward_passes"], &usage["branch_tokens"]),
        (&json!(12), &json!(3 + 9 * 8))
    );
    assert!(usage["most_branches"].as_u64() >= Some(16) && usage["companion_tokens"].is_null());
    assert_eq!(server.metric(r#"branch_tokens_total{model="test"}"#), 75.0);
    let next = [tokens(&request["prompt"]), tokens(&response["tokens"]), vec![9]].concat();
    let next = server.generate(&json!({"prompt": next, "max_tokens": 1}));
    assert_eq!(next["usage"]["cached_tokens"], 16 + 11);
    let steps =
        server.ask("inspect", &with(request, json!({"logprobs": null}))).ok()["steps"].take();
    assert_eq!(
        column(&json!(column(&steps, "chosen")), "id"),
        response["tokens"].as_array().unwrap()[..]
    );
}

#[test]
fn two_of_the_widest_searches_at_once_both_finish_on_one_slot_or_several() {
    for settings in ["parallel = 1\ncontext = 64", "parallel = 3"] {
        let server = pair(Kind::Plain, settings, "");
        let guidance = plugin("guidance", json!({}));
        let wide =
            [plugin("smc", json!({"particles": 40})), plugin("beam-search", json!({"width": 32}))];
        let requests =
            wide.map(|search| with(short(&[search, guidance.clone()]), json!({"max_tokens": 4})));
        let alone = requests.each_ref().map(|own| server.generate(own)["logprobs"].take());
        std::thread::scope(|scope| {
            let both = requests
                .each_ref()
                .map(|own| scope.spawn(|| server.generate(own)["logprobs"].take()));
            assert!(both.map(|thread| thread.join().unwrap()) == alone);
        });
    }
}
