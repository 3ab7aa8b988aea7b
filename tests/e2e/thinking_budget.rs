//! `thinking-budget`, on a model that is steered to write given tokens.

use logitbox_engine::Token;

use crate::support::tiny_model::{self, Kind, THINK};
use crate::support::*;

/// After `forced` the model writes ` um` wherever it may.
fn written(
    server: &Server,
    context: Value,
    params: Value,
    forced: &[Token],
    length: usize,
) -> String {
    let word = token(" um").to_string();
    let plugins = [plugin("thinking-budget", params)];
    let settings = json!({"temperature": 0, "logit_bias": {word: 100}, "forced": forced, "max_tokens": length, "plugins": plugins});
    server.generate(&with(context, settings))["text"].as_str().unwrap().into()
}

#[test]
fn each_block_is_closed_at_its_budget() {
    let server = Server::start();
    let spell = |text| engine().tokenizer().spell(text).unwrap();
    let (open, close, two) = (spell("<think>"), spell("</think>"), json!({"tokens": 2}));
    let (plain, length) = (json!({"prompt": "a"}), open.len() + 2 + close.len() + 1);
    assert_eq!(
        written(&server, plain.clone(), two.clone(), &open, length),
        "<think> um um</think> um"
    );

    let early = [&open[..], &spell(" x"), &close, &open].concat();
    let text = written(
        &server,
        plain.clone(),
        json!({"tokens": 5}),
        &early,
        early.len() + 6 + close.len(),
    );
    assert_eq!(text, "<think> x</think><think> um um um um um</think> um");

    // A tag that the model began by itself is completed.
    let begun = [&open[..], &spell(" x"), &close[..1]].concat();
    assert_eq!(written(&server, plain.clone(), two, &begun, length), "<think> x</think> um um");

    // So is a character.
    let split = [&open[..], &[token([0xC3]), token([0xA9])]].concat();
    assert_eq!(
        written(&server, plain, json!({"tokens": 1}), &split, length),
        "<think>é</think> um"
    );
}

#[test]
fn only_the_prompts_last_turn_can_open_a_block() {
    let server = Server::start();
    let messages = json!([{"role": "user", "content": "What is <think> for?"}]);
    let write = |prefill, params| {
        written(&server, json!({"messages": messages, "prefill": prefill}), params, &[], 4)
    };
    assert_eq!(write("", json!({"tokens": 0})), " um um um um");
    assert_eq!(write("<think>", json!({"tokens": 0})), "</think> um");
    assert_eq!(write("<think>a</think>", json!({"tokens": 0})), " um um um um");
    assert_eq!(write("[[", json!({"tokens": 1, "open": "[[", "close": "!"})), " um! um um");
}

#[test]
fn tags_can_be_tokens_of_their_own() {
    let model = tiny_model::write(Kind::Plain);
    let plugins = [
        plugin("thinking-budget", json!({"tokens": 2, "close": "<s>"})),
        plugin("min-tokens", json!({"count": 9})),
    ];
    let request = json!({"prompt": [9, THINK], "seed": 1, "max_tokens": 3, "plugins": plugins});
    assert_eq!(
        Server::with_model(model.path(), "").generate(&request)["tokens"][2],
        tiny_model::BOS
    );
}
