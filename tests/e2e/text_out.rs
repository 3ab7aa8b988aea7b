//! From tokens to text: split characters, stop strings and endings.

use crate::support::*;

fn run(server: &Server, steps: &[&str], extra: Value) -> (Value, Vec<String>) {
    server.generate_both_ways(&with(json!({"prompt": "a", "plugins": [scripted(steps)]}), extra))
}

#[test]
fn an_emoji_in_byte_tokens_arrives_once_and_whole() {
    let server = Server::start();
    let steps: Vec<_> = "😀".bytes().map(|byte| [token([byte])]).collect();
    let request = json!({"prompt": "a", "logprobs": 1, "plugins": [plugin("scripted", json!({"steps": steps}))]});
    let (response, pieces) = server.generate_both_ways(&request);
    assert_eq!(pieces, ["😀"]);
    for (index, byte) in "😀".bytes().enumerate() {
        assert_eq!(response["logprobs"][index]["bytes"], json!([byte]));
    }
    let (_, cut_short) = server.generate_both_ways(&with(request, json!({"max_tokens": 2})));
    assert_eq!(cut_short, ["\u{fffd}"]);
}

#[test]
fn stop_strings_match_across_and_inside_tokens() {
    let server = Server::start();
    let check = |steps: &[&str], stop: Value, text: &str, reason: &str| {
        let (response, _) = run(&server, steps, json!({"stop": stop}));
        assert_eq!((&response["text"], &response["finish_reason"]), (&json!(text), &json!(reason)));
    };
    check(&["DEF", "G", "HI", "J"], json!(["DEFGHIJ"]), "", "stop");
    check(&[" not"], json!(["ot"]), " n", "stop");
    check(&[" Alice", "!"], json!(["Alice:"]), " Alice!", "end");
    check(&[" Alice"], json!(["Alice:"]), " Alice", "end");
    check(&["a", "a", "a", "b"], json!(["aab"]), "a", "stop");
    check(&[" Alice"], json!(["ice", "li"]), " A", "stop");
}

#[test]
fn control_tokens_are_in_tokens_and_never_in_text() {
    let server = Server::start();
    let steps = json!({"steps": [[token("a")], [token("<|im_start|>")], [token("b")], [END]]});
    let response = server.generate(&json!({"prompt": "a", "plugins": [plugin("scripted", steps)]}));
    assert_eq!(response["text"], "ab");
    assert_eq!(response["tokens"], json!([token("a"), 1, token("b"), END]));
    assert_eq!(response["usage"]["generated_tokens"], 4);
}

#[test]
fn a_full_window_or_max_tokens_ends_with_length() {
    let server = Server::configured("context = 16");
    for (prompt_tokens, max_tokens, generated) in [(10, 100, 6), (16, 100, 0), (3, 4, 4), (3, 0, 0)]
    {
        let endless = plugin("min-tokens", json!({"count": 1000}));
        let request = json!({"prompt": vec![500; prompt_tokens], "max_tokens": max_tokens, "plugins": [endless]});
        let (response, _) = server.generate_both_ways(&request);
        assert_eq!(response["finish_reason"], "length");
        assert_eq!(response["tokens"].as_array().unwrap().len(), generated);
    }
}

#[test]
fn the_first_ending_that_applies_is_reported() {
    let server = Server::start();
    let reason = |step: u32, verdicts: Value, stop: Value| {
        let steps =
            plugin("scripted", json!({"steps": [[step]], "verdicts": verdicts, "trace": true}));
        let request = json!({"prompt": "a", "plugins": [steps], "stop": stop, "max_tokens": 1});
        let response = server.generate(&request);
        let told = &response["events"].as_array().unwrap().last().unwrap()["data"]["finish"];
        format!("{} {}", response["finish_reason"].as_str().unwrap(), told.as_str().unwrap())
    };
    assert_eq!(reason(END, json!(["stop"]), json!(["x"])), "end EndToken");
    assert_eq!(reason(token("x"), json!(["stop"]), json!(["x"])), "stop StopString");
    assert_eq!(reason(token("x"), json!(["stop"]), json!([])), "plugin Plugin");
    assert_eq!(reason(token("x"), json!([]), json!([])), "length Length");
}
