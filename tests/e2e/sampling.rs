//! Seeds, logprobs, the native options and `min-tokens`.

use std::collections::HashSet;

use crate::support::*;

#[test]
fn min_tokens_delays_an_end_that_is_biased_up() {
    let server = Server::start();
    let run = |plugins: Value| {
        let response = server.generate(
            &json!({"prompt": FRANCE, "seed": 1, "logit_bias": {"2": 100}, "plugins": plugins}),
        );
        let tokens = response["tokens"].as_array().unwrap();
        assert_eq!(
            (tokens.last().unwrap(), &response["finish_reason"]),
            (&json!(END), &json!("end"))
        );
        (tokens.len() - 1, response["text"] != "")
    };
    assert_eq!(run(json!([])), (0, false));
    assert_eq!(run(json!([{"name": "min-tokens"}])), (1, true));
    assert_eq!(run(json!([plugin("min-tokens", json!({"count": 5}))])), (5, true));
}

#[test]
fn the_imported_model_scores_paris_and_lyon_as_llama_server_does() {
    let server = Server::start();
    for (continuation, expected) in [(" Paris.", -1.41), (" Lyon.", -8.25)] {
        let tokens = engine().tokenizer().spell(continuation).unwrap();
        let steps = plugin("scripted", json!({"steps": tokens.chunks(1).collect::<Vec<_>>()}));
        let request = json!({"prompt": FRANCE, "plugins": [steps], "max_tokens": tokens.len(), "logprobs": 0});
        let response = server.generate(&request);
        let logprobs = response["logprobs"].as_array().unwrap();
        let total: f64 = logprobs.iter().map(|entry| entry["logprob"].as_f64().unwrap()).sum();
        // Builds of llama.cpp differ by up to 0.15 a token.
        assert!((total - expected).abs() <= 0.15 * tokens.len() as f64, "{continuation}: {total}");
    }
}

#[test]
fn logprobs_are_raw_under_any_cut_or_mask() {
    let server = Server::start();
    let first = |extra: Value| {
        let request = with(json!({"prompt": FRANCE, "max_tokens": 1, "logprobs": 5}), extra);
        server.generate(&request)["logprobs"][0].take()
    };
    let top = first(json!({}))["top"].take();
    assert_eq!(top[0]["token"], " Paris");
    let cut = first(json!({"top_k": 1, "temperature": 0.1}));
    assert_eq!((&cut["top"], &cut["logprob"]), (&top, &top[0]["logprob"]));
    let masked =
        first(json!({"plugins": [plugin("scripted", json!({"steps": [[top[3]["id"]]]}))]}));
    assert_eq!((&masked["top"], &masked["logprob"]), (&top, &top[3]["logprob"]));
}

#[test]
fn one_seed_gives_one_output_alone_and_among_others() {
    let server = Server::configured("parallel = 8");
    let run = |prompt: &str, seed: u64| {
        let mut response = server
            .generate(&json!({"prompt": prompt, "seed": seed, "max_tokens": 24, "logprobs": 1}));
        assert_eq!(response["seed"], seed);
        response["logprobs"].take()
    };
    let story = "Once upon a time, in a village at the foot of a mountain, there lived";
    let a = run(story, 5);
    assert_eq!(run(story, 5), a);
    run("Something else entirely", 9);
    assert_eq!(run(story, 5), a);
    std::thread::scope(|scope| {
        for other in 1..=7 {
            scope.spawn(move || run(&"Tell me more. ".repeat(other), other as u64));
        }
        assert_eq!(run(story, 5), a);
    });
    let outputs: HashSet<_> = (0..=5).map(|seed| run(story, seed).to_string()).collect();
    assert!(outputs.len() > 1);
}

#[test]
fn a_random_seed_is_returned_and_replays() {
    let server = Server::start();
    let request = json!({"prompt": "Once upon a time", "max_tokens": 12});
    let (first, second) = (server.generate(&request), server.generate(&request));
    assert!(first["seed"].as_u64().unwrap() < 1 << 53 && first["seed"] != second["seed"]);
    let replay = server.generate(&with(request, json!({"seed": first["seed"]})));
    assert_eq!(replay["tokens"], first["tokens"]);
}

#[test]
fn each_plugin_has_its_own_random_stream_which_a_rewind_does_not_wind_back() {
    let server = Server::start();
    let numbers = |ids: &[&str], verdicts: Value| {
        let params = json!({"steps": [[500], [500]], "random": true, "verdicts": verdicts});
        let plugins: Vec<_> =
            ids.iter().map(|id| json!({"name": "scripted", "id": id, "params": params})).collect();
        let response = server.generate(&json!({"prompt": "a", "seed": 3, "plugins": plugins}));
        let events = response["events"].as_array().unwrap().iter();
        let of_last = events.filter(|event| event["plugin"] == *ids.last().unwrap());
        of_last.map(|event| event["data"].as_f64().unwrap()).collect::<Vec<_>>()
    };
    let alone = numbers(&["a"], json!([]));
    assert_eq!(numbers(&["b", "a"], json!([])), alone);
    assert_ne!(numbers(&["b"], json!([])), alone);
    assert_eq!(numbers(&["a"], json!([{"rewind": 1}]))[..2], alone[1..]);
}

#[test]
fn each_option_at_an_extreme_changes_the_output() {
    let server = Server::start();
    let base =
        json!({"prompt": "My favourite things are cats, dogs and", "seed": 4, "max_tokens": 16});
    let tokens =
        |extra: &Value| server.generate(&with(base.clone(), extra.clone()))["tokens"].take();
    let plain = tokens(&json!({}));
    for extreme in [
        json!({"temperature": 0}),
        json!({"temperature": 100}),
        json!({"top_k": 1}),
        json!({"top_p": 0}),
        json!({"min_p": 1}),
        json!({"logit_bias": {"1000": 100}}),
        json!({"repeat_penalty": 0.01}),
        json!({"frequency_penalty": -50}),
        json!({"presence_penalty": -50}),
    ] {
        assert_ne!(tokens(&extreme), plain, "{extreme}");
    }
    let narrow = tokens(&json!({"presence_penalty": -50, "repeat_last_n": 1}));
    assert_eq!(narrow, json!(vec![token(" and"); 16]));
}

#[test]
fn order_places_plugins_among_the_native_stages() {
    let server = Server::start();
    let request =
        json!({"prompt": FRANCE, "top_k": 1, "max_tokens": 1, "plugins": [scripted(&[" Lyon"])]});
    assert_eq!(server.generate(&request)["text"], " Lyon");
    let ordered = |order: Value| server.post(&with(request.clone(), json!({"order": order})));
    assert_eq!(ordered(json!(["min_p", "scripted", "top_k"])).ok()["text"], " Lyon");
    let error = ordered(json!(["top_k", "scripted"])).error(422, "no_candidates", &[]);
    assert_eq!(error["plugin"], "scripted");
    ordered(json!(["scripted"])).error(400, "invalid_request", &["top_k"]);
    ordered(json!(["top_k"])).error(400, "invalid_request", &["scripted"]);
    ordered(json!(["scripted", "top_k", "top_k"])).error(400, "invalid_request", &["twice"]);
    ordered(json!(["scripted", "top_k", "xtc"])).error(400, "invalid_request", &["xtc"]);
}
