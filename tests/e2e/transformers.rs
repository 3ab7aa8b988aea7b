//! Values from Transformers at float32, which `scripts/compare-transformers --record` wrote.

use crate::support::*;

/// The length of the error over that of the expected state.
fn relative_error<'a>(found: impl IntoIterator<Item = &'a f32>, expected: &[f32]) -> f32 {
    let errors = found.into_iter().zip(expected).map(|(a, b)| (a - b).powi(2));
    (errors.sum::<f32>() / expected.iter().map(|x| x * x).sum::<f32>()).sqrt()
}

#[test]
fn logits_and_hidden_states_agree_with_transformers() {
    let (usual, precise) = (Server::start(), Server::with_model(precise_model_file(), ""));
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../data/transformers.json")).unwrap();
    assert_eq!(cases.len(), 3);
    for case in cases {
        let request = json!({"prompt": case["prompt"], "ids": column(&case["logits"], "id")});
        for (server, tolerance) in [(&usual, 1.0), (&precise, 0.05)] {
            let logits = numbers(&server.ask("logits", &request).ok()["candidates"], "logit");
            assert_near(&logits, &numbers(&case["logits"], "logit"), tolerance);
        }

        for layer in case["layers"].as_array().unwrap() {
            let request = json!({"prompt": case["prompt"], "layers": [layer["layer"]]});
            let [rounded, state] = [&usual, &precise].map(|it| it.ask_floats("states", &request).1);
            let sample: Vec<f32> = serde_json::from_value(layer["every_24th"].clone()).unwrap();
            // The sample is too small to show Q8_0's error, so that is measured on the whole state.
            let errors = [
                relative_error(state.iter().step_by(24), &sample),
                relative_error(&rounded, &state),
            ];
            assert_eq!([rounded.len(), state.len()], [576; 2]);
            assert!(errors[0] < 0.005 && errors[1] < 0.09, "layer {}: {errors:?}", layer["layer"]);
        }
    }
}
