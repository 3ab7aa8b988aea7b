//! What the real model can't show: a BOS, two end tokens, SentencePiece, and caches that can't be cut.

use logitbox_chat::{Body, PromptSource};
use logitbox_engine::Token;

use crate::support::tiny_model::{self, BOS, ENDS, FIRST_BYTE, Kind, THINK};
use crate::support::*;

#[test]
fn there_is_exactly_one_bos_and_ids_are_left_alone() {
    let tokenize = prompter(tiny_model::write(Kind::Plain).path());
    let text = |text: &str| PromptSource::from(Body::Text(text.into()));
    let count = |source| tokenize(source).iter().filter(|&&t| t == BOS).count();
    assert_eq!([count(question("a", None)), count(text("a")), count(text("<s>a"))], [1; 3]);
    assert_eq!(tokenize(text("")), [BOS]);
    assert_eq!(tokenize(Body::Tokens(vec![9, 8]).into()), [9, 8]);
    assert_eq!(count(PromptSource { add_special: false, ..text("a") }), 0);
}

#[test]
fn only_the_template_and_a_prefill_can_yield_an_added_token() {
    let model = tiny_model::write(Kind::Plain);
    let (engine, tokenize) = (load(model.path()), prompter(model.path()));
    let vocabulary = engine.tokenizer().vocabulary();
    let tokens = tokenize(question("a<think>b</s>", None));
    assert_eq!(Vec::from_iter(tokens.iter().copied().filter(|&t| t < FIRST_BYTE)), [BOS, ENDS[1]]);
    let text: Vec<u8> = tokens.iter().flat_map(|&t| vocabulary.text(t)).copied().collect();
    assert_eq!(text, b" a<think>b</s>");

    assert_eq!(tokenize(question("a", Some(true))).last(), Some(&THINK));
    let prefilled = PromptSource { prefill: "<think>".into(), ..question("a", Some(false)) };
    assert_eq!(tokenize(prefilled).last(), Some(&THINK));
    assert!(!vocabulary.is_control(THINK));
}

#[test]
fn sentencepiece_spells_text_exactly() {
    let engine = load(tiny_model::write(Kind::Plain).path());
    let (tokenizer, long) = (engine.tokenizer(), "ab".repeat(20_000));
    for text in ["", "ab", " ab", "\nab", "a▁b", "a<think>b", "</s>é", &long] {
        let tokens = tokenizer.spell(text).unwrap();
        let bytes = tokens.iter().flat_map(|&token| tokenizer.vocabulary().text(token));
        assert!(bytes.eq(text.as_bytes()), "{text:.20}");
    }
}

#[test]
fn min_tokens_bans_both_end_tokens() {
    let model = tiny_model::write(Kind::Plain);
    let server = Server::with_model(model.path(), "");
    for end in ENDS {
        let bias = json!({ENDS[0].to_string(): 50, ENDS[1].to_string(): 50, end.to_string(): 100});
        let plugins = [plugin("min-tokens", json!({"count": 3}))];
        let response =
            server.generate(&json!({"prompt": "", "logit_bias": bias, "plugins": plugins}));
        assert_eq!(
            (&response["tokens"][3], &response["finish_reason"]),
            (&json!(end), &json!("end"))
        );
    }
}

#[test]
fn a_model_that_cannot_drop_a_suffix_goes_back_to_a_checkpoint() {
    for kind in [Kind::SlidingWindow, Kind::Recurrent, Kind::Hybrid] {
        let model = tiny_model::write(kind);
        let server =
            Server::with_model(model.path(), "parallel = 1\n[plugins.limits]\nheld_tokens = 2000");
        let is_exact = matches!(kind, Kind::SlidingWindow);
        assert_eq!(server.log().contains("exact mode is off"), !is_exact);
        let ids = |count: Token| Vec::from_iter((0..count).map(|i| FIRST_BYTE + 32 + i * 7 % 90));
        let logprobs = |prompt: &[Token], verdicts: Value, cache: bool| {
            let steps = plugin(
                "scripted",
                json!({"steps": ids(1000).chunks(1).collect::<Vec<_>>(), "verdicts": verdicts}),
            );
            let request = json!({"prompt": prompt, "plugins": [steps], "logprobs": 0, "max_tokens": 1000, "cache": cache});
            let response = server.generate(&request);
            Vec::from_iter(
                response["logprobs"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|e| e["logprob"].as_f64().unwrap()),
            )
        };
        // The rewind, and the jump back to a cached prefix, both reach past what the slot still holds.
        let mut detour = vec![json!({"hold": 999}); 950];
        detour.push(json!({"rewind": 640}));
        let straight = logprobs(&ids(50), json!([]), false);
        for other in [logprobs(&ids(50), json!(detour), false), logprobs(&ids(50), json!([]), true)]
        {
            let worst = straight.iter().zip(&other).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
            let allowed = if is_exact { 0.0 } else { 0.02 };
            assert!(other.len() == 1000 && worst <= allowed, "{kind:?}: off by {worst}");
        }
    }
}

#[test]
fn samples_share_a_prompt_that_is_longer_than_the_sliding_window() {
    let model = tiny_model::write(Kind::SlidingWindow);
    let request =
        json!({"prompt": Vec::from_iter(40..140), "n": 3, "max_tokens": 1, "logprobs": 1});
    let response = Server::with_model(model.path(), "").generate(&request);
    let best = |index: usize| {
        response["results"][index]["logprobs"][0]["top"][0]["logprob"].as_f64().unwrap()
    };
    for index in 1..3 {
        assert_eq!(response["results"][index]["usage"]["cached_tokens"], 99);
        assert_eq!(best(index), best(0));
    }
}
