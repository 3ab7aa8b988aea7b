//! Each server's sampling options, defaults and order.

use super::route::*;
use crate::support::*;

const REPETITIVE: &str = "one two three one two three one two three one two";
const STORY: &str = "Once upon a time";

#[test]
fn each_option_at_an_extreme_changes_the_output() {
    let server = Server::start();
    let greedy = json!({"prompt": REPETITIVE, "temperature": 0, "max_tokens": 4});
    let wild = json!({"prompt": STORY, "temperature": 3, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 4});
    let also = |base: &Value, extra| with(base.clone(), extra);
    let (penalised, dry) = (
        also(&greedy, json!({"repeat_penalty": 50})),
        also(&greedy, json!({"dry_multiplier": 50})),
    );
    let xtc = also(&greedy, json!({"prompt": STORY, "xtc_probability": 1, "xtc_threshold": 0.02}));
    let (mirostat, adaptive) = (
        also(&wild, json!({"mirostat": 2})),
        also(
            &wild,
            json!({"adaptive_target": 0.3, "top_k": 8, "temperature": 1, "max_tokens": 12}),
        ),
    );
    let dynamic = also(&wild, json!({"temperature": 1, "dynatemp_range": 3}));
    // It takes output for OpenAI's penalties to count.
    let longer = also(&greedy, json!({"max_tokens": 6}));
    let cases = [
        (
            &wild,
            vec![
                json!({"temperature": 0.01}),
                json!({"top_k": 1}),
                json!({"top_p": 0.0001}),
                json!({"min_p": 1}),
                json!({"typical_p": 0.001}),
                json!({"top_n_sigma": 0.01}),
                json!({"mirostat": 2, "mirostat_tau": 1}),
                json!({"adaptive_target": 0.01, "temperature": 1}),
                json!({"dynatemp_range": 50}),
                json!({"dynatemp_low": 0.01, "dynatemp_high": 0.02}),
                json!({"seed": 2}),
            ],
        ),
        (
            &greedy,
            vec![
                json!({"repeat_penalty": 50}),
                json!({"dry_multiplier": 50}),
                json!({"no_repeat_ngram_size": 2}),
                json!({"logit_bias": {" three": false}}),
                json!({"logit_bias": [[token("x"), 100]]}),
                json!({"custom_token_bans": token(" three").to_string()}),
                json!({"banned_strings": ["three"]}),
                json!({"grammar": "root ::= \"x\""}),
                json!({"stop": "one"}),
                json!({"max_tokens": 1}),
            ],
        ),
        (&longer, vec![json!({"presence_penalty": 50}), json!({"frequency_penalty": 50})]),
        (&penalised, vec![json!({"repeat_last_n": 1})]),
        (
            &also(
                &penalised,
                json!({"prompt": format!("{REPETITIVE} three. four five six seven eight nine ten. one two")}),
            ),
            vec![json!({"rep_pen_slope": 0.0001, "repeat_last_n": 20})],
        ),
        (
            &dry,
            vec![
                json!({"dry_allowed_length": 20}),
                json!({"dry_penalty_last_n": 2}),
                json!({"dry_sequence_breakers": ["two"]}),
            ],
        ),
        (&also(&greedy, json!({"dry_multiplier": 0.001})), vec![json!({"dry_base": 100})]),
        (
            &also(&xtc, json!({"temperature": 1, "top_k": 3})),
            vec![json!({"xtc_probability": 0}), json!({"xtc_threshold": 0.5})],
        ),
        (&mirostat, vec![json!({"mirostat_tau": 50}), json!({"mirostat_eta": 10})]),
        (&adaptive, vec![json!({"adaptive_decay": 0})]),
        (&dynamic, vec![json!({"dynatemp_exponent": 0.0001})]),
    ];
    for route in RAW_ROUTES {
        for (base, extremes) in &cases {
            let base = with(json!({"seed": 1}), (*base).clone());
            let plain = route.whole(&server, &base);
            for extreme in extremes {
                assert_ne!(
                    route.whole(&server, &also(&base, extreme.clone())),
                    plain,
                    "{route:?}: {extreme}"
                );
            }
        }
    }
}

