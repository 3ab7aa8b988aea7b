//! `watermark`, and params that the operator fixes.

use logitbox_engine::Token;
use logitbox_sandbox::Trial;

use crate::support::sandbox::{prepared, step};
use crate::support::*;

fn z(server: &Server, text: &Value, params: Value) -> f64 {
    let plugins = [plugin("watermark", with(params, json!({"detect": true})))];
    let response = server.generate(&json!({"prompt": text, "max_tokens": 0, "plugins": plugins}));
    response["events"][0]["data"]["z"].as_f64().unwrap()
}

#[test]
fn it_detects_its_own_text_and_no_other() {
    let server = Server::start();
    let write = |more: &[Value], n| {
        // A text that loops has too few different pairs to carry a mark.
        let varied =
            [plugin("min-tokens", json!({"count": 200})), plugin("no-repeat-ngram", json!({}))];
        let plugins = [&varied, more].concat();
        let request = json!({"prompt": "Once upon a time", "max_tokens": 200, "seed": 1, "n": n, "plugins": plugins});
        column(&server.generate(&request)["results"], "text")
    };
    for text in write(&[plugin("watermark", json!({"key": "ours"}))], 3) {
        assert!(z(&server, &text, json!({"key": "ours"})) > 4.0, "{text}");
        assert!(z(&server, &text, json!({"key": "other"})) < 4.0, "{text}");
    }
    for text in write(&[], 2) {
        assert!(z(&server, &text, json!({"key": "ours"})) < 4.0, "{text}");
    }

    let detect = [plugin("watermark", json!({"key": "ours", "detect": true}))];
    let stopped = server.generate(&json!({"prompt": FRANCE, "seed": 1, "plugins": detect}));
    assert_eq!(
        (&stopped["finish_reason"], &stopped["usage"]["generated_tokens"]),
        (&json!("plugin"), &json!(1))
    );
    server.post(&json!({"prompt": [9], "plugins": detect})).error(
        400,
        "invalid_params",
        &["two tokens"],
    );
}

#[test]
fn detection_takes_a_text_of_any_length() {
    let server = Server::configured("context = 64");
    let text = String::from_iter((0..5000).map(|number| format!(" {number}")));
    let detect = [plugin("watermark", json!({"key": "ours", "detect": true}))];
    let request = json!({"prompt": text, "max_tokens": 0, "plugins": detect});
    let response = server.generate(&request);
    assert!(response["usage"]["prompt_tokens"].as_u64() > Some(20_000), "{}", response["usage"]);
    assert!(response["events"][0]["data"]["z"].as_f64().unwrap() < 4.0);
    let completion = server.post_to("/v1/completions", &request).ok();
    assert_eq!(completion["choices"][0]["events"], response["events"]);
    server.post(&with(request, json!({"max_tokens": 1}))).error(400, "context_overflow", &[]);
}

#[test]
fn a_share_gamma_gains_delta_and_the_detector_follows_the_formula() {
    let (plugin, zeros) = (prepared("watermark"), vec![0.0; 49152]);
    let green = |key: &str, previous: Token| -> Vec<bool> {
        let params = json!({"key": key, "gamma": 0.25, "delta": 1.5});
        let after = step(&mut Trial::start(&plugin, &params, &[previous]).unwrap(), &zeros);
        assert!(after.iter().all(|logit| [0.0, 1.5].contains(logit)));
        after.iter().map(|&logit| logit > 0.0).collect()
    };
    let list = green("a", 1);
    // The bounds are four standard deviations of independent draws.
    assert!(list.iter().filter(|&&is| is).count().abs_diff(12288) < 384);
    for other in [green("a", 2), green("b", 1)] {
        assert!(list.iter().zip(other).filter(|&(&a, b)| a && b).count().abs_diff(3072) < 215);
    }

    // 200 pairs, of which 80 are green, and then the same again.
    let mut tokens = vec![20];
    for index in 0..200 {
        let (last, list) = (tokens[index] as usize, green("a", tokens[index]));
        tokens.push((last + 1..).find(|&next| list[next] == (index < 80)).unwrap() as Token);
    }
    let detect = |tokens: &[Token]| {
        Trial::start(&plugin, &json!({"key": "a", "detect": true}), tokens).unwrap().take_emitted()
    };
    let found = json!(detect(&tokens));
    assert_eq!((&found[0]["green"], &found[0]["scored"]), (&json!(80), &json!(200)));
    assert_near(&numbers(&found, "z"), &[4.90], 0.005);
    assert_eq!(detect(&tokens.repeat(2))[0]["scored"], 201);
}

#[test]
fn clients_neither_see_nor_change_a_fixed_param() {
    let server = Server::configured("[plugins.watermark]\nparams = { key = 'hush-hush' }");
    let request = |params| json!({"prompt": "Once", "seed": 1, "max_tokens": 12, "plugins": [plugin("watermark", params)]});
    let open = Server::start().generate(&request(json!({"key": "hush-hush"})));
    assert_eq!(server.generate(&request(json!({})))["tokens"], open["tokens"]);

    let listed = server.send("GET", "/v1/plugins", None, &[]);
    let plugins = listed.ok()["plugins"].take();
    let schema = &plugins.as_array().unwrap().iter().find(|p| p["name"] == "watermark").unwrap()["params_schema"];
    assert!(
        jsonschema::is_valid(schema, &json!({}))
            && !jsonschema::is_valid(schema, &json!({"key": "a"}))
    );
    let (changed, wrong) =
        (server.post(&request(json!({"key": "mine"}))), server.post(&request(json!({"gama": 1}))));
    assert_eq!(changed.error(400, "invalid_params", &["fixed by the operator"])["param"], "key");
    for seen in [listed.body, changed.body, wrong.body, server.log()] {
        assert!(!seen.contains("hush"), "{seen}");
    }
}

#[test]
fn a_fixed_param_that_the_plugin_would_refuse_stops_the_start() {
    for (params, words) in
        [("kye = 'a'", ["kye", "not one of"]), ("gamma = 7", ["gamma", "maximum"])]
    {
        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, format!("[plugins.watermark]\nparams = {{ {params} }}")).unwrap();
        fails(logitbox().args(["plugin", "list", "--config"]).arg(config.path()), &words);
    }
}
