//! Made-up logits, and a sampler's step on them beside llama.cpp's.

use std::sync::Arc;

use llama_cpp_2::sampling::LlamaSampler;
use logitbox_engine::{Token, Tokenizer};
use logitbox_sandbox::{PreparedPlugin, Trial};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Value;
use super::sandbox::*;

/// No multiple of a vector's or a mask word's length.
pub const SIZE: usize = 1003;

pub fn small(name: &str) -> PreparedPlugin {
    prepared_for(name, &Arc::new(Tokenizer::made_up(SIZE).unwrap()))
}

/// From flat to peaked, with none, some or most of the tokens banned.
pub fn vector(random: &mut ChaCha8Rng) -> Vec<f32> {
    let (spread, shift) = (random.random_range(0.2..4.0), random.random_range(-20.0..20.0));
    let banned = *[0.0, 0.3, 0.98].choose(random).unwrap();
    let logit = |_| match random.random_bool(banned) {
        true => BANNED,
        false => shift - spread * random.random_range(1e-4..1.0f32).ln(),
    };
    (0..SIZE).map(logit).collect()
}

pub fn probabilities(logits: &[f32]) -> Vec<f64> {
    let weights = logits.iter().map(|&logit| f64::from(logit).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

pub fn draw(logits: &[f32], random: &mut ChaCha8Rng) -> Token {
    let (ids, weights) = (Vec::from_iter(0..logits.len()), probabilities(logits));
    *ids.choose_weighted(random, |&id| weights[id]).unwrap() as Token
}

#[track_caller]
pub fn assert_same(ours: &[f32], expected: &[f32], case: &dyn std::fmt::Display) {
    for (token, (a, b)) in ours.iter().zip(expected).enumerate() {
        let near = b.is_finite() && (a - b).abs() <= 1e-3 * b.abs().max(1.0);
        assert!(a == b || near, "{case}: token {token} is {a}, not {b}");
    }
}

/// `case` makes params, and llama.cpp's sampler for them. Returns the share of vectors that changed.
pub fn agrees(
    name: &str,
    case: impl Fn(&mut ChaCha8Rng) -> (Value, LlamaSampler),
    normalise: fn(Vec<f32>) -> Vec<f32>,
) -> f64 {
    let (plugin, mut random, mut changed) = (small(name), ChaCha8Rng::seed_from_u64(1), 0.0);
    for _ in 0..200 {
        let ((params, mut oracle), logits) = (case(&mut random), vector(&mut random));
        let ours = step(&mut Trial::start(&plugin, &params, &[1]).unwrap(), &logits);
        changed += f64::from(ours != logits) / 200.0;
        assert_same(&normalise(ours), &normalise(oracle_step(&mut oracle, &logits)), &params);
    }
    changed
}
