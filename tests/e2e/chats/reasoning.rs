//! Reasoning arrives apart from the answer.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

/// A route, its switch, and the pointers to the reasoning and the answer, whole and then streamed.
type Way = (&'static str, &'static str, [&'static str; 4]);

const WAYS: [Way; 4] = [
    ("/v1/generate", r#"{"thinking": true}"#, ["/reasoning", "/answer", "/reasoning", "/answer"]),
    (
        "/v1/chat/completions",
        r#"{"reasoning_effort": "high"}"#,
        [
            "/choices/0/message/reasoning_content",
            "/choices/0/message/content",
            "/choices/0/delta/reasoning_content",
            "/choices/0/delta/content",
        ],
    ),
    (
        "/api/chat",
        r#"{"think": true}"#,
        ["/message/thinking", "/message/content", "/message/thinking", "/message/content"],
    ),
    (
        "/api/generate",
        r#"{"think": true, "prompt": "a"}"#,
        ["/thinking", "/response", "/thinking", "/response"],
    ),
];

/// The reasoning and the answer, which must be the same streamed and not.
#[track_caller]
fn both_ways(
    chats: &Chats,
    (path, switch, pointers): Way,
    model: &str,
    tokens: &[Token],
) -> [String; 2] {
    let request =
        json!({"model": model, "messages": turns(&["user:a"]), "plugins": [writing(tokens)]});
    let read = |stream: bool, pointers: &[&str]| {
        let response = chats.server.post_to(
            path,
            &with(with(request.clone(), switch.parse().unwrap()), json!({"stream": stream})),
        );
        assert_eq!(response.status, 200, "{}", response.body);
        let lines = response.body.lines().map(|line| line.trim_start_matches("data: "));
        let events: Vec<Value> =
            lines.filter(|line| line.starts_with('{')).map(|line| line.parse().unwrap()).collect();
        [0, 1].map(|part| {
            String::from_iter(events.iter().filter_map(|e| e.pointer(pointers[part])?.as_str()))
        })
    };
    let whole = read(false, &pointers[..2]);
    assert_eq!(read(true, &pointers[2..]), whole, "{path}, {model}");
    whole
}

#[test]
fn every_family_is_split_in_every_dialect() {
    let chats = Chats::start();
    for (model, way) in FAMILIES[..6].iter().flat_map(|model| WAYS.map(|way| (model, way))) {
        let tokens = chats.spell(&reply_of(model, "1 < 2,\n\nsé", "Yes\n"));
        assert_eq!(both_ways(&chats, way, model, &tokens), ["1 < 2,\n\nsé", "Yes\n"], "{model}");
    }
}

#[test]
fn however_a_reply_is_cut_into_tokens_no_piece_of_a_tag_reaches_a_client() {
    const PARTS: [&str; 12] =
        ["No", "{", "é", "🎉", ".", " ", "\n", "<", "</", "[", "think", "analysis"];
    let (chats, mut random) = (Chats::start(), ChaCha8Rng::seed_from_u64(1));
    for round in 0..240 {
        let mut text = || {
            let length = random.random_range(0..6);
            String::from_iter((0..length).map(|_| *PARTS.choose(&mut random).unwrap()))
                .trim()
                .to_owned()
        };
        let (model, expected) = (FAMILIES[round % 6], [text(), text()]);
        let written = reply_of(model, &expected[0], &expected[1]);
        // Only a control token must stay whole. llama.cpp makes gpt-oss's tags plain text.
        let is_control = |token: &&Token| (3..3 + 10).contains(*token);
        let tokens = chats.cut(&written, |fitting| {
            *fitting.iter().find(is_control).unwrap_or_else(|| fitting.choose(&mut random).unwrap())
        });
        assert_eq!(both_ways(&chats, WAYS[round / 6 % 4], model, &tokens), expected, "{written:?}");
    }
}

#[test]
fn what_only_looks_like_a_tag_stays_text() {
    let chats = Chats::start();
    let bytewise = |text: &str| {
        chats.cut(text, |fitting| *fitting.iter().find(|token| !is_tag(**token)).unwrap())
    };
    let quoting =
        [chats.spell("[THINK]"), bytewise("[/THINK]?"), chats.spell("[/THINK]b")].concat();
    for (model, tokens, expected) in [
        ("mistral", quoting, ["[/THINK]?", "b"]),
        ("qwen", chats.spell(" Use <think>b</think>"), ["", " Use <think>b</think>"]),
        ("granite", chats.spell("<response>a</response>"), ["", "<response>a</response>"]),
        ("granite", chats.spell("</think><response>a</response>b"), ["", "a\nb"]),
        ("harmony", bytewise("<|channel|>final<|message|>Use <|end|>."), ["", "Use <|end|>."]),
        ("qwen", chats.spell(" <thin"), ["", " <thin"]),
        ("qwen", chats.spell("\n"), ["", "\n"]),
        ("qwen", chats.spell("<think>cut short"), ["cut short", ""]),
        ("harmony", chats.spell("<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>analysis<|message|>b"), ["a\nb", ""]),
    ] {
        assert_eq!(both_ways(&chats, WAYS[1], model, &tokens), expected);
    }
    assert_eq!(
        both_ways(&chats, WAYS[1], "gemma2", &chats.spell("<think>a</think>b")),
        ["", "<think>a</think>b"]
    );
}

#[test]
fn a_limit_that_cuts_a_tag_in_two_shows_none_of_it() {
    let chats = Chats::start();
    for written in ["<think>a</think><resp", "<think>a</thi"] {
        let (plugins, count) = ([chats.writing(written)], chats.spell(written).len());
        let reply = chats.ask("granite", json!({"plugins": plugins, "max_tokens": count}));
        assert_eq!((&reply["text"], parts(&reply)), (&json!(written), ["a", ""]));
    }
}

#[test]
fn a_reply_that_the_client_began_goes_on_in_its_part() {
    let chats = Chats::start();
    for model in ["qwen", "mistral", "harmony", "gemma4", "granite"] {
        let whole = reply_of(model, "1 2", "3 4");
        for (cut, expected) in [("2", ["2", "3 4"]), ("4", ["", "4"])] {
            let (prefill, rest) = whole.split_at(whole.find(cut).unwrap());
            let fields =
                json!({"thinking": true, "prefill": prefill, "plugins": [chats.writing(rest)]});
            assert_eq!(parts(&chats.ask(model, fields)), expected, "{model}");
        }
    }
    let begun = chats.prompt("harmony", json!({"messages": turns(&["user:a"]), "prefill": "Sure"}));
    assert!(begun.ends_with("assistant<|channel|>final<|message|>Sure"), "{begun}");

    let messages = turns(&["user:a", "assistant:<think>a</think><response>b"]);
    let request = json!({"model": "granite", "messages": messages, "stream": false, "plugins": [chats.writing("c</response>")]});
    assert_eq!(chats.server.post_to("/api/chat", &request).ok()["message"]["content"], "c");
}

#[test]
fn the_text_stays_as_it_was_written() {
    let chats = Chats::start();
    let plugins = [chats.writing("<think>a</think>b.c")];
    let reply = chats.ask("qwen", json!({"plugins": plugins, "stop": ["."]}));
    assert_eq!((&reply["text"], parts(&reply)), (&json!("<think>a</think>b"), ["a", "b"]));
    assert_eq!(
        chats.ask("mistral", json!({"plugins": [chats.writing("[THINK]a[/THINK]b")]}))["text"],
        "ab"
    );
    let request = json!({"messages": turns(&["user:a"]), "prompt": "a", "plugins": plugins, "reasoning_format": "none"});
    let choice = |route| chats.server.ask(route, &request).ok()["choices"][0].take();
    assert_eq!(choice("chat/completions")["message"]["content"], "<think>a</think>b.c");
    assert_eq!(choice("completions")["text"], "<think>a</think>b.c");
}

#[test]
fn each_dialect_takes_its_reasoning_back() {
    let chats = Chats::start();
    let expected = chats.spell("[INST]a[/INST][THINK]Hm[/THINK]Yo</s>[INST]b[/INST]");
    for (path, field, events) in [
        ("/v1/generate", "reasoning", "/events"),
        ("/v1/chat/completions", "reasoning_content", "/choices/0/events"),
        ("/api/chat", "thinking", "/events"),
    ] {
        let mut messages = turns(&["user:a", "assistant:Yo", "user:b"]);
        messages[1][field] = "Hm".into();
        let tracer = plugin("scripted", json!({"steps": [], "trace": true}));
        let request =
            json!({"model": "mistral", "messages": messages, "stream": false, "plugins": [tracer]});
        let reply = chats.server.post_to(path, &request).ok();
        assert_eq!(reply.pointer(events).unwrap()[0]["data"]["start"], json!(expected), "{path}");
    }
}

#[test]
fn run_prints_the_reasoning_on_standard_error() {
    let (chats, model) = (Chats::start(), model_with("mistral", &[]));
    let script = format!(
        "{}={}",
        built_plugin("scripted").display(),
        chats.writing("[THINK]a[/THINK]b")["params"]
    );
    let mut run = logitbox();
    let output =
        run.args(["run", "--plugin", &script, "?", "--model"]).arg(model.path()).output().unwrap();
    assert_eq!(output.stdout, b"b\n");
    assert!(output.stderr.ends_with(b"a\n"), "{output:?}");
}
