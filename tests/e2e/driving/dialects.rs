use super::*;

#[test]
fn the_other_servers_options_stand_for_the_plugins() {
    let server = tiny();
    let base = json!({"prompt": "ab", "max_tokens": 8, "seed": 4, "temperature": 0});
    let beams = |params| plugin("beam-search", params);
    let mut seen = Vec::new();
    for (options, equivalent) in [
        (
            json!({"num_beams": 1, "guidance_scale": 1, "negative_prompt": "b", "length_penalty": 1, "best_of": 1}),
            None,
        ),
        (json!({"num_beams": 9, "do_sample": false}), Some(beams(json!({"width": 9})))),
        (
            json!({"use_beam_search": true, "best_of": 9, "length_penalty": -5}),
            Some(beams(json!({"width": 9, "length_penalty": -5}))),
        ),
        (json!({"best_of": 3}), Some(plugin("best-of", json!({"n": 3})))),
        (
            json!({"guidance_scale": 4, "negative_prompt": "b"}),
            Some(plugin("guidance", json!({"scale": 4, "negative_prompt": "b"}))),
        ),
    ] {
        let expected = server
            .generate(&with(base.clone(), json!({"plugins": Vec::from_iter(equivalent)})))["text"]
            .take();
        let request = with(base.clone(), options);
        assert_eq!(
            server.ask("completions", &request).ok()["choices"][0]["text"],
            expected,
            "{request}"
        );
        let uncut = with(request, json!({"top_k": 0, "top_p": 1, "min_p": 0}));
        assert_eq!(server.post_to("/completion", &uncut).ok()["content"], expected);
        seen.push(expected);
    }
    assert!(seen[1..].iter().filter(|text| **text != seen[0]).count() >= 3, "{seen:?}");

    let ask = |options| server.ask("completions", &with(base.clone(), options));
    let texts = column(&ask(json!({"use_beam_search": true, "n": 3})).ok()["choices"], "text");
    let native = json!({"plugins": [beams(json!({"width": 3}))], "n": 3});
    assert_eq!(texts, column(&server.generate(&with(base.clone(), native))["results"], "text"));
    ask(json!({"num_beams": 99})).error(400, "invalid_params", &["num_beams", "32"]);
    ask(json!({"length_penalty": 2})).error(400, "invalid_request", &["num_beams"]);
    ask(json!({"num_beams": 2, "best_of": 3})).error(400, "invalid_request", &["contradicts"]);
}

#[test]
fn a_healed_token_takes_the_place_of_the_prompts_last_in_offsets_and_in_a_context() {
    let (server, heal) = (Server::start(), [plugin("heal", json!({}))]);
    let request = json!({"prompt": "of Fran", "max_tokens": 2, "logprobs": 0, "echo": true,
        "plugins": [heal[0], scripted(&[" France", " is"])]});
    let choice = server.ask("completions", &request).ok()["choices"][0].take();
    assert_eq!(choice["text"], "of France is");
    assert_eq!(choice["logprobs"]["tokens"], json!(["of", " France", " is"]));
    assert_eq!(choice["logprobs"]["text_offset"], json!([0, 2, 9]));

    let request = json!({"model": "test", "prompt": "Hi", "stream": false,
        "options": {"num_predict": 3, "temperature": 0, "plugins": heal}});
    let reply = server.post_to("/api/generate", &request).ok();
    let context = engine().tokenizer().detokenize(&tokens(&reply["context"])).unwrap();
    let text = reply["response"].as_str().unwrap();
    assert!(context.ends_with(&format!("assistant\n{text}")), "{context:?}");
}
