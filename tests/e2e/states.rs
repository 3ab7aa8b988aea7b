//! `/v1/states`. `transformers.rs` checks the values.

use crate::support::tiny_model::{self, Kind};
use crate::support::*;

fn flat(response: &Value) -> Vec<f32> {
    let states: Vec<Vec<Vec<f32>>> =
        serde_json::from_value(json!(column(&response["layers"], "states"))).unwrap();
    states.concat().concat()
}

#[test]
fn layers_and_positions_select_from_the_same_states_in_json_and_binary() {
    let server = Server::start();
    let request = json!({"prompt": FRANCE, "layers": [-1, 0, 7, -30], "positions": "all"});
    let all = server.ask("states", &request).ok();
    assert_eq!(column(&all["layers"], "layer"), [29, 0, 7, 0]);
    let (binary, values) = server.ask_floats("states", &request);
    assert_eq!(
        (binary.headers["logitbox-shape"].as_bytes(), values),
        (&b"4,5,576"[..], flat(&all))
    );

    let last = server.ask("states", &json!({"prompt": FRANCE})).ok();
    assert_eq!(last["layers"], json!([{"layer": 29, "states": [all["layers"][0]["states"][4]]}]));
    let cold = server.ask("states", &json!({"prompt": FRANCE, "layers": [7], "cache": false})).ok();
    assert_eq!(cold["layers"][0]["states"], json!([all["layers"][2]["states"][4]]));
}

#[test]
fn states_of_a_long_prompt_are_the_same_beside_a_generation_and_leave_it_unchanged() {
    let server = Server::start();
    let prompt = Vec::from_iter(500..800);
    let request = json!({"prompt": prompt, "layers": [3, -1], "positions": "all"});
    let story = json!({"prompt": "Once upon a time", "seed": 2, "max_tokens": 40, "logprobs": 0});
    let ((_, alone), told) = (server.ask_floats("states", &request), server.generate(&story));
    assert_eq!(alone.len(), 2 * 300 * 576);
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(server.generate(&story)["logprobs"], told["logprobs"]));
        assert!(server.ask_floats("states", &request).1 == alone);
    });
    let early = server.ask("states", &json!({"prompt": prompt[..200], "layers": [3]})).ok();
    assert_eq!(flat(&early), alone[199 * 576..][..576]);
}

#[test]
fn states_come_with_llama_cpps_own_kernels_and_from_other_kinds_of_model() {
    let stock = Server::configured("own_kernels = false\nexact = false");
    let request = json!({"prompt": FRANCE, "layers": [0]});
    let [ours, theirs] =
        [Server::start(), stock].map(|server| flat(&server.ask("states", &request).ok()));
    let widen = |values: Vec<f32>| values.into_iter().map(f64::from).collect::<Vec<_>>();
    assert_near(&widen(ours), &widen(theirs), 0.2);

    for kind in [Kind::Plain, Kind::SlidingWindow, Kind::Recurrent] {
        let model = tiny_model::write(kind);
        let request = json!({"prompt": [9, 8, 7], "layers": [0, -1], "positions": "all"});
        let response = Server::with_model(model.path(), "").ask("states", &request).ok();
        assert!(
            column(&response["layers"], "states").iter().all(|states| states
                .as_array()
                .unwrap()
                .len()
                == 3)
        );
    }
}

#[test]
fn unknown_layers_and_large_replies_are_refused() {
    let server = Server::start();
    let ask = |extra| server.ask("states", &with(json!({"prompt": FRANCE}), extra));
    for layer in [30, -31] {
        ask(json!({"layers": [layer]})).error(
            400,
            "invalid_request",
            &[&layer.to_string(), "-30 to 29"],
        );
    }
    ask(json!({"layers": []})).error(400, "invalid_request", &["layers"]);
    ask(json!({"positions": "first"})).error(400, "invalid_request", &["positions", "last"]);
    let every =
        json!({"prompt": vec![9; 4000], "layers": Vec::from_iter(0..30), "positions": "all"});
    server.ask("states", &every).error(413, "too_large", &["69120000", "4194304"]);
    server.ask_floats("states", &every).0.error(413, "too_large", &["69120000", "16777216"]);
}
