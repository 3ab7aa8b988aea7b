//! Conversations find their history again, and get the logits that a fresh one would.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::support::tiny_model::Kind;

/// Between a logprob from a reused conversation and a fresh one's, outside exact mode.
const TOLERANCE: f64 = 0.02;

#[test]
fn five_chats_on_four_slots_all_find_their_history_and_share_their_system_prompt() {
    let server = Server::start();
    let system = json!({"role": "system", "content": "Answer briefly and politely. ".repeat(12)});
    let mut chats = vec![(vec![system], 0); 5];
    for turn in 0..5 {
        for (number, (messages, history)) in chats.iter_mut().enumerate() {
            messages.push(json!({"role": "user", "content": format!("{number} plus {turn}?")}));
            let request = json!({"messages": messages, "max_tokens": 2, "temperature": 0});
            let reply = server.generate(&request);
            let least = if (turn, number) == (0, 0) { 0 } else { (12 * 5).max(*history) };
            assert!(usage(&reply, "cached_tokens") >= least, "{turn}, {number}: {reply}");
            *history = usage(&reply, "prompt_tokens");
            messages.push(json!({"role": "assistant", "content": reply["text"]}));
        }
    }
}

/// Chats with a shared start grow, branch and are cut back, several at a time. Each reply is compared
/// with that of a server that only ever has one fresh conversation. Returns the share that was cached.
fn compare_with_fresh(model: &std::path::Path, settings: &str, tolerance: f64) -> f64 {
    let server = Server::with_model(model, settings);
    let fresh = Server::with_model(model, "parallel = 1");
    let chat = |number: usize| {
        let mut random = ChaCha8Rng::seed_from_u64(number as u64);
        let (mut prompt, mut counts) = ([ids(0, 300), ids(number + 1, 40)].concat(), [0, 0]);
        for turn in 0..6 {
            let forced = ids(turn, random.random_range(1..120));
            let request = json!({"prompt": prompt, "forced": forced, "max_tokens": forced.len(), "logprobs": 0});
            let reused = server.generate(&with(request.clone(), json!({"draft": turn % 2 == 0})));
            let expected = fresh.generate(&with(request, json!({"cache": false})));
            let logprobs = |reply: &Value| numbers(&reply["logprobs"], "logprob");
            assert_near(&logprobs(&reused), &logprobs(&expected), tolerance);
            counts = [counts[0] + usage(&reused, "cached_tokens"), counts[1] + prompt.len()];
            // The next turn keeps the reply, respells its opening, or edits the question.
            prompt.extend(&forced);
            let dropped = [0, 0, forced.len() + 3, forced.len() + 30][random.random_range(0..4)];
            prompt.truncate(prompt.len() - dropped);
            prompt.extend(ids(100 + turn, 35));
        }
        counts
    };
    let counts = std::thread::scope(|scope| {
        let chats = Vec::from_iter((0..7).map(|number| scope.spawn(move || chat(number))));
        Vec::from_iter(chats.into_iter().map(|chat| chat.join().unwrap()))
    });
    assert!(!server.log().contains("ERROR"), "{}", server.log());
    let sum = |index: usize| counts.iter().map(|counts| counts[index]).sum::<usize>() as f64;
    sum(0) / sum(1)
}

#[test]
fn sharing_eviction_and_preemption_change_no_bit() {
    let model = tiny_model::write(Kind::Plain);
    assert!(compare_with_fresh(model.path(), "parallel = 3", 0.0) > 0.85);
    // A token takes half a kilobyte, so these hold 1,200 running ones, and little beside.
    assert!(compare_with_fresh(model.path(), "context = 1280\ncache_mb = 1", 0.0) > 0.5);
}

#[test]
fn sliding_window_recurrent_and_hybrid_models_reuse_their_turns_too() {
    let kinds =
        [(Kind::SlidingWindow, 0.0), (Kind::Recurrent, TOLERANCE), (Kind::Hybrid, TOLERANCE)];
    for (kind, tolerance) in kinds {
        let model = tiny_model::write(kind);
        let share = compare_with_fresh(model.path(), "parallel = 3", tolerance);
        assert!(share > 0.7, "{kind:?}: {share}");
        compare_with_fresh(model.path(), "context = 1280\ncache_mb = 1", tolerance);
    }
}

#[test]
fn the_real_model_is_exact_after_its_conversation_was_stored_and_its_cells_scattered() {
    let server = Server::configured("parallel = 2");
    let ask = |prompt: &[Token], extra| {
        let request = json!({"prompt": prompt, "seed": 1, "max_tokens": 8, "logprobs": 2});
        server.generate(&unending(with(request, extra)))
    };
    let prompts = [1, 2, 3].map(|number| [ids(0, 20), ids(number, 25)].concat());
    let firsts = std::thread::scope(|scope| {
        let running = prompts.each_ref().map(|prompt| scope.spawn(|| ask(prompt, json!({}))));
        running.map(|thread| thread.join().unwrap())
    });
    let prompts =
        Vec::from_iter(prompts.iter().zip(&firsts).map(|(p, r)| [&p[..], &tokens(r)].concat()));
    let reused = Vec::from_iter(prompts.iter().map(|prompt| ask(prompt, json!({}))));
    for (prompt, reused) in prompts.iter().zip(reused) {
        assert_eq!(usage(&reused, "cached_tokens"), prompt.len() - 1);
        assert!(reused["logprobs"] == ask(prompt, json!({"cache": false}))["logprobs"]);
    }
}
