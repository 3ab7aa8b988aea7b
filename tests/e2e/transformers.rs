//! Values from Transformers at float32, which `scripts/compare-transformers --record` wrote.

use crate::support::*;

#[test]
fn logits_and_hidden_states_agree_with_transformers() {
    let server = Server::start();
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../data/transformers.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let request = json!({"prompt": case["prompt"], "ids": column(&case["logits"], "id")});
        let logits = numbers(&server.ask("logits", &request).ok()["candidates"], "logit");
        assert_near(&logits, &numbers(&case["logits"], "logit"), 1.0);

        for layer in case["layers"].as_array().unwrap() {
            let request = json!({"prompt": case["prompt"], "layers": [layer["layer"]]});
            let (_, state) = server.ask_floats("states", &request);
            let expected: Vec<f32> = serde_json::from_value(layer["every_24th"].clone()).unwrap();
            let errors = state.iter().step_by(24).zip(&expected).map(|(a, b)| (a - b).powi(2));
            let relative =
                (errors.sum::<f32>() / expected.iter().map(|x| x * x).sum::<f32>()).sqrt();
            assert!(state.len() == 576 && relative < 0.1, "layer {}: {relative}", layer["layer"]);
        }
    }
}
