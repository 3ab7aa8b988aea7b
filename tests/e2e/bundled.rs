//! What holds for every bundled plugin.

use std::collections::BTreeSet;

use crate::support::*;

/// Params under which each acts often, and params that it must refuse.
fn cases() -> Vec<(&'static str, Value, Value)> {
    let nested = r#"root ::= "t" root "e" | [a-z ]+ "}""#;
    let object = json!({"properties": {"cat": {"type": "string"}, "the_tail": {"enum": ["a", "the cat"]}, "toes": {"uniqueItems": true}}, "type": "object", "required": ["cat", "the_tail"]});
    vec![
        ("adaptive-p", json!({"target": 0.2, "decay": 0.5}), json!({"decay": 1})),
        (
            "ban-phrases",
            json!({"phrases": ["the", "tat"], "patterns": ["c.e"]}),
            json!({"phrases": [""]}),
        ),
        ("dola", json!({"layers": "low"}), json!({"layers": [-1]})),
        ("guidance", json!({"negative_prompt": "the dog"}), json!({"scale": 101})),
        ("contrast", json!({"model": "test"}), json!({"model": "test", "alpha": 2})),
        ("heal", json!({}), json!({"count": 2})),
        ("dry", json!({"allowed_length": 1, "breakers": ["e "]}), json!({"base": 0.5})),
        ("dynamic-temperature", json!({}), json!({"min": 2, "max": 1})),
        ("epsilon-cutoff", json!({}), json!({"epsilon": 2})),
        ("eta-cutoff", json!({"min_keep": 20}), json!({"eta": -1})),
        ("favour-prompt", json!({}), json!({"factor": 0})),
        ("smoothing", json!({"curve": 2}), json!({"curve": 0.5})),
        ("stop-loops", json!({"action": "rewind", "min_length": 4}), json!({"action": "end"})),
        ("tail-free", json!({}), json!({"z": 2})),
        (
            "tools",
            json!({"tools": [{"name": "cat", "parameters": object}, {"name": "cattle"}], "choice": "required", "format": "glm"}),
            json!({"tools": []}),
        ),
        ("top-a", json!({}), json!({"a": -1})),
        ("grammar", json!({"gbnf": nested}), json!({"regex": "a", "choice": ["a"]})),
        ("json", json!({"schema": object}), json!({"schema": 3})),
        ("min-tokens", json!({"count": 10}), json!({"count": -1})),
        ("mirostat", json!({"tau": 3, "eta": 0.5}), json!({"tau": -1})),
        ("no-repeat-ngram", json!({"size": 2}), json!({"size": 0})),
        ("prompt-lookup", json!({"ngram": 1}), json!({"ngram": 0})),
        ("thinking-budget", json!({"tokens": 3, "open": "t", "close": "cat"}), json!({})),
        ("top-n-sigma", json!({}), json!({"n": 0})),
        ("typical", json!({}), json!({"p": 1.5})),
        ("watermark", json!({"key": "k"}), json!({"key": "k", "gamma": 1})),
        ("xtc", json!({"threshold": 0.02}), json!({"probability": 2})),
    ]
}

/// `plugin check` is the seeded property test: with the same random values, a detour leaves no trace.
#[test]
fn each_keeps_the_contract_through_drafts_and_rewinds() {
    for (name, params, _) in cases() {
        let report = succeeds(logitbox().args([
            "plugin",
            "check",
            "--generations",
            "24",
            &format!("{name}={params}"),
        ]));
        let rewinds =
            report.lines().last().unwrap().strip_prefix("ok      a rewind leaves no trace (");
        let steps: usize = rewinds.unwrap().strip_suffix(" steps)").unwrap().parse().unwrap();
        assert!(steps > 100 && !report.contains("advice"), "{report}");
    }
}

const SEARCHES: [&str; 3] = ["beam-search", "best-of", "smc"];

#[test]
fn each_that_searches_or_only_declares_passes_the_check_too() {
    let steer = format!("steer={}", json!({"layer": 3, "vector": vec![1; 64]}));
    for plugin in SEARCHES.into_iter().chain([&steer, r#"draft-model={"model": "any"}"#]) {
        let report = succeeds(logitbox().args(["plugin", "check", plugin]));
        let last = if SEARCHES.contains(&plugin) {
            "ok      it does so beside"
        } else {
            "ok      a rewind"
        };
        assert!(
            report.contains("these powers") && report.contains(last) && !report.contains("advice"),
            "{report}"
        );
    }
}

#[test]
fn each_runs_on_the_model_and_refuses_bad_params() {
    let server = Server::start();
    let listed = server.send("GET", "/v1/plugins", None, &[]).ok();
    let mut names: BTreeSet<_> = column(&listed["plugins"], "name")
        .iter()
        .map(|name| name.as_str().unwrap().to_owned())
        .collect();
    // The check of the contract runs beside this from the other end, so that few are compiled by both.
    for (name, params, bad) in cases().into_iter().rev() {
        assert!(names.remove(name));
        let post = |params| {
            server.post(&json!({"prompt": FRANCE, "seed": 1, "max_tokens": 4, "plugins": [plugin(name, params)]}))
        };
        assert_ne!(post(params.clone()).ok()["text"], "", "{name}");
        post(bad).error(400, "invalid_params", &[name]);
        post(with(params, json!({"colour": 1}))).error(400, "invalid_params", &["colour"]);
    }
    // The tests in `driving` run these.
    SEARCHES.iter().chain(&["draft-model", "steer"]).for_each(|name| assert!(names.remove(*name)));
    assert_eq!(Vec::from_iter(names), ["rogue", "scripted"]);
}

#[test]
fn the_page_of_plugins_is_what_their_manifests_give() {
    let page = include_str!("../../docs/bundled-plugins.md");
    let generated = succeeds(logitbox().args(["plugin", "list", "--markdown"]));
    assert!(page.ends_with(&generated), "end it with `logitbox plugin list --markdown`");
}
