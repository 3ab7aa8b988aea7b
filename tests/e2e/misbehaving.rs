//! A plugin can fail its own request, and nothing else.

use logitbox_engine::Logits;
use logitbox_sandbox::Trial;

use crate::support::sandbox::prepared_file;
use crate::support::*;

/// With time to spare, so that on a busy machine too each fault meets its own limit first.
const TIGHT: &str = "[plugins.limits]\nstep_ms = 60000\nheld_tokens = 8\nrewound_tokens = 20";

fn request(params: Value) -> Value {
    json!({"prompt": FRANCE, "temperature": 0, "max_tokens": 16, "plugins": [plugin("rogue", params)]})
}

#[test]
fn each_fault_fails_its_request_by_name_and_the_next_one_works() {
    let server = Server::configured(TIGHT);
    for (fault, reason) in [
        ("trap", "panicked"),
        ("error", "it gave up"),
        ("huge-error", "too much data"),
        ("recurse", "stack"),
        ("eat-memory", "memory_mb = 256"),
        ("flood-emit", "emit_kb = 1024"),
        ("flood-log", "log_kb = 64"),
        ("emit-non-json", "not JSON"),
        ("huge-tokenize", "tokenize_kb = 16"),
        ("unknown-token-bytes", "4294967295"),
        ("nan", "NaN"),
        ("nan-vector", "NaN"),
        ("infinity", "inf"),
        ("short-vector", "49151"),
        ("short-mask", "mask"),
        ("huge-vector", "the limit is 1441792 bytes"),
        ("bad-id", "49152"),
        ("rewind-forever", "rewound_tokens = 20"),
        ("rewind-nothing", "rewind 0"),
        ("rewind-unheld", "rewind 2"),
        ("hold-everything", "held_tokens = 8"),
    ] {
        let error = server.post(&request(json!({"fault": fault}))).error(
            422,
            "plugin_failed",
            &["rogue", reason],
        );
        assert_eq!(error["plugin"], "rogue");
        server.assert_still_works();
    }
    let error = server.post(&request(json!({"fault": "ban-everything"}))).error(
        422,
        "no_candidates",
        &["rogue"],
    );
    assert_eq!(error["plugin"], "rogue");
}

#[test]
fn an_endless_loop_ends_at_the_time_limit_inside_host_calls_too() {
    let server = Server::start();
    for fault in ["loop", "loop-in-host"] {
        let response = server.post(&request(json!({"fault": fault})));
        assert_eq!(response.error(422, "plugin_failed", &["step_ms = 500"])["plugin"], "rogue");
        server.assert_still_works();
    }
}

/// The thread is made after the plugin's stack, as a slow turn's is, and so lies below it in memory.
/// Judged by that thread's bounds, the plugin's small stack seems to have room for any text.
#[test]
fn tokenizing_one_long_word_overflows_no_stack() {
    // Their regexes recurse along a run of one character.
    for pre_tokenizer in ["falcon", "deepseek-v3", "tekken", "gpt-4o"] {
        let model = tiny_model::write_bpe(pre_tokenizer);
        let rogue = prepared_file(&built_plugin("rogue"), load(model.path()).tokenizer());
        let mut trial = Trial::start(&rogue, &json!({"fault": "tokenize-runs"}), &[]).unwrap();
        let step = move || trial.step(&mut Logits::new(&[0.0]).unwrap());
        let thread = std::thread::Builder::new().stack_size(1 << 30).spawn(step).unwrap();
        assert_eq!(thread.join().unwrap(), Ok(()), "{pre_tokenizer}");
    }
}

#[test]
fn a_call_past_its_limit_fails_even_if_it_ends_before_the_next_tick() {
    let server = Server::configured("[plugins.limits]\nstep_ms = 1");
    let mut request = request(json!({"fault": "compute", "rounds": 10_000_000}));
    request["max_tokens"] = 1.into();
    server.post(&request).error(422, "plugin_failed", &["step_ms = 1"]);
}

#[test]
fn every_call_is_limited() {
    let server = Server::configured("[plugins.limits]\nstart_ms = 300\nstep_ms = 200");
    for (call, limit) in [
        ("start", "start_ms"),
        ("draft", "step_ms"),
        ("accept", "step_ms"),
        ("rewind", "step_ms"),
        ("finish", "step_ms"),
    ] {
        let fails = |fault: &str, reason| {
            let response = server.post(&request(json!({"fault": fault, "in": call})));
            response.error(422, "plugin_failed", &[call, reason]);
        };
        fails("loop", limit);
        fails("trap", "panicked");
    }
    server.post(&request(json!({"fault": "error", "in": "start"}))).error(
        400,
        "invalid_params",
        &["it gave up"],
    );
    server.assert_still_works();
}

#[test]
fn a_plugin_that_loops_holds_up_no_other_request() {
    let server = Server::configured("[plugins.limits]\nstep_ms = 3600000");
    let mut looping =
        server.open(&with(request(json!({"fault": "loop", "after": 1})), json!({"stream": true})));
    std::io::Read::read_exact(&mut looping, &mut [0]).unwrap();
    for _ in 0..3 {
        server.assert_still_works();
    }
}

#[test]
fn a_later_plugin_cannot_lift_a_ban() {
    let server = Server::start();
    for fault in ["lift-by-set", "lift-by-only", "lift-by-mask", "lift-by-replace"] {
        let lifting = plugin("rogue", json!({"fault": fault, "token": END}));
        let first = |plugins: Value| {
            let request = json!({"prompt": FRANCE, "logit_bias": {"2": 100}, "max_tokens": 1, "plugins": plugins});
            server.generate(&request)["tokens"][0].take()
        };
        assert_eq!(first(json!([lifting])), END);
        assert_ne!(first(json!([{"name": "min-tokens"}, lifting])), END, "{fault}");
    }
}

#[test]
fn every_request_begins_with_the_memory_that_prepare_left() {
    let server = Server::start();
    for _ in 0..3 {
        let response = server.generate(&request(json!({"fault": "remember"})));
        assert_eq!(
            response["events"],
            json!([{"plugin": "rogue", "pos": 0, "data": {"prepares": 1, "starts": 1}}])
        );
    }
}

#[test]
fn a_plugin_cannot_forge_a_log_line() {
    let server = Server::start();
    server.generate(&request(json!({"fault": "forge-log", "in": "start"})));
    let log = server.log_with("forged", 1);
    assert!(!log.contains("\n2030") && !log.contains('\u{1b}'), "{log}");
}
