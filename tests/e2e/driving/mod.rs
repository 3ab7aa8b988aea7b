//! Plugins that drive the model: searches, companions, layers and the prompt's end.

mod companions;
mod dialects;
mod layers;
mod misbehaving;
mod oracles;
mod permissions;
mod searches;

use std::path::Path;

use tempfile::NamedTempFile;

use crate::support::tiny_model::{self, FIRST_BYTE, Kind};
use crate::support::*;

/// Of the tiny models.
const WIDTH: usize = 64;

/// A tiny model, and another with its vocabulary under the name `small`.
struct Pair {
    server: Server,
    _files: [NamedTempFile; 2],
}

impl std::ops::Deref for Pair {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

/// `settings` are for both models, and `config` follows them.
fn pair(kind: Kind, settings: &str, config: &str) -> Pair {
    let files = [kind, Kind::Qwen3].map(tiny_model::write);
    let small = model_entry("small", files[1].path());
    let config = format!("{settings}\n{small}{settings}\n{config}\n{}", test_plugins());
    Pair { server: Server::with_model(files[0].path(), &config), _files: files }
}

fn tiny() -> Pair {
    pair(Kind::Plain, "", "")
}

fn model_entry(name: &str, file: &Path) -> String {
    format!("\n[[models]]\nname = '{name}'\nsource = '{}'\n", file.display())
}

fn test_plugins() -> String {
    let table = |name| {
        let powers = "['companions', 'layers', 'steering', 'prompt', 'search']";
        let limits = "branches = 20\nsearch_passes = 50\nsearch_tokens = 200";
        format!(
            "[plugins.{name}]\npath = '{}'\npowers = {powers}\n{limits}\n",
            built_plugin(name).display()
        )
    };
    ["prober", "rogue-search"].map(table).concat()
}

/// A tiny model's token.
fn byte(letter: u8) -> u32 {
    FIRST_BYTE + u32::from(letter)
}

fn tokens(list: &Value) -> Vec<u32> {
    serde_json::from_value(list.clone()).unwrap()
}

/// Twelve tokens from a tiny model.
fn short(plugins: &[Value]) -> Value {
    let prompt = b"once upon a time".map(byte);
    let no_ends = json!({"2": -100, "3": -100});
    json!({"prompt": prompt, "plugins": plugins, "seed": 5, "max_tokens": 12, "logprobs": 2, "logit_bias": no_ends})
}

fn steer(scale: f64) -> Value {
    let vector = Vec::from_iter((0..WIDTH).map(|index| (index as f64).sin()));
    plugin("steer", json!({"layer": 0, "vector": vector, "scale": scale}))
}

/// Each of the bundled methods, for a `pair`.
fn methods() -> Vec<Value> {
    vec![
        plugin("beam-search", json!({"width": 6})),
        plugin("best-of", json!({"n": 5})),
        plugin("smc", json!({})),
        plugin("guidance", json!({"negative_prompt": "never", "scale": 3})),
        plugin("contrast", json!({"model": "small"})),
        plugin("dola", json!({"layers": [0]})),
        steer(2.0),
        plugin("heal", json!({})),
        plugin("draft-model", json!({"model": "small", "min_probability": 0})),
    ]
}

fn raw_logits(server: &Server, request: Value) -> Vec<f32> {
    let (response, logits) = server.ask_floats("logits", &request);
    assert_eq!(response.status, 200, "{}", response.body);
    logits
}

#[test]
fn one_seed_gives_one_output_under_load_and_on_every_kind_of_model() {
    // With two slots and a small cache, the requests push each other out.
    for kind in [Kind::Plain, Kind::Gemma3, Kind::Experts] {
        let server = pair(kind, "parallel = 2\ncontext = 64", "");
        let mut requests = Vec::from_iter(methods().into_iter().map(|own| short(&[own])));
        let [beams, _, smc, guidance, contrast, dola, steer, heal, _] = &methods()[..] else {
            panic!()
        };
        requests.push(short(&[heal, beams, guidance, steer].map(Value::clone)));
        requests.push(short(&[smc, contrast, dola].map(Value::clone)));
        requests.push(with(short(&[]), json!({"model": "small"})));
        requests.push(with(
            short(&[plugin("contrast", json!({"model": "test"}))]),
            json!({"model": "small"}),
        ));
        let run = |request: &Value| server.generate(request)["logprobs"].take();
        let alone = Vec::from_iter(
            requests.iter().map(|own| run(&with(own.clone(), json!({"cache": false})))),
        );
        std::thread::scope(|scope| {
            let threads = Vec::from_iter(requests.iter().map(|own| scope.spawn(|| run(own))));
            for ((thread, alone), request) in threads.into_iter().zip(&alone).zip(&requests) {
                assert!(thread.join().unwrap() == *alone, "{kind:?}: {}", request["plugins"]);
            }
        });
        assert!(!server.log().contains("exact mode is off"), "{}", server.log());
    }
}

#[test]
fn on_models_that_cannot_go_back_each_method_scores_its_tokens_as_a_plain_pass_does() {
    for kind in [Kind::Recurrent, Kind::Hybrid, Kind::SlidingWindow] {
        let server = pair(kind, "", "");
        for method in
            methods().into_iter().filter(|own| own["name"] != "steer" && own["name"] != "heal")
        {
            let request = short(std::slice::from_ref(&method));
            let found = server.generate(&request);
            let plain = server
                .generate(&with(short(&[]), json!({"forced": found["tokens"], "cache": false})));
            let logprobs = |response: &Value| numbers(&response["logprobs"], "logprob");
            assert_near(&logprobs(&found), &logprobs(&plain), 2e-3);
        }
    }
}

#[test]
fn the_frozen_plugins_that_drive_the_model_still_run() {
    use sha2::{Digest, Sha256};

    let mut config = String::new();
    for (name, hash) in [
        ("prober", "2a62cb98badc37790539aa4c0a027d2abfe60ead7412238716cb68fcafdd7729"),
        ("rogue-search", "886b1c148eb594b1048b05835dc8cb2c35407b0923678fa2b9e7825e4e6145df"),
        ("smc", "f54c8b89ddd26034a251b6f52a8020ac50489e7c96f378743643264d524aeb64"),
    ] {
        let file = repository().join(format!("tests/frozen/{name}-1.0.0.wasm"));
        let found = hex::encode(Sha256::digest(std::fs::read(&file).unwrap()));
        assert_eq!(found, hash, "it must never be rebuilt");
        let powers = "['companions', 'layers', 'steering', 'search']";
        config +=
            &format!("[plugins.frozen-{name}]\npath = '{}'\npowers = {powers}\n", file.display());
    }
    let server = pair(Kind::Plain, "", &config);
    let all = json!({"companions": [["small", [9]]], "state": 0, "layer_logits": 1, "steer": [1, WIDTH, "0"]});
    let greedy =
        |plugins: &[Value]| server.generate(&with(short(plugins), json!({"temperature": 0})));
    let found = greedy(&[
        plugin("frozen-prober", all),
        plugin("frozen-rogue-search", json!({"fault": "none"})),
    ]);
    assert_eq!(found["tokens"], greedy(&[])["tokens"]);
    let one_word = plugin("grammar", json!({"choice": ["yes"]}));
    assert_eq!(greedy(&[one_word, plugin("frozen-smc", json!({}))])["text"], "yes");
}
