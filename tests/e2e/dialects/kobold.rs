use super::route::*;
use crate::support::*;

/// Every field that SillyTavern's source sends to KoboldCpp, by its KoboldAI and text completion
/// settings, with their initial values.
fn silly_tavern(prompt: &str) -> Value {
    let shared = json!({
        "prompt": prompt, "temperature": 0.7, "top_p": 0.5, "top_k": 40, "top_a": 0, "tfs": 1, "min_p": 0,
        "typical": 1, "rep_pen": 1.2, "rep_pen_range": 0, "rep_pen_slope": 1, "mirostat": 0,
        "mirostat_tau": 5, "mirostat_eta": 0.1, "grammar": "", "sampler_seed": -1,
        "sampler_order": [6, 0, 1, 3, 4, 2, 5],
    });
    let kobold_ai = json!({
        "use_story": false, "use_memory": false, "use_authors_note": false, "use_world_info": false,
        "max_context_length": 8192, "max_length": 10, "singleline": false,
        "use_default_badwordsids": false, "stop_sequence": ["\nUser:"],
    });
    let samplers = json!({
        "typical_p": 1, "repetition_penalty": 1.2, "frequency_penalty": 0, "presence_penalty": 0, "skew": 0,
        "smoothing_factor": 0, "smoothing_curve": 1, "dry_allowed_length": 2, "dry_multiplier": 0,
        "dry_base": 1.75, "dry_sequence_breakers": r#"["\n", ":", "\"", "*"]"#, "dry_penalty_last_n": 0,
        "mirostat_mode": 0, "xtc_threshold": 0.1, "xtc_probability": 0, "repetition_penalty_range": 0,
        "seed": -1, "guidance_scale": 1, "repeat_penalty": 1.2, "tfs_z": 1, "repeat_last_n": 0,
        "nsigma": 0, "top_n_sigma": 0, "min_keep": 0, "adaptive_target": -0.01, "adaptive_decay": 0.9,
    });
    let text_completion = json!({
        "max_new_tokens": 10, "max_tokens": 10, "min_tokens": 0, "add_bos_token": true, "max_tokens_second": 0,
        "stopping_strings": ["\nUser:"], "stop": ["\nUser:"], "truncation_length": 8192, "ban_eos_token": false,
        "skip_special_tokens": true, "custom_token_bans": "", "banned_strings": [], "api_type": "koboldcpp",
        "api_server": "http://127.0.0.1:5001", "legacy_api": false, "negative_prompt": "", "grammar_string": "",
        "n_predict": 10, "num_predict": 10, "num_ctx": 8192, "ignore_eos": false, "trim_stop": true,
    });
    [kobold_ai, samplers, text_completion].into_iter().fold(shared, with)
}

#[test]
fn bans_grammars_and_orders_work_among_all_that_silly_tavern_sends() {
    let server = Server::start();
    // Its text completion setting sends KoboldCpp's options to OpenAI's route.
    for route in [Kobold, OpenAiText] {
        let run = |extra| {
            let request = with(with(silly_tavern(FRANCE), json!({"sampler_seed": 1})), extra);
            let whole = route.read(&server.post_to(route.path(false), &request).ok(), false).text;
            let events =
                server.post_to(route.path(true), &with(request, json!({"stream": true}))).events();
            assert_eq!(
                whole,
                events.iter().map(|event| route.read(event, true).text).collect::<String>()
            );
            whole
        };
        assert!(run(json!({"top_k": 1})).contains("Paris"));
        assert!(!run(json!({"top_k": 1, "banned_strings": ["paris"]})).contains("Paris"));
        let grammar = r#"root ::= " Paris" | " Lyon""#;
        assert_eq!(
            run(
                json!({"grammar": grammar, "grammar_string": grammar, "banned_strings": ["paris"]})
            ),
            " Lyon"
        );
        for (numbers, order) in [
            ([6, 0, 1, 3, 4, 2, 5], ["top_k", "top_p", "temperature"]),
            ([5, 6, 0, 1, 3, 4, 2], ["temperature", "top_k", "top_p"]),
        ] {
            let native = json!({"prompt": FRANCE, "seed": 1, "max_tokens": 10, "temperature": 3, "top_k": 40, "top_p": 0.5, "order": order});
            assert_eq!(
                run(json!({"temperature": 3, "sampler_order": numbers})),
                server.generate(&native)["text"]
            );
        }
    }
}

#[test]
fn it_describes_itself_and_counts_tokens() {
    let server = Server::configured("context = 256");
    assert_eq!(server.get("/api/v1/model"), json!({"result": "test"}));
    assert_eq!(server.get("/api/extra/version")["result"], "KoboldCpp");
    assert_eq!(server.get("/api/extra/true_max_context_length"), json!({"value": 256}));
    let ids = server.ask("tokenize", &json!({"prompt": FRANCE})).ok()["tokens"].take();
    let counted = server.post_to("/api/extra/tokencount", &json!({"prompt": FRANCE})).ok();
    assert_eq!(counted, json!({"value": 5, "ids": ids}));
    let request = json!({"memory": "The capital of", "prompt": " France is", "temperature": 0, "stop": ["ris"], "trim_stop": false});
    assert_eq!(Kobold.both_ways(&server, &request).0.text, " Paris");
    assert!(Kobold.send(&server, &request, true).body.starts_with("event: message\ndata: {"));
}

#[test]
fn abort_ends_only_the_generation_that_it_names() {
    let server = Server::start();
    let abort = |body: &str| {
        server.send("POST", "/api/extra/abort", None, body.as_bytes()).ok()["success"].take()
    };
    let announce = plugin("rogue", json!({"fault": "announce", "in": "accept", "after": 3}));
    let endless =
        json!({"prompt": "a", "max_tokens": 4000, "ignore_eos": true, "logit_bias": {"x": 100}});
    assert_eq!(abort(""), "false");
    std::thread::scope(|scope| {
        let named = with(endless.clone(), json!({"genkey": "A", "plugins": [announce]}));
        let named = scope.spawn(|| Kobold.whole(&server, &{ named }));
        let unnamed = scope.spawn(|| Kobold.events(&server, &endless));
        server.log_with("rogue has started", 2);
        assert_eq!(
            (abort(r#"{"genkey": "B"}"#), abort(r#"{"genkey": "A"}"#)),
            (json!("false"), json!("true"))
        );
        let output = named.join().unwrap();
        assert!(output.text.starts_with("x") && !output.is_cut, "{output:?}");
        assert!(!unnamed.is_finished());
        eventually(|| (abort("") == "true").then_some(()));
        assert_eq!(unnamed.join().unwrap().last().unwrap()["finish_reason"], "stop");
    });
}
