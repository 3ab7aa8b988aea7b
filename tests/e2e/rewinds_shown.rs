//! What `/v1/inspect`, `usage` and the metrics show of rewinds and of a search's branches.

use crate::support::*;

fn texts(steps: &Value) -> Vec<Value> {
    column(&json!(column(steps, "chosen")), "token")
}

/// Each rewind of a reply, with the number of the step that it comes with.
fn rewinds(response: &Value) -> Vec<Value> {
    let steps = (1..).zip(response["steps"].as_array().unwrap());
    let of_step = |(number, step): (usize, &Value)| {
        let taken_back = step["taken_back"].as_array().cloned().unwrap_or_default();
        let row = move |own: Value| {
            json!([number, own["by"], own["pos"], own["count"], texts(&own["steps"])])
        };
        taken_back.into_iter().map(row)
    };
    steps.flat_map(of_step).collect()
}

#[test]
fn steps_that_were_taken_back_come_with_the_token_in_their_place() {
    let server = Server::start();
    let script = scripted(&[" the", " old| new", " town| port", " wall"]);
    let banning =
        |id, phrase| json!({"name": "ban-phrases", "id": id, "params": {"phrases": [phrase]}});
    let plugins = [script, banning("towns", "town"), banning("ports", "old port")];
    let request =
        json!({"prompt": FRANCE, "plugins": plugins, "max_tokens": 4, "limit": 2, "seed": 1});
    let plain = server.ask("inspect", &request).ok();
    assert_eq!((&plain["text"], rewinds(&plain)), (&json!(" the new port wall"), vec![]));

    let request = with(request, json!({"rewinds": true}));
    let shown = server.ask("inspect", &request).ok();
    // The first rewind lies inside the text that the second took back.
    let expected = [
        json!([2, "towns", 3, 1, [" town"]]),
        json!([2, "ports", 2, 2, [" old", " port"]]),
        json!([3, "towns", 3, 1, [" town"]]),
    ];
    assert_eq!(rewinds(&shown), expected);
    let first_try = &shown["steps"][1]["taken_back"][1]["steps"][0]["stages"];
    assert_eq!(first_try[0], shown["steps"][1]["stages"][0], "it had the same raw logits");
    assert_eq!(column(first_try, "kept"), [49152, 2, 2, 2]);

    let events = server.ask("inspect", &with(request.clone(), json!({"stream": true}))).events();
    let streamed = events.iter().flat_map(|event| event["steps"].as_array().unwrap());
    assert_eq!(json!(Vec::from_iter(streamed)), shown["steps"]);

    for usage in [&plain["usage"], &shown["usage"]] {
        assert_eq!((&usage["rewinds"], &usage["rewound_tokens"]), (&json!(3), &json!(4)));
    }
    assert_eq!(server.metric("rewinds_total{model=\"test\"}"), 9.0);
    assert_eq!(server.metric("rewound_tokens_total{model=\"test\"}"), 12.0);
    server.post(&with(json!({"prompt": "a"}), json!({"rewinds": true}))).error(
        400,
        "invalid_request",
        &["rewinds", "/v1/inspect"],
    );

    let verdicts = vec![json!({"rewind": 1}); 12];
    let fickle = plugin("scripted", json!({"steps": vec![[9]; 1], "verdicts": verdicts}));
    let huge = json!({"plugins": [fickle], "max_tokens": 1, "limit": 49152});
    server.ask("inspect", &with(request, huge)).error(
        400,
        "invalid_request",
        &["rewinds", "500000"],
    );
}

#[test]
fn a_tree_has_each_branch_once_with_the_models_own_logprobs() {
    let server = Server::start();
    let beams = [plugin("beam-search", json!({"width": 3}))];
    let request = json!({"prompt": FRANCE, "plugins": beams, "max_tokens": 4, "limit": 1});
    assert_eq!(server.ask("inspect", &request).ok().get("tree"), None);
    let response = server.ask("inspect", &with(request, json!({"tree": true}))).ok();
    let tree = response["tree"].as_array().unwrap();
    let path = |node: usize| {
        let parent = |&at: &usize| tree[at]["parent"].as_u64().map(|parent| parent as usize);
        let mut path =
            Vec::from_iter(std::iter::successors(Some(node), parent).map(|at| &tree[at]["id"]));
        path.reverse();
        json!(path)
    };
    let paths = Vec::from_iter((0..tree.len()).map(path));
    assert!((0..paths.len()).all(|at| !paths[..at].contains(&paths[at])), "{paths:?}");
    let kept = tree.iter().filter(|node| node["kept"] == true).map(|node| &node["id"]);
    assert_eq!(json!(Vec::from_iter(kept)), response["tokens"]);

    let best = server.ask("logits", &json!({"prompt": FRANCE, "limit": 3})).ok();
    let firsts = tree.iter().filter(|node| node["parent"].is_null()).map(|node| node["id"].clone());
    assert_eq!(Vec::from_iter(firsts), column(&best["candidates"], "id"));
    let scores = server.ask("score", &json!({"prompt": FRANCE, "continuations": paths})).ok();
    let last = |result: &Value| *numbers(&result["tokens"], "logprob").last().unwrap();
    let expected = Vec::from_iter(scores["results"].as_array().unwrap().iter().map(last));
    assert_near(&numbers(&response["tree"], "logprob"), &expected, 1e-4);
}

#[test]
fn neither_shows_what_a_policy_did_not_let_pass() {
    let policy =
        "[[policy]]\nplugin = 'ban-phrases'\nparams = {phrases = ['old town'], whole_words = true}";
    let server = Server::configured(policy);
    let script = scripted(&[" the", " old| new", " town", " wall"]);
    let inspect = |plugins: &[Value]| {
        let request = json!({"prompt": FRANCE, "plugins": plugins, "max_tokens": 4, "limit": 0});
        server.ask("inspect", &with(request, json!({"rewinds": true, "tree": true}))).ok()
    };
    let mut fickle = script.clone();
    // The client's own rewind comes first, while the policy waits for the word's end.
    fickle["params"]["verdicts"] = json!([{"hold": 1}, {"hold": 2}, {"rewind": 3}]);
    let expected =
        [json!([1, "scripted", 1, 3, [" the"]]), json!([2, "policy:ban-phrases", 2, 3, []])];
    assert_eq!(rewinds(&inspect(&[fickle])), expected);
    let searched = inspect(&[script, plugin("best-of", json!({"n": 2}))]);
    assert_eq!(column(&searched["tree"], "token"), [" the", " new", " town", " wall"]);
}

#[test]
fn a_stream_of_steps_is_not_refused_for_its_length() {
    let server = Server::start();
    let request =
        json!({"prompt": FRANCE, "max_tokens": 20000, "plugins": [scripted(&["a"])], "limit": 100});
    server.ask("inspect", &request).error(413, "too_large", &["limit"]);
    let events = server.ask("inspect", &with(request, json!({"stream": true}))).events();
    assert_eq!(events[0]["steps"][0]["stages"][0]["candidates"].as_array().unwrap().len(), 100);
}
