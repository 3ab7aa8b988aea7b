//! `/v1/tokenize`, `/v1/detokenize` and `/v1/vocabulary`.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::support::tiny_model::{self, Kind};
use crate::support::*;

#[test]
fn text_survives_a_round_trip_or_is_refused() {
    const PARTS: [&str; 20] = [
        "a",
        "The",
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "é",
        "e\u{301}",
        "🎉",
        "日本",
        "\u{feff}",
        "\0",
        " .",
        "'s",
        "<|im_end|>",
        "</s>",
        "<think>",
        "\u{4}",
        "▁",
    ];
    let sentencepiece = tiny_model::write(Kind::Plain);
    for (model, unspellable) in [(model_file(), '\u{4}'), (sentencepiece.path(), '▁')] {
        let server = Server::with_model(model, "");
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let length = random.random_range(0..7);
            let text: String = (0..length).map(|_| *PARTS.choose(&mut random).unwrap()).collect();
            let response = server.ask("tokenize", &json!({"prompt": text, "add_special": false}));
            if text.contains(unspellable) {
                response.error(
                    400,
                    "invalid_request",
                    &[&format!("U+{:04X}", u32::from(unspellable))],
                );
                continue;
            }
            let tokenized = response.ok();
            let back = server.ask("detokenize", &json!({"tokens": tokenized["tokens"]})).ok();
            assert_eq!((&back["text"], &tokenized["text"]), (&json!(text), &json!(text)));
        }
    }
}

#[test]
fn tokenize_shows_the_templated_context_that_generation_reads() {
    let server = Server::start();
    let context = json!({"messages": [{"role": "user", "content": "Hi"}], "prefill": "Well"});
    let tokenized = server.ask("tokenize", &context).ok();
    let ending = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nWell";
    assert!(tokenized["text"].as_str().unwrap().ends_with(ending));
    assert_eq!(json!(column(&tokenized["pieces"], "id")), tokenized["tokens"]);
    let settings = json!({"seed": 1, "max_tokens": 3, "logprobs": 0});
    let from_ids = server.generate(&with(settings.clone(), json!({"prompt": tokenized["tokens"]})));
    assert_eq!(server.generate(&with(settings, context))["logprobs"], from_ids["logprobs"]);
}

#[test]
fn bad_ids_and_too_many_are_refused() {
    let server = Server::start();
    for id in [-1, 49152, 1i64 << 32] {
        server.ask("detokenize", &json!({"tokens": [id]})).error(
            400,
            "invalid_request",
            &[&id.to_string()],
        );
    }
    server.ask("detokenize", &json!({"tokens": vec![9; 500_001]})).error(413, "too_large", &[]);
    server.ask("tokenize", &json!({"prompt": "1".repeat(500_001)})).error(413, "too_large", &[]);
}

#[test]
fn the_vocabulary_lists_every_token_and_its_kinds() {
    let server = Server::start();
    let get = |query: &str| server.send("GET", &format!("/v1/vocabulary{query}"), None, &[]);
    let vocabulary = get("?model=test").ok();
    assert_eq!(column(&vocabulary["tokens"], "id"), Vec::from_iter(0..49152));
    assert_eq!(
        vocabulary["tokens"][2],
        json!({"id": 2, "token": "<|im_end|>", "bytes": b"<|im_end|>"})
    );
    assert_eq!(vocabulary["control_tokens"], json!(Vec::from_iter(0..17)));
    assert!(vocabulary["end_tokens"].as_array().unwrap().contains(&json!(END)));
    get("?model=other").error(404, "unknown_model", &["test"]);
    get("?modle=test").error(400, "invalid_request", &["modle"]);
}
