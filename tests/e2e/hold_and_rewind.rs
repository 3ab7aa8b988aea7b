//! The rules of verdicts, with a plugin that gives scripted ones.

use crate::support::*;

/// Steers through `a`, `b`, `c`, … and answers each `accept` with the next verdict.
fn judge(id: &str, verdicts: Value) -> Value {
    let steps = ["a", "b", "c", "d"].map(|text| [token(text)]);
    json!({"name": "scripted", "id": id, "params": {"steps": steps, "verdicts": verdicts, "trace": true}})
}

fn run(server: &Server, plugins: Value, extra: Value) -> (Value, Vec<String>) {
    server.generate_both_ways(&with(
        json!({"prompt": FRANCE, "logprobs": 2, "plugins": plugins}),
        extra,
    ))
}

/// How many tokens the plugin was told of in each rewind whose event survived.
fn rewinds(response: &Value, id: &str) -> Vec<usize> {
    let events =
        response["events"].as_array().unwrap().iter().filter(|event| event["plugin"] == id);
    events.filter_map(|event| Some(event["data"]["rewind"].as_array()?.len())).collect()
}

#[test]
fn held_tokens_arrive_together_and_are_flushed_at_the_end() {
    let server = Server::start();
    let holds = json!([{"hold": 1}, {"hold": 2}, {"hold": 0}, {"hold": 9}]);
    let (_, pieces) = run(&server, json!([judge("j", holds)]), json!({"max_tokens": 4}));
    assert_eq!(pieces, ["abc", "d"]);
}

#[test]
fn a_detour_leaves_no_trace_in_tokens_logprobs_events_or_the_length() {
    let server = Server::start();
    let extra = json!({"max_tokens": 4, "repeat_penalty": 1.2});
    let (straight, _) = run(&server, json!([judge("j", json!([]))]), extra.clone());
    let verdicts = json!([{"hold": 0}, {"hold": 1}, {"hold": 2}, {"rewind": 3}]);
    let (detour, _) = run(&server, json!([judge("j", verdicts)]), extra);
    for field in ["text", "tokens", "logprobs"] {
        assert_eq!(detour[field], straight[field]);
    }
    let mut expected = straight["events"].as_array().unwrap().clone();
    let removed = ["b", "c", "d"].map(token);
    expected.insert(2, json!({"plugin": "j", "pos": 1, "data": {"rewind": removed}}));
    assert_eq!(detour["events"], json!(expected));
    assert_eq!(detour["usage"]["forward_passes"], 7);
}

#[test]
fn the_longest_rewind_wins_then_a_stop_then_the_longest_hold() {
    let server = Server::start();
    let pair = |a: Value, b: Value| run(&server, json!([judge("x", a), judge("y", b)]), json!({}));
    let (response, _) =
        pair(json!([{"hold": 1}, {"rewind": 2}]), json!([{"hold": 0}, {"rewind": 1}]));
    assert_eq!((rewinds(&response, "x"), rewinds(&response, "y")), (vec![2], vec![2]));
    let (response, _) = pair(json!(["stop"]), json!([{"rewind": 1}]));
    assert_eq!(response["text"], "abcd");
    let (response, _) = pair(json!([{"hold": 1}]), json!(["stop"]));
    assert_eq!((&response["text"], &response["finish_reason"]), (&json!("a"), &json!("plugin")));
    let (_, pieces) = pair(json!([{"hold": 1}, {"hold": 2}]), json!([{"hold": 0}, {"hold": 1}]));
    assert_eq!(pieces, ["abc", "d"]);
}

#[test]
fn a_rewind_stops_at_a_released_token_and_plugins_hear_the_real_count() {
    let verdicts = json!([{"hold": 0}, {"hold": 2}, {"rewind": 3}]);
    let (response, _) = run(&Server::start(), json!([judge("j", verdicts)]), json!({}));
    assert_eq!((&response["text"], rewinds(&response, "j")), (&json!("abcd"), vec![2]));
}

#[test]
fn a_rewind_outranks_an_end_token_a_stop_string_and_the_length() {
    let server = Server::start();
    let none = json!({"hold": 0});
    let (response, _) = run(
        &server,
        json!([judge("j", json!([none, none, none, none, {"rewind": 1}]))]),
        json!({}),
    );
    assert_eq!(response["usage"]["forward_passes"], 6);
    let extra = json!({"stop": ["ab"], "max_tokens": 2});
    let (response, _) = run(&server, json!([judge("j", json!([none, {"rewind": 1}]))]), extra);
    assert_eq!((&response["finish_reason"], rewinds(&response, "j")), (&json!("stop"), vec![1]));
}

#[test]
fn a_rewind_brings_back_the_hold_of_a_stop_string() {
    // `a` may start the stop string. `k` ends that, is held, and is taken back; then `b` completes it.
    let plugins =
        [scripted(&["a", "k|b", "ite"]), plugin("ban-phrases", json!({"phrases": ["kite"]}))];
    let (response, pieces) = run(&Server::start(), json!(plugins), json!({"stop": ["ab"]}));
    assert!(pieces.is_empty() && response["finish_reason"] == "stop", "{response}");
}

#[test]
fn held_tokens_are_not_flushed_after_an_error() {
    let failing = plugin("rogue", json!({"fault": "trap", "after": 3}));
    let holding = judge("j", json!([{"hold": 0}, {"hold": 1}, {"hold": 2}]));
    let events = Server::start().stream(&json!({"prompt": "a", "plugins": [holding, failing]}));
    assert_eq!((events.len(), &events[0]["text"]), (2, &json!("a")));
    assert_eq!(events[1]["error"]["plugin"], "rogue");
}
