//! `/v1/score`.

use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
fn paris_scores_above_lyon_as_on_llama_server() {
    let server = Server::start();
    let request = json!({"prompt": FRANCE, "continuations": [" Paris.", " Lyon."], "top_n": 2});
    let results = server.ask("score", &request).ok()["results"].take();
    // llama-server's figures. Builds differ by up to 0.15 a token.
    assert_near(&numbers(&results, "total_logprob"), &[-1.41, -8.25], 0.3);

    let (paris, lyon) = (&results[0], &results[1]["tokens"][0]);
    assert_eq!(column(&paris["tokens"], "pos"), [1, 2]);
    assert_eq!(column(&paris["tokens"], "token"), [" Paris", "."]);
    let logprobs = numbers(&paris["tokens"], "logprob");
    let total = logprobs[0] + logprobs[1];
    assert_near(&numbers(&json!([paris]), "mean_logprob"), &[total / 2.0], 1e-6);
    assert_near(&numbers(&paris["tokens"], "prob"), &[logprobs[0].exp(), logprobs[1].exp()], 1e-6);
    assert_eq!(paris["tokens"][0]["rank"], 1);

    let all =
        server.ask("logits", &json!({"prompt": FRANCE, "limit": 2000})).ok()["candidates"].take();
    let place = column(&all, "id").iter().position(|id| *id == lyon["id"]).unwrap();
    assert_eq!((&lyon["rank"], &lyon["vocab_rank"]), (&Value::Null, &json!(place + 1)));
    assert_eq!(column(&lyon["top"], "logprob"), column(&all, "logprob")[..2]);

    let provenance = json!({
        "model": "test",
        "model_sha256": hex::encode(Sha256::digest(std::fs::read(model_file()).unwrap())),
        "version": env!("CARGO_PKG_VERSION"),
        "context": (["The", " capital", " of", " France", " is"].map(token)),
        "cache": true,
        "exact": true,
    });
    assert_eq!(paris["provenance"], provenance);
}

#[test]
fn a_generations_tokens_score_the_very_logprobs_that_it_reported() {
    let server = Server::start();
    let story = json!([{"role": "user", "content": "Tell me a long story."}]);
    let contexts = [
        // Longer than one pass.
        (json!({"prompt": "Once upon a time"}), 150),
        (json!({"messages": story}), 12),
        (json!({"messages": story, "prefill": "In a cold harbour"}), 12),
    ];
    for (context, length) in contexts {
        let plugins = [plugin("min-tokens", json!({"count": length}))];
        let settings = json!({"seed": 5, "max_tokens": length, "logprobs": 3, "plugins": plugins});
        let generated = server.generate(&with(context.clone(), settings));
        let tops = |list: &Value| {
            column(list, "top").iter().map(|top| column(top, "logprob")).collect::<Vec<_>>()
        };
        for cache in [true, false] {
            let context = with(context.clone(), json!({"cache": cache}));
            let given = json!({"continuation": generated["tokens"], "top_n": 3});
            let score = server.ask("score", &with(context.clone(), given)).ok();
            assert_eq!(
                column(&score["tokens"], "logprob"),
                column(&generated["logprobs"], "logprob")
            );
            assert_eq!(tops(&score["tokens"]), tops(&generated["logprobs"]));
            assert_eq!(score["usage"]["cached_tokens"] != 0, cache);
            // With one thread a pass takes 64 tokens, and the continuation's last isn't evaluated.
            let count = |name: &str| score["usage"][name].as_u64().unwrap();
            let evaluated = count("prompt_tokens") - count("cached_tokens") + length - 1;
            assert_eq!(count("forward_passes"), evaluated.div_ceil(64));

            let first =
                server.ask("logits", &with(context, json!({"ids": [generated["tokens"][0]]}))).ok();
            assert_eq!(first["candidates"][0]["logprob"], score["tokens"][0]["logprob"]);
        }
    }
}

#[test]
fn continuations_share_one_evaluation_of_the_context_and_score_as_they_do_alone() {
    let server = Server::configured("parallel = 2");
    let context = json!({"prompt": Vec::from_iter(500..600), "cache": false});
    let continuations = json!([" one", [700, 701, 702], " one two", "<|im_end|>", [END]]);
    let together =
        server.ask("score", &with(context.clone(), json!({"continuations": continuations}))).ok();
    let results = &together["results"];
    let cached: f64 = numbers(&json!(column(results, "usage")), "cached_tokens").iter().sum();
    assert_eq!(cached, 4.0 * 99.0);
    for (continuation, tokens) in
        continuations.as_array().unwrap().iter().zip(column(results, "tokens"))
    {
        let alone =
            server.ask("score", &with(context.clone(), json!({"continuation": continuation})));
        assert_eq!(alone.ok()["tokens"], tokens);
    }
    assert!(!column(&results[3]["tokens"], "id").contains(&json!(END)), "text stays text");
}

#[test]
fn what_has_no_score_is_refused() {
    let server = Server::start();
    let ask = |extra| server.ask("score", &with(json!({"prompt": FRANCE}), extra));
    for (extra, words) in [
        (json!({"continuation": ""}), ["continuation", "empty"]),
        (json!({"continuation": []}), ["continuation", "empty"]),
        (json!({"continuations": ["a", ""]}), ["continuations[1]", "empty"]),
        (json!({"continuations": []}), ["continuations", "1 to 64"]),
        (json!({"continuations": vec!["a"; 65]}), ["65", "1 to 64"]),
        (json!({}), ["`continuation`", "`continuations`"]),
        (json!({"continuation": "a", "continuations": ["a"]}), ["either", "`continuations`"]),
        (json!({"continuation": [49152]}), ["continuation", "49152"]),
        (json!({"continuation": "a\u{4}"}), ["continuation", "U+0004"]),
        (json!({"continuation": "a", "top_n": 101}), ["top_n", "100"]),
    ] {
        ask(extra).error(400, "invalid_request", &words);
    }
    ask(json!({"continuation": vec![9; 8188]})).error(400, "context_overflow", &["8193", "8192"]);
    let wide = json!({"continuations": vec![vec![9; 4000]; 2], "top_n": 100});
    ask(wide).error(413, "too_large", &["808000", "top_n"]);
}
