//! SillyTavern 1.19's text completion. `kobold.rs` has the fields that stay neutral.

use super::route::*;
use crate::support::*;

#[test]
fn each_shipped_preset_runs_on_each_backend() {
    let server = Server::start();
    let (usual, temperature_first) = ([6, 0, 1, 3, 4, 2, 5], [5, 6, 0, 1, 2, 3, 4]);
    let samplers = json!({"samplers": [
        "penalties", "dry", "top_n_sigma", "top_k", "typ_p", "tfs_z", "typical_p", "xtc", "top_p",
        "min_p", "temperature",
    ]});
    for (name, temperature, top_p, top_k, min_p, penalty, order) in [
        ("Neutral", 1.0, 1.0, 0, 0.0, 1.0, usual),
        ("Default", 1.0, 0.95, 0, 0.01, 1.1, usual),
        ("Deterministic", 0.0, 0.0, 1, 0.0, 1.0, usual),
        ("Universal-Light", 1.25, 1.0, 0, 0.1, 1.0, temperature_first),
        ("Universal-Creative", 1.5, 1.0, 0, 0.1, 1.0, temperature_first),
        ("Universal-Super-Creative", 2.0, 1.0, 0, 0.1, 1.0, temperature_first),
    ] {
        let generic = json!({
            "prompt": FRANCE, "max_tokens": 2, "seed": 1, "temperature": temperature, "top_p": top_p,
        });
        let own = json!({
            "top_k": top_k, "min_p": min_p, "rep_pen": penalty, "repeat_penalty": penalty,
            "repetition_penalty": penalty, "n_predict": 2,
        });
        let own = with(generic.clone(), own);
        for (backend, route, body) in [
            ("llama.cpp", Llama, with(own.clone(), samplers.clone())),
            ("KoboldCpp", OpenAiText, with(own, json!({"sampler_order": order}))),
            ("generic", OpenAiText, generic),
        ] {
            let response = server.post_to(route.path(false), &body);
            assert_eq!(response.status, 200, "{name}, {backend}: {}", response.body);
            assert_ne!(route.read(&response.ok(), false).text, "", "{name}, {backend}");
        }
    }
}

#[test]
fn only_an_empty_schema_beside_a_grammar_field_is_blank() {
    let server = Server::start();
    let text = |fields| {
        let request = json!({"prompt": FRANCE, "max_tokens": 8, "temperature": 0});
        Llama.whole(&server, &with(request, fields)).text
    };
    let prose = text(json!({}));
    assert_eq!(text(json!({"json_schema": {}, "grammar": ""})), prose);
    assert_ne!(text(json!({"json_schema": {}})), prose);
    assert_eq!(text(json!({"json_schema": {"const": 735}, "grammar": ""})).trim(), "735");
}
