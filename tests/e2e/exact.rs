//! One seed gives one output: the same tokens, and logprobs equal to the last bit.

use logitbox_models::gguf::Encoding;

use crate::support::tiny_model::{self, Kind};
use crate::support::*;

/// Text that repeats itself, so that `prompt-lookup` has something to guess.
fn prompt(length: usize) -> Vec<u32> {
    let text = format!("Rule {length}: the cat sat on the mat, and the dog sat on the log. ");
    engine().tokenizer().spell(&text.repeat(length)).unwrap()[..length].to_vec()
}

fn request(prompt: Vec<u32>) -> Value {
    let plugins = [json!({"name": "prompt-lookup"}), plugin("min-tokens", json!({"count": 99}))];
    json!({"prompt": prompt, "plugins": plugins, "temperature": 1, "seed": 11, "max_tokens": 24, "logprobs": 3})
}

/// Runs `request` in every circumstance that a server can put it in. `other` makes a neighbour's prompt.
/// Returns how many passes drafts saved.
fn check(
    start: impl Fn() -> Server,
    requests: &[Value],
    other: impl Fn(usize) -> Vec<u32> + Sync,
) -> u64 {
    let server = start();
    assert!(server.log().contains("exact=true"), "{}", server.log());
    let (mut expected, mut saved_passes) = (Vec::new(), 0);
    for request in requests {
        let run = |extra: Value| server.generate(&with(request.clone(), extra));
        let alone = run(json!({"cache": false, "draft": false}));
        assert_eq!(alone["usage"]["cached_tokens"], 0);

        let warm = run(json!({"draft": false}));
        assert_eq!(warm["usage"]["cached_tokens"], request["prompt"].as_array().unwrap().len() - 1);
        let drafted = run(json!({}));
        saved_passes += 24 - drafted["usage"]["forward_passes"].as_u64().unwrap();
        let crowded = std::thread::scope(|scope| {
            for index in 1..=7 {
                let (run, other) = (&run, &other);
                scope.spawn(move || {
                    run(json!({"prompt": other(index), "seed": index, "max_tokens": 6 * index}))
                });
            }
            run(json!({"cache": false}))
        });
        for (name, response) in [("warm", warm), ("drafted", drafted), ("crowded", crowded)] {
            assert!(response["logprobs"] == alone["logprobs"], "{name}: {}", alone["usage"]);
        }
        assert!(!server.log().contains("exact mode is off"), "{}", server.log());
        expected.push(alone);
    }
    drop(server);
    let restarted = start();
    for (request, expected) in requests.iter().zip(expected) {
        assert!(restarted.generate(request)["logprobs"] == expected["logprobs"]);
    }
    saved_passes
}

#[test]
fn the_real_model_is_exact_with_short_and_long_prompts() {
    let requests = [20, 200, 1200].map(|length| request(prompt(length)));
    let saved = check(|| Server::configured("parallel = 8"), &requests, |index| prompt(13 * index));
    assert!(saved > 0, "no draft was kept");
}

#[test]
fn it_is_exact_among_seven_streams_that_run_from_before_to_after() {
    let server = Server::configured("parallel = 8");
    let running = || server.metric(r#"running_sequences{model="test"}"#);
    let logprobs = |length| {
        server.generate(&with(request(prompt(length)), json!({"cache": false})))["logprobs"].take()
    };
    let alone = [20, 200, 1200].map(logprobs);

    // The bias keeps the end token away, so these last for thousands of passes.
    let long = json!({"stream": true, "max_tokens": 3900, "logit_bias": {"500": 100}});
    let _streams = Vec::from_iter(
        (1..=7).map(|index| server.open(&with(long.clone(), json!({"prompt": prompt(9 * index)})))),
    );
    eventually(|| (running() == 7.0).then_some(()));
    assert!([20, 200, 1200].map(logprobs) == alone);
    assert!(running() >= 7.0, "a neighbour ended early");
}

fn tiny_prompt(length: usize) -> Vec<u32> {
    (0..length).map(|index| (40 + (index + length) % 9) as u32).collect()
}

#[test]
fn so_are_other_weights_sliding_windows_soft_caps_and_experts() {
    for (kind, encoding) in [
        (Kind::Plain, Encoding::F32),
        (Kind::Qwen3, Encoding::F16),
        (Kind::SlidingWindow, Encoding::Q8_0),
        (Kind::Gemma3, Encoding::Q8_0),
        (Kind::Experts, Encoding::Q8_0),
    ] {
        let model = tiny_model::write_as(kind, encoding);
        let start = || Server::with_model(model.path(), "parallel = 8");
        let requests = [20, 1200].map(|length| request(tiny_prompt(length)));
        check(start, &requests, |index| tiny_prompt(100 * index));
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let text = "The cat sat on the mat. ".repeat(30);
    let logprobs = |threads: usize| {
        let mut options = logitbox_engine::ModelOptions::default();
        options.threads = threads.try_into().ok();
        let engine = logitbox_engine::Engine::load(model_file(), &options).unwrap();
        let mut request =
            logitbox_engine::Request::new(engine.tokenizer().tokenize(&text).unwrap(), 1);
        (request.logprobs, request.max_tokens) = (Some(20), 1);
        engine.generate(request).unwrap().blocking_next()
    };
    let one = logprobs(1);
    assert!(matches!(one, logitbox_engine::Event::Piece(_)));
    assert_eq!([logprobs(2), logprobs(3)], [one.clone(), one]);
}

#[test]
fn our_kernels_agree_with_those_of_llama_cpp() {
    let request = json!({"prompt": prompt(600), "max_tokens": 8, "temperature": 0, "logprobs": 0});
    let stock = Server::configured("own_kernels = false");
    assert!(stock.log().contains("exact mode is off") && stock.log().contains("exact=false"));
    let (ours, theirs) = (Server::start().generate(&request), stock.generate(&request));
    assert_eq!(ours["tokens"], theirs["tokens"]);
    for index in 0..8 {
        let logprob = |response: &Value| response["logprobs"][index]["logprob"].as_f64().unwrap();
        assert!((logprob(&ours) - logprob(&theirs)).abs() < 0.15);
    }
}

#[test]
fn they_agree_on_other_kinds_of_model_too() {
    let forced = Vec::from_iter((0..100).map(|index| 40 + index * index % 83));
    let request =
        json!({"prompt": tiny_prompt(70), "forced": forced, "max_tokens": 100, "logprobs": 0});
    for kind in [Kind::Qwen3, Kind::Gemma3, Kind::SlidingWindow, Kind::Experts, Kind::Hybrid] {
        let model = tiny_model::write_as(kind, Encoding::Q8_0);
        let [ours, theirs] = ["", "own_kernels = false"].map(|settings| {
            let reply = Server::with_model(model.path(), settings).generate(&request);
            numbers(&reply["logprobs"], "logprob")
        });
        let mut errors = Vec::from_iter(ours.iter().zip(theirs).map(|(a, b)| (a - b).abs()));
        errors.sort_by(f64::total_cmp);
        // Rounding can tip the choice between two experts for a token or two.
        let worst = errors[if matches!(kind, Kind::Experts) { 97 } else { 99 }];
        assert!(errors[50] < 0.02 && worst < 0.1, "{kind:?}: {errors:?}");
    }
}
