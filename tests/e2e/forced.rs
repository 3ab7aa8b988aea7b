//! `forced`: branching a generation.

use crate::support::*;

#[test]
fn forcing_what_was_drawn_changes_nothing() {
    let server = Server::start();
    let request = json!({"prompt": "Once upon a time", "seed": 4, "max_tokens": 24, "top_k": 20, "logprobs": 1});
    let free = server.generate(&request);
    let forced = json!({"forced": free["tokens"].as_array().unwrap()[..20]});
    let (again, _) = server.generate_both_ways(&with(request, forced));
    assert_eq!((&again["text"], &again["logprobs"]), (&free["text"], &free["logprobs"]));
    assert_eq!(again["usage"]["generated_tokens"], 24);
    assert!(again["usage"]["forward_passes"].as_u64().unwrap() <= 6, "forced tokens share passes");
}

#[test]
fn a_branch_may_take_a_candidate_that_a_native_stage_cut() {
    let server = Server::start();
    let greedy = json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 5});
    let branch = with(greedy.clone(), json!({"forced": [token(" Lyon")]}));
    let continued = server.generate(&with(greedy, json!({"prefill": " Lyon", "max_tokens": 4})));
    assert_eq!(
        server.generate(&branch)["text"],
        format!(" Lyon{}", continued["text"].as_str().unwrap())
    );
    let steps = server.ask("inspect", &branch).ok()["steps"].take();
    assert_eq!(column(&steps, "forced"), [true, false, false, false, false]);
    assert_eq!(steps[0]["stages"][1]["candidates"][0]["token"], " Paris");

    let late = json!({"plugins": [plugin("min-tokens", json!({}))], "order": ["temperature", "min-tokens"]});
    let steps = server.ask("inspect", &with(branch, late)).ok()["steps"].take();
    assert_eq!(column(&steps[0]["stages"], "kept"), [49152, 1, 1]);
}

#[test]
fn plugins_see_forced_tokens_and_can_ban_them() {
    let server = Server::start();
    let boolean = [plugin("json", json!({"schema": {"type": "boolean"}}))];
    let request = |text| json!({"prompt": FRANCE, "plugins": boolean, "forced": [token(text)]});
    assert_eq!(server.generate(&request("f"))["text"], "false");
    let cut_first = json!({"top_k": 5000, "order": ["top_k", "json"]});
    for request in [request(" Paris"), with(request("~"), cut_first)] {
        let error = server.post(&request).error(422, "no_candidates", &["forced token"]);
        assert_eq!(error["plugin"], "json");
    }
    let banning = [plugin("ban-phrases", json!({"phrases": ["old town"]}))];
    let phrase =
        json!({"prompt": FRANCE, "plugins": banning, "forced": [token(" old"), token(" town")]});
    server.post(&phrase).error(422, "no_candidates", &["ban-phrases"]);
}

#[test]
fn tokens_that_could_not_all_be_taken_are_refused() {
    let server = Server::start();
    let post = |extra| server.post(&with(json!({"prompt": FRANCE}), extra));
    post(json!({"forced": [9, 9], "max_tokens": 1})).error(400, "invalid_request", &["max_tokens"]);
    post(json!({"forced": [END, 9]})).error(400, "invalid_request", &["end token"]);
    post(json!({"forced": [49152]})).error(400, "invalid_request", &["forced", "49152"]);
    assert_eq!(post(json!({"forced": [END]})).ok()["finish_reason"], "end");
}
