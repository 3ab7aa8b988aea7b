use super::*;

fn states(server: &Server, prompt: &Value, layer: usize) -> Vec<f32> {
    server.ask_floats("states", &json!({"prompt": prompt, "layers": [layer]})).1
}

#[test]
fn the_last_layers_logits_are_the_models_own_on_every_kind_of_model() {
    use Kind::*;

    for kind in [Plain, SlidingWindow, Gemma3, Qwen3, Experts, Recurrent, Hybrid] {
        let file = tiny_model::write_as(kind, logitbox_models::gguf::Encoding::Q8_0);
        let server = Server::with_model(file.path(), "");
        let at = |layer: Value| {
            raw_logits(&server, json!({"prompt": [9, 10, 11], "layer": layer, "cache": false}))
        };
        let own = at(Value::Null);
        assert!(at(json!(-1)) == own && at(json!(1)) == own && at(json!(0)) != own, "{kind:?}");
        let response = server.ask("logits", &json!({"prompt": "a", "layer": 2}));
        assert_eq!(response.error(400, "invalid_request", &["-2 to 1"])["param"], "layer");
    }
}

#[test]
fn a_plugin_is_shown_what_the_routes_give_at_each_step() {
    let server = tiny();
    let request = short(&[plugin("prober", json!({"state": 0, "layer_logits": 0}))]);
    let response = server.generate(&request);
    let events = column(&response["events"], "data");
    assert_eq!(events[0], json!([2, WIDTH, 0]));
    for (length, shown) in events[1..].iter().enumerate() {
        let prompt =
            json!([&tokens(&request["prompt"]), &tokens(&response["tokens"])[..length]].concat());
        assert_eq!(
            serde_json::from_value::<Vec<f32>>(shown["state"].clone()).unwrap(),
            states(&server, &prompt, 0)
        );
        let best =
            &server.ask("logits", &json!({"prompt": prompt, "layer": 0})).ok()["candidates"][0];
        assert_eq!(shown["layer_logits"][0], best["id"]);
        assert_near(
            &[shown["layer_logits"][1].as_f64().unwrap()],
            &[best["logit"].as_f64().unwrap()],
            1e-6,
        );
    }
    assert_eq!(events.len(), 13);
}

#[test]
fn steering_adds_its_vector_to_the_layer_on_every_kind_of_memory() {
    for (kind, layer) in [
        (Kind::Plain, 0),
        (Kind::Plain, 1),
        (Kind::Gemma3, 0),
        (Kind::Hybrid, 0),
        (Kind::Recurrent, 1),
    ] {
        let server = pair(kind, "", "");
        let request =
            short(&[plugin("prober", json!({"state": layer, "steer": [layer, WIDTH, "0.5"]}))]);
        let shown = server.generate(&request)["events"][1]["data"]["state"].take();
        let plain =
            states(&server, &request["prompt"], layer).into_iter().map(|own| f64::from(own) + 0.5);
        assert_near(
            &serde_json::from_value::<Vec<f64>>(shown).unwrap(),
            &Vec::from_iter(plain),
            1e-4,
        );
    }
}

#[test]
fn a_steered_request_changes_no_other_and_a_scale_of_0_changes_no_bit() {
    let fresh = tiny().generate(&short(&[]))["logprobs"].take();
    let server = tiny();
    let run = |plugins: &[Value]| server.generate(&short(plugins));
    let (steered, other) = (run(&[steer(3.0)]), run(&[steer(-3.0)]));
    assert!(steered["logprobs"] != fresh && other["logprobs"] != steered["logprobs"]);
    assert_eq!(
        (&other["usage"]["cached_tokens"], &run(&[steer(3.0)])["usage"]["cached_tokens"]),
        (&json!(0), &json!(15))
    );
    assert!(run(&[])["logprobs"] == fresh && run(&[steer(0.0)])["logprobs"] == fresh);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..20).for_each(|_| assert!(run(&[steer(3.0)])["logprobs"] == steered["logprobs"]))
        });
        (0..20).for_each(|_| assert!(run(&[])["logprobs"] == fresh));
    });
}
