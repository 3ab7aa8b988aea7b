//! A guess changes the number of passes, and nothing else.

use crate::support::*;

/// Checks that drafts change no output, and returns the passes with and without them.
#[track_caller]
fn passes(server: &Server, request: Value) -> (u64, u64) {
    let request = with(json!({"logprobs": 1, "seed": 2}), request);
    let (drafted, _) = server.generate_both_ways(&request);
    let plain = server.generate(&with(request, json!({"draft": false})));
    for field in ["text", "tokens", "logprobs", "events", "finish_reason"] {
        assert_eq!(drafted[field], plain[field]);
    }
    let passes = |response: &Value| response["usage"]["forward_passes"].as_u64().unwrap();
    (passes(&drafted), passes(&plain))
}

fn guessing(tokens: &[u32]) -> Value {
    plugin("rogue", json!({"draft": tokens}))
}

#[test]
fn json_drafts_the_text_that_its_schema_forces() {
    let names = ["invoice_number", "payment_due_date", "customer_name"];
    let properties = Value::from_iter(names.map(|name| (name, json!({"type": "boolean"}))));
    let schema = json!({"type": "object", "properties": properties, "required": names, "additionalProperties": false});
    let request =
        json!({"prompt": "An invoice: ", "plugins": [plugin("json", json!({"schema": schema}))]});
    let (drafted, plain) = passes(&Server::start(), request);
    assert!(2 * drafted < plain, "{drafted} of {plain}");
}

#[test]
fn json_drafts_survive_rewinds() {
    let server = Server::start();
    let capital = json!({"enum": ["Paris is the one", "Parma is the one"]});
    let schema = json!({"type": "object", "properties": {"the_capital": capital}, "required": ["the_capital"], "additionalProperties": false});
    let plugins = [
        plugin("json", json!({"schema": schema})),
        plugin("ban-phrases", json!({"phrases": ["Paris"]})),
    ];
    for seed in 0..3 {
        passes(&server, json!({"prompt": FRANCE, "plugins": plugins, "seed": seed}));
    }
}

#[test]
fn prompt_lookup_drafts_a_copy() {
    let prompt =
        "One for the money, two for the show, three to get ready, and four to go.\n".repeat(3);
    let request = json!({"prompt": prompt, "temperature": 0, "max_tokens": 40, "plugins": [{"name": "prompt-lookup"}]});
    let (drafted, plain) = passes(&Server::start(), request);
    assert!(4 * drafted < plain, "{drafted} of {plain}");
}

#[test]
fn a_wrong_or_overlong_draft_changes_nothing() {
    let server = Server::configured("context = 24");
    for guess in [vec![1000, 2000], vec![token(" Paris"); 5000], vec![END]] {
        passes(&server, json!({"prompt": FRANCE, "plugins": [guessing(&guess)]}));
    }
}

#[test]
fn plugins_see_only_drawn_tokens_and_an_ending_inside_a_draft_holds() {
    let server = Server::start();
    let letters = ["a", "b", "c", "d"].map(token);
    let traced = plugin(
        "scripted",
        json!({"steps": letters.chunks(1).collect::<Vec<_>>(), "trace": true, "random": true}),
    );
    let run = |guess: &[u32], extra: Value| {
        passes(&server, with(json!({"prompt": "a", "plugins": [traced, guessing(guess)]}), extra)).0
    };
    assert_eq!(run(&letters, json!({})), 1);
    assert_eq!(run(&letters, json!({"stop": ["bc"]})), 1);
    assert_eq!(run(&letters, json!({"max_tokens": 2})), 1);
    assert_eq!(run(&[letters[0], letters[1], 1000, letters[3]], json!({})), 3);
}

#[test]
fn the_first_plugin_with_a_guess_is_used() {
    let (right, wrong) = (guessing(&[token("a")]), with(guessing(&[1000]), json!({"id": "wrong"})));
    let server = Server::start();
    let run = |first: &Value, second: &Value| {
        passes(&server, json!({"prompt": "a", "plugins": [scripted(&["a"]), first, second]})).0
    };
    assert_eq!((run(&right, &wrong), run(&wrong, &right)), (1, 2));
}

#[test]
fn a_draft_may_not_hold_an_unknown_token_or_use_the_random_stream() {
    let server = Server::start();
    let post = |plugin: Value, draft: bool| {
        server.post(&json!({"prompt": "a", "max_tokens": 3, "plugins": [plugin], "draft": draft}))
    };
    post(guessing(&[5, 49152]), true).error(422, "plugin_failed", &["rogue", "49152"]);
    post(guessing(&[5, 49152]), false).ok();
    post(plugin("rogue", json!({"fault": "random", "in": "draft"})), true).error(
        422,
        "plugin_failed",
        &["`random`"],
    );
}
