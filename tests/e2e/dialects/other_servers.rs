//! Options of vLLM and text-generation-webui, and those that only some of the four servers have.

use super::route::*;
use crate::support::*;

const STORY: &str = "Once upon a time";

#[test]
fn each_sampler_option_is_its_plugin_in_its_place() {
    let server = Server::start();
    let base = json!({"prompt": STORY, "seed": 1, "max_tokens": 6, "temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0});
    let native = |name: &str, params: &Value, order: [&str; 2]| {
        server.generate(&with(
            base.clone(),
            json!({"plugins": [plugin(name, params.clone())], "order": order}),
        ))["text"]
            .take()
    };
    let plain = server.generate(&base)["text"].take();
    for (option, name, params) in [
        (json!({"tfs": 0.8}), "tail-free", json!({"z": 0.8})),
        (json!({"top_a": 30, "min_keep": 3}), "top-a", json!({"a": 30, "min_keep": 3})),
        (json!({"epsilon_cutoff": 90}), "epsilon-cutoff", json!({"epsilon": 0.009})),
        (json!({"epsilon_cutoff": 0.009}), "epsilon-cutoff", json!({"epsilon": 0.009})),
        (json!({"eta_cutoff": 900}), "eta-cutoff", json!({"eta": 0.09})),
        (
            json!({"smoothing_factor": 0.5, "smoothing_curve": 2}),
            "smoothing",
            json!({"factor": 0.5, "curve": 2}),
        ),
        (json!({"mirostat": 1, "mirostat_tau": 2}), "mirostat", json!({"version": 1, "tau": 2})),
        (json!({"encoder_repetition_penalty": 3}), "favour-prompt", json!({"factor": 3})),
    ] {
        let [after, before] = [["temperature", name], [name, "temperature"]]
            .map(|order| native(name, &params, order));
        assert!(after != plain && before != plain, "{option}");
        let is_late = ["smoothing", "mirostat"].contains(&name);
        for route in RAW_ROUTES {
            let is_after = is_late || (route == OpenAiText && name != "favour-prompt");
            let text = route.whole(&server, &with(base.clone(), option.clone())).text;
            assert_eq!(
                text,
                if is_after { after.clone() } else { before.clone() },
                "{route:?}: {option}"
            );
        }
    }
}

#[test]
fn an_option_that_says_what_another_does_gives_the_same_text() {
    let server = Server::start();
    let run = |extra| {
        OpenAiText
            .whole(
                &server,
                &with(
                    json!({"prompt": STORY, "seed": 2, "max_tokens": 8, "temperature": 2}),
                    extra,
                ),
            )
            .text
    };
    let cut_first = json!({"top_p": 0.5, "order": ["top_p", "temperature"]});
    let tavern = ["penalties", "typ_p", "tfs_z", "typical_p", "top_p", "temperature"];
    for (option, same, other) in [
        (json!({"top_p": 0, "min_keep": 3}), json!({"top_k": 3}), json!({"top_p": 0})),
        (json!({"min_p": 1, "min_keep": 3}), json!({"top_k": 3}), json!({"min_p": 1})),
        (json!({"do_sample": false, "xtc_probability": 1}), json!({"temperature": 0}), json!({})),
        (json!({"top_p": 0.5, "temperature_last": true}), cut_first.clone(), json!({"top_p": 0.5})),
        (
            json!({"top_p": 0.5, "sampler_priority": "top_p,\ntemperature"}),
            cut_first.clone(),
            json!({"top_p": 0.5}),
        ),
        (json!({"top_p": 0.5, "samplers": tavern}), cut_first, json!({"top_p": 0.5})),
        (
            json!({"temperature": 0, "prompt": "cat cat cat cat cat", "rep_pen": 9, "rep_pen_range": 0, "sampler_priority": []}),
            json!({"temperature": 0, "prompt": "cat cat cat cat cat", "rep_pen": 9, "rep_pen_range": -1}),
            json!({"temperature": 0, "prompt": "cat cat cat cat cat"}),
        ),
    ] {
        let text = run(option.clone());
        assert!(text == run(same) && text != run(other), "{option}");
    }
}

#[test]
fn vllms_constraints_hold() {
    let server = Server::start();
    let schema = json!({"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]});
    for (kind, value, expected) in [
        ("json", schema.clone(), r#"{"a": 1}"#),
        ("json", schema.to_string().into(), r#"{"a": 1}"#),
        ("regex", json!("x{3}"), "xxx"),
        ("choice", json!(["only"]), "only"),
        ("grammar", json!("# GBNF\nroot ::= \"gb\""), "gb"),
        ("grammar", json!("start: \"a ::= b\""), "a ::= b"),
    ] {
        for (route, option) in [
            (OpenAiChat, json!({format!("guided_{kind}"): value})),
            (OpenAiText, json!({"structured_outputs": {kind: value}})),
        ] {
            let request =
                with(json!({"prompt": "a", "max_tokens": 12, "logit_bias": {",": 100}}), option);
            assert_eq!(route.whole(&server, &request).text, expected, "{request}");
        }
    }
    let object =
        json!({"prompt": "a", "max_tokens": 1, "structured_outputs": {"json_object": true}});
    assert!(OpenAiText.whole(&server, &object).text.starts_with('{'));
    OpenAiChat.refuses(
        &server,
        &json!({"structured_outputs": {"regex": "a", "choice": ["a"]}}),
        400,
        &["exactly one"],
    );
    OpenAiChat.refuses(
        &server,
        &json!({"structured_outputs": {"regex": "(a"}}),
        400,
        &["structured_outputs.regex"],
    );
}

#[test]
fn vllms_words_and_token_ids_hold() {
    let server = Server::start();
    let steps = scripted(&[" education", " Cat", " cat| dog", ".|!", " more"]);
    for route in ROUTES {
        let run = |option| {
            route.both_ways(&server, &with(json!({"prompt": "a", "plugins": [steps]}), option)).0
        };
        assert_eq!(run(json!({"bad_words": ["cat"]})).text, " education Cat dog. more");
        let stopped = run(json!({"stop_token_ids": [token(".")]}));
        assert_eq!((&*stopped.text, stopped.is_cut), (" education Cat cat", false));
        assert_eq!(
            run(json!({"stop_token_ids": [token(".")], "min_tokens": 4})).text,
            " education Cat cat! more"
        );
        let allowed = json!({"prompt": "a", "max_tokens": 3, "allowed_token_ids": [token("x")]});
        assert_eq!(route.whole(&server, &allowed).text, "xxx");
    }
}
