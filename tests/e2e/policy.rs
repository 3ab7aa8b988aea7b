//! Plugins that the operator runs on every request.

use crate::dialects::route::{ROUTES, Route};
use crate::support::*;

const NO_PARIS: &str = "[plugins]\nallow = ['xtc']\n[[policy]]\nplugin = 'ban-phrases'\nparams = {phrases = ['Paris']}";

#[test]
fn no_dialect_and_no_order_gets_past_it() {
    let server = Server::configured(NO_PARIS);
    let pushy = json!({"prompt": FRANCE, "max_tokens": 3, "logit_bias": {" Paris": 100}});
    for route in ROUTES {
        for extra in [
            json!({}),
            json!({"top_k": 1}),
            json!({"samplers": ["temperature"]}),
            json!({"plugins": [scripted(&[" Paris|x"])]}),
        ] {
            let (output, _) = route.both_ways(&server, &with(pushy.clone(), extra));
            assert!(!output.text.is_empty() && !output.text.contains("Paris"), "{route:?}");
        }
    }
    let base = json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 3});
    let post = |extra| server.post(&with(base.clone(), extra));
    let lifting = plugin("rogue", json!({"fault": "lift-by-replace", "token": token(" Paris")}));
    assert!(!post(json!({"plugins": [lifting]})).ok()["text"].as_str().unwrap().contains("Paris"));
    post(json!({"forced": [token(" Paris")]})).error(422, "no_candidates", &["policy:ban-phrases"]);
    post(json!({"order": ["policy:ban-phrases", "temperature"]})).error(
        400,
        "invalid_request",
        &["order"],
    );
    post(json!({"plugins": [{"name": "xtc", "id": "policy:ban-phrases"}]})).error(
        400,
        "invalid_request",
        &["policy"],
    );
    Route::Llama.refuses(&server, &json!({"banned_strings": ["a"]}), 404, &["ban-phrases"]);
    assert!(!server.get("/v1/plugins").to_string().contains("ban-phrases"));
}

#[test]
fn it_runs_after_the_clients_plugins_and_before_the_cuts_that_follow() {
    let server = Server::configured(NO_PARIS);
    let stages = |extra| {
        let request = with(
            json!({"prompt": "a", "top_k": 5, "temperature": 2, "presence_penalty": 1}),
            extra,
        );
        json!(column(&server.ask("inspect", &request).ok()["steps"][0]["stages"], "name"))
    };
    assert_eq!(
        stages(json!({})),
        json!(["raw", "penalties", "policy:ban-phrases", "temperature", "top_k"])
    );
    let late = json!({"plugins": [{"name": "xtc"}], "order": ["penalties", "top_k", "xtc", "temperature"]});
    assert_eq!(
        stages(late),
        json!(["raw", "penalties", "top_k", "xtc", "policy:ban-phrases", "temperature"])
    );
}

#[test]
fn check_finds_a_policy_that_could_not_run() {
    let check = |config: &str, reasons: &[&str]| {
        let file = ConfigFile::new(model_file(), config);
        match reasons {
            [] => drop(succeeds(file.serve().arg("--check"))),
            _ => fails(file.serve().arg("--check"), reasons),
        }
    };
    check(NO_PARIS, &[]);
    check("[[policy]]\nplugin = 'ban-phrases'", &["ban-phrases", "phrases"]);
    check("[[policy]]\nplugin = 'grammar'\nparams = {regex = '('}", &["grammar", "can't start"]);
    check("[[models]]\nname = 'other'\nsource = './missing.gguf'", &["missing.gguf"]);
}
