use super::*;

fn fails_alone(server: &Server, name: &str, params: Value, words: &str) {
    let expected = server.generate(&short(&[]))["logprobs"].take();
    std::thread::scope(|scope| {
        let beside = scope.spawn(|| server.generate(&short(&[]))["logprobs"].take());
        let error =
            server.post(&short(&[plugin(name, params)])).error(422, "plugin_failed", &[words]);
        assert!(error["plugin"] == name && beside.join().unwrap() == expected);
    });
}

#[test]
fn a_search_that_breaks_a_rule_fails_only_its_own_request() {
    let server = tiny();
    for (fault, words) in [
        ("forks-forever", "branches = 20"),
        ("forks-and-drops-forever", "search_tokens = 200"),
        ("advances-forever", "search_passes = 50"),
        ("keeps-a-dropped-branch", "branch 0, which was discarded"),
        ("never-commits", "committed no branch"),
        ("cuts-what-was-sent", "cut a branch to 0"),
        ("skips-the-pass", "hasn't advanced"),
        ("loops", "step_ms"),
        ("steers", "no other power"),
    ] {
        fails_alone(&server, "rogue-search", json!({"fault": fault}), words);
    }
    fails_alone(
        &server,
        "rogue-search",
        json!({"fault": "takes", "tokens": [99999]}),
        "isn't allowed",
    );
    eventually(|| (server.metric("plugin_memory_bytes") == 0.0).then_some(()));
}

#[test]
fn a_sampler_that_asks_for_nonsense_fails_only_its_own_request() {
    let server = tiny();
    for (params, words) in [
        (json!({"steer": [0, WIDTH, "NaN"]}), "not finite"),
        (json!({"steer": [0, WIDTH, "1e30"]}), "longer than"),
        (json!({"steer": [0, 3, "1"]}), "3 numbers, and a state has 64"),
        (json!({"steer": [2, WIDTH, "1"]}), "layer 2 is not from 0 to 1"),
        (json!({"layer_logits": 9}), "layer 9"),
        (json!({"state": 0, "late": true}), "only in `start`"),
        (json!({"companions": [[null, []]]}), "empty"),
        (json!({"companions": [["small", [99999]]]}), "unknown token"),
        (json!({"companions": vec![json!([null, [9]]); 5]}), "companions = 4"),
        (json!({"take_back": 16}), "whole prompt"),
        (json!({"take_back": 3}), "allowed other text"),
    ] {
        fails_alone(&server, "prober", params, words);
    }
    let two = [plugin("smc", json!({})), plugin("best-of", json!({}))];
    server.post(&short(&two)).error(400, "invalid_request", &["only one"]);
    let scoped = with(steer(1.0), json!({"scope": "answer"}));
    server.post(&short(&[scoped])).error(400, "invalid_request", &["scope"]);
}

#[test]
fn a_client_that_leaves_frees_its_branches_and_its_companion_on_the_other_model() {
    let server = tiny();
    let slow = plugin("rogue", json!({"fault": "compute", "rounds": 2_000_000}));
    let plugins = [
        slow,
        plugin("best-of", json!({})),
        plugin("contrast", json!({"model": "small", "alpha": 0})),
    ];
    let mut request = with(short(&plugins), json!({"max_tokens": 4000, "stream": true}));
    request["plugins"]
        .as_array_mut()
        .unwrap()
        .insert(0, plugin("min-tokens", json!({"count": 4000})));
    let running = |count: f64| {
        let of = |model| server.metric(&format!(r#"running_sequences{{model="{model}"}}"#));
        eventually(|| (["test", "small"].map(of) == [count; 2]).then_some(()));
    };
    let connection = server.open(&request);
    running(1.0);
    drop(connection);
    running(0.0);
    eventually(|| (server.metric("plugin_memory_bytes") == 0.0).then_some(()));
}

#[test]
fn a_search_whose_forks_do_not_fit_the_memory_of_plugins_is_told_so() {
    let server = pair(Kind::Plain, "", "[limits]\nplugin_memory_mb = 100");
    let ask =
        |n| server.post(&short(&[plugin("best-of", json!({"n": n})), plugin("dry", json!({}))]));
    ask(64).error(422, "plugin_failed", &["plugin_memory_mb", "narrower"]);
    ask(4).ok();
}
