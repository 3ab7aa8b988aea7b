//! `forced`: branching a generation.

use crate::support::tiny_model::{self, Kind};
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

fn sea_request(seed: u64) -> Value {
    let plugins =
        [plugin("ban-phrases", json!({"phrases": ["sea", "the o"]})), plugin("xtc", json!({}))];
    json!({"prompt": "The ship sailed across the", "seed": seed, "max_tokens": 12, "plugins": plugins,
        "temperature": 0.7, "logit_bias": {token(" sea").to_string(): 5}, "limit": 3})
}

#[test]
fn a_runs_own_tokens_replay_whatever_its_plugins_drew_or_rewound() {
    let (server, mut rewinds) = (Server::start(), 0);
    let inspect = |request: &Value, forced: &[Value]| {
        server.ask("inspect", &with(request.clone(), json!({"forced": forced}))).ok()
    };
    for request in (1..=6).map(sea_request) {
        let run = inspect(&request, &[]);
        rewinds += run["usage"]["rewinds"].as_u64().unwrap();
        let tokens = run["tokens"].as_array().unwrap();
        for length in [tokens.len() / 2, tokens.len()] {
            let again = inspect(&request, &tokens[..length]);
            assert_eq!(column(&again["steps"], "stages"), column(&run["steps"], "stages"));
            assert_eq!((&again["text"], &again["tokens"]), (&run["text"], &run["tokens"]));
        }

        // A branch to another candidate that every stage kept, and then a replay of that branch.
        let at = tokens.len() * 2 / 3;
        let kept = column(&run["steps"][at]["stages"][4]["candidates"], "id");
        let is_other = |id: &&Value| **id != tokens[at] && **id != token(" sea");
        let forced = [&tokens[..at], &[kept.iter().find(is_other).unwrap().clone()]].concat();
        let branch = inspect(&request, &forced);
        assert!(branch["tokens"].as_array().unwrap().starts_with(&forced));
        assert_eq!(branch["steps"][at]["stages"], run["steps"][at]["stages"]);
        assert_eq!(inspect(&request, branch["tokens"].as_array().unwrap())["text"], branch["text"]);
    }
    assert!(rewinds >= 6, "{rewinds}");
}

#[test]
fn other_tokens_are_not_blamed_for_where_the_draws_would_have_led() {
    let server = Server::start();
    // Left alone, it writes " old town", takes that back, and bans " old".
    let plugins = [
        scripted(&[" old| new", " town| port"]),
        plugin("ban-phrases", json!({"phrases": ["old town"]})),
    ];
    let request =
        json!({"prompt": FRANCE, "plugins": plugins, "forced": [token(" old"), token(" port")]});
    let (response, _) = server.generate_both_ways(&request);
    assert_eq!(
        (&response["text"], &response["usage"]["rewinds"]),
        (&json!(" old port"), &json!(0))
    );
}

#[test]
fn a_searchs_result_replays_too_and_a_ban_still_holds_there() {
    let server = Server::start();
    for seed in 1..=3 {
        let mut request = with(sea_request(seed), json!({"limit": null, "max_tokens": 8}));
        request["plugins"].as_array_mut().unwrap().push(plugin("best-of", json!({"n": 3})));
        let run = server.generate(&request);
        let (again, _) =
            server.generate_both_ways(&with(request.clone(), json!({"forced": run["tokens"]})));
        assert_eq!(again["text"], run["text"]);
        let banned = with(request, json!({"forced": [token(" sea")]}));
        server.post(&banned).error(422, "no_candidates", &["forced token"]);
    }
}

#[test]
fn a_plugin_that_holds_everything_makes_forcing_cost_a_bounded_number_of_passes() {
    let file = tiny_model::write(Kind::Plain);
    let server = Server::with_model(file.path(), "context = 128");
    let holding = plugin(
        "scripted",
        json!({"steps": vec![[10, 11]; 100], "verdicts": vec![json!({"hold": 100}); 100]}),
    );
    let forced = vec![11; 100];
    let response = server.generate(
        &json!({"prompt": "a", "plugins": [holding], "forced": forced, "max_tokens": 100}),
    );
    assert_eq!(response["tokens"], json!(forced));
    // Drawing to the end from every position would take 5,050.
    assert!(response["usage"]["forward_passes"].as_u64() < Some(800), "{}", response["usage"]);
}