#[test]
fn each_dialect_has_its_own_defaults_and_order() {
    let server = Server::start();
    let samplers = json!({"temperature": 1.5, "typical_p": 0.9, "xtc_probability": 0.5, "xtc_threshold": 0.05, "top_n_sigma": 2.5, "dry_multiplier": 1, "dry_penalty_last_n": 64, "dry_sequence_breakers": []});
    let plugins = json!([
        plugin("typical", json!({"p": 0.9})),
        plugin("xtc", json!({"probability": 0.5, "threshold": 0.05})),
        plugin("top-n-sigma", json!({"n": 2.5})),
        plugin("dry", json!({"multiplier": 1, "breakers": []})),
    ]);
    let llama = ["dry", "top-n-sigma", "top_k", "typical", "top_p", "min_p", "xtc", "temperature"];
    let kobold = ["dry", "top_k", "typical", "top_p", "min_p", "temperature", "top-n-sigma", "xtc"];
    let openai = ["dry", "temperature", "top-n-sigma", "top_k", "typical", "top_p", "min_p", "xtc"];
    for (route, defaults, order) in [
        (OpenAiText, json!({}), openai),
        (OllamaRaw, json!({"temperature": 0.8, "top_k": 40, "top_p": 0.9}), llama),
        (Llama, json!({"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}), llama),
        (Kobold, json!({"temperature": 0.7, "top_k": 100, "top_p": 0.9}), kobold),
    ] {
        for seed in 0..2 {
            let base = json!({"prompt": STORY, "seed": seed, "max_tokens": 16});
            let native = |extra| {
                server.generate(&with(with(base.clone(), defaults.clone()), extra))["text"].take()
            };
            let natives: Vec<_> = order
                .iter()
                .filter(|name| name.starts_with("temp") || name.contains('_'))
                .collect();
            assert_eq!(
                route.whole(&server, &base).text,
                native(json!({"order": natives})),
                "{route:?}"
            );
            let expected = native(json!({"temperature": 1.5, "plugins": plugins, "order": order}));
            assert_eq!(
                route.whole(&server, &with(base.clone(), samplers.clone())).text,
                expected,
                "{route:?}"
            );
        }
    }
}

#[test]
fn a_clients_order_is_kept_and_what_it_leaves_out_is_off() {
    let server = Server::start();
    let base =
        json!({"prompt": STORY, "seed": 3, "max_tokens": 12, "temperature": 2, "top_p": 0.5});
    let native =
        |order| server.generate(&with(base.clone(), json!({"order": order})))["text"].take();
    let (hot_first, hot_last) =
        (native(["temperature", "top_p"]), native(["top_p", "temperature"]));
    assert_ne!(hot_first, hot_last);
    for (route, order, expected) in [
        (Llama, json!({"samplers": ["temperature", "tfs_z", "top-p"], "top_k": 1}), &hot_first),
        (Llama, json!({"samplers": "pt"}), &hot_last),
        (Kobold, json!({"sampler_order": [5, 2], "top_k": 1}), &hot_first),
        (OpenAiText, json!({"sampler_order": [6, 0, 1, 3, 4, 2, 5]}), &hot_last),
        (OllamaRaw, json!({"top_k": 0, "order": ["temperature", "top_p"]}), &hot_first),
    ] {
        assert_eq!(&route.whole(&server, &with(base.clone(), order)).text, expected, "{route:?}");
    }
}

#[test]
fn an_option_that_cannot_be_honoured_is_refused_by_name_unless_it_is_off() {
    let server = Server::start();
    let options = [
        ("num_beams", json!(400), json!(1)),
        ("guidance_scale", json!(1e9), json!(1.0)),
        ("top_a", json!(-0.5), json!(0)),
        ("tfs_z", json!(-1), json!(0)),
        ("smoothing_factor", json!(-1), json!(0.0)),
        ("min_keep", json!(-5), json!(0)),
        ("mirostat", json!(3), json!(0)),
        ("structured_outputs", json!({"regexp": "a"}), json!({})),
        ("guided_json", json!("{"), json!({})),
        ("allowed_token_ids", json!([49152]), json!([])),
        ("stop_token_ids", json!([-1]), json!([])),
        ("tools", json!([{"type": "function"}]), json!([])),
        ("tool_choice", json!("required"), json!("auto")),
        ("images", json!(["AAAA"]), json!([])),
        ("suffix", json!("end"), json!("")),
        ("best_of", json!(300), json!(1)),
        ("samplers", json!(["infill"]), Value::Null),
        ("sampler_order", json!([7]), json!([])),
        ("top_p", json!(1.5), json!(1)),
        ("top_k", json!("many"), json!(40.0)),
        ("rep_pen", json!(0), json!(1)),
        ("xtc_probability", json!(2), json!(0)),
        ("n", json!(65), json!(1)),
    ];
    let mut neutral = json!({"prompt": "a", "max_tokens": 1, "never_heard_of": {"a": 1}});
    for (name, _, off) in &options {
        neutral[name] = off.clone();
    }
    for route in ROUTES {
        route.whole(&server, &neutral);
        for (name, on, _) in &options {
            route.refuses(&server, &json!({*name: on}), 400, &[name]);
        }
        route.refuses(&server, &json!({"rep_pen": 2, "repeat_penalty": 3}), 400, &["contradicts"]);
        route.refuses(&server, &json!({"plugins": [{"name": "nope"}]}), 404, &["nope"]);
    }
}
