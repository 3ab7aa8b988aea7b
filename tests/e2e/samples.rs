//! `n`, and prefixes taken from other slots.

use std::io::Read;

use crate::support::*;

#[test]
fn sample_i_equals_a_request_with_seed_plus_i_and_shares_the_prompt() {
    let server = Server::configured("parallel = 3");
    // The longer prompt's cache is too large to be copied through a buffer.
    for repeats in [3, 220] {
        let prompt = "Once upon a time there was a ".repeat(repeats);
        let plugins = [plugin("ban-phrases", json!({"phrases": ["time"]}))];
        let request = json!({"prompt": prompt, "max_tokens": 8, "logprobs": 1, "plugins": plugins});
        let response =
            server.generate(&with(request.clone(), json!({"n": 5, "seed": 40, "cache": false})));
        let results = response["results"].as_array().unwrap();
        let count = |result: &Value, name: &str| result["usage"][name].as_u64().unwrap();
        let evaluated: u64 =
            results.iter().map(|r| count(r, "prompt_tokens") - count(r, "cached_tokens")).sum();
        assert_eq!((results.len(), evaluated), (5, count(&results[0], "prompt_tokens") + 4));
        for (seed, result) in (40..).zip(results) {
            let alone = server.generate(&with(request.clone(), json!({"seed": seed})));
            assert!(
                result["seed"] == seed && result["logprobs"] == alone["logprobs"],
                "seed {seed}"
            );
        }
    }
}

#[test]
fn streamed_samples_carry_their_index() {
    let server = Server::start();
    let request = json!({"prompt": "Once upon a time", "max_tokens": 8, "n": 3, "seed": 1});
    let (whole, events) = (server.generate(&request), server.stream(&request));
    for index in 0..3 {
        let own: Vec<_> = events.iter().filter(|event| event["index"] == index).collect();
        let text: String = own.iter().map(|event| event["text"].as_str().unwrap()).collect();
        assert_eq!(whole["results"][index]["text"], text);
        assert_eq!(own.last().unwrap()["seed"], 1 + index);
    }
    assert!(server.generate(&with(request, json!({"n": 1})))["results"].is_array());
}

#[test]
fn more_samples_than_could_ever_wait_are_refused_and_one_failure_fails_all() {
    let server = Server::configured("parallel = 2\nqueue = 1");
    server.post(&json!({"prompt": "a", "n": 4})).error(400, "invalid_request", &["4", "3"]);
    let failing = plugin("rogue", json!({"fault": "trap", "after": 2}));
    let events = server.stream(&json!({"prompt": FRANCE, "n": 3, "seed": 1, "plugins": [failing]}));
    assert_eq!(events.iter().position(|event| event["error"].is_object()), Some(events.len() - 1));
}

#[test]
fn a_prefix_is_copied_from_a_busy_slot() {
    let server = Server::start();
    let prompt: Vec<u32> = (500..600).collect();
    let fork = [&prompt[..80], &[700, 701]].concat();
    let branch = json!({"prompt": fork, "max_tokens": 4, "seed": 1, "logprobs": 1});
    let endless = plugin("min-tokens", json!({"count": 9999}));
    let mut busy = server
        .open(&json!({"prompt": prompt, "max_tokens": 9999, "stream": true, "plugins": [endless]}));
    busy.read_exact(&mut [0]).unwrap();
    let copied = server.generate(&branch);
    assert_eq!(copied["usage"]["cached_tokens"], 80);
    assert_eq!(
        copied["logprobs"],
        server.generate(&with(branch, json!({"cache": false})))["logprobs"]
    );
}

#[test]
fn a_client_that_leaves_while_its_samples_start_gives_their_places_back() {
    let server = Server::configured(
        "parallel = 1\nqueue = 63\n[limits]\nplugin_memory_mb = 8192\n[plugins.limits]\nstart_ms = 60000",
    );
    let announce = plugin("rogue", json!({"fault": "announce", "in": "start"}));
    let slow = plugin("rogue", json!({"fault": "compute", "in": "start", "rounds": 300_000_000}));
    let plugins = [announce, with(slow, json!({"id": "slow"}))];
    let leaving = server.open(&json!({"prompt": "a", "n": 64, "plugins": plugins}));
    server.log_with("rogue has started", 1);
    drop(leaving);
    eventually(|| {
        Some(server.post(&json!({"prompt": "a", "max_tokens": 1}))).filter(|r| r.status == 200)
    });
    assert!(server.log().matches("rogue has started").count() < 64);
}
