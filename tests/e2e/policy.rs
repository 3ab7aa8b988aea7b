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
fn it_runs_after_the_clients_plugins_and_before_every_cut() {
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
        json!(["raw", "penalties", "policy:ban-phrases", "top_k", "xtc", "temperature"])
    );
}

#[test]
fn an_option_that_became_a_plugin_leaves_it_another_wording() {
    let server = Server::configured(&NO_PARIS.replace("allow = ['xtc']", ""));
    let pushy = json!({"prompt": FRANCE, "max_tokens": 2, "logit_bias": {" Paris": 100}});
    for cut in [
        json!({"typical_p": 0.95}),
        json!({"xtc_probability": 0.5}),
        json!({"dynatemp_range": 0.3}),
        json!({"mirostat": 2}),
        json!({"top_n_sigma": 1, "tfs": 0.9, "top_a": 0.2, "eta_cutoff": 3, "epsilon_cutoff": 3}),
        json!({"plugins": [plugin("typical", json!({"p": 0.5}))]}),
        json!({"top_k": 1, "repeat_penalty": 1.1, "samplers": ["top_k", "penalties"]}),
    ] {
        for route in [Route::OllamaChat, Route::OpenAiText, Route::Llama] {
            let text = route.whole(&server, &with(pushy.clone(), cut.clone())).text;
            assert!(!text.contains("Paris"), "{route:?}, {cut}");
        }
    }
}

#[test]
fn a_key_that_may_not_look_inside_sees_no_alternatives() {
    let server =
        Server::configured(&[NO_PARIS, &key("blind", "inside = false"), &key("open", "")].concat());
    let request = json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 1, "logprobs": 1});
    let others = [Route::OpenAiText, Route::OllamaRaw, Route::Llama, Route::Kobold];
    let others = others.map(|route| (route.path(false), route.body(&request, false)));
    for (path, body) in others.into_iter().chain([("/v1/generate", request)]) {
        let shows_it = |key| {
            let reply = server.send("POST", path, Some(key), body.to_string().as_bytes()).ok();
            reply.to_string().contains("Paris")
        };
        assert_eq!(["blind", "open"].map(shows_it), [false, true], "{path}");
    }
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

#[test]
fn a_file_that_is_cut_short_neither_opens_a_keys_eyes_nor_resets_the_server() {
    let with_key = |settings| NO_PARIS.to_owned() + &key("blind", settings);
    let server = Server::configured(&with_key("inside = false"));
    assert!(server.reload(&with_key("")).contains("inside = true"));
    assert!(server.reload(&with_key("inside = true")).contains("reloaded"));

    let server = Server::start();
    let outcome = server.reload_after(|file| std::fs::write(file.path(), "# Models\n").unwrap());
    assert!(outcome.contains("empty"), "{outcome}");
    server.generate(&json!({"model": "test", "prompt": "a", "max_tokens": 1}));
}
