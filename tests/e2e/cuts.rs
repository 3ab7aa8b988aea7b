//! The samplers that llama.cpp lacks, as wasm in the real sandbox, against their formulas.

use logitbox_sandbox::Trial;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::sandbox::*;
use crate::support::vectors::*;
use crate::support::*;

/// `count` gives how many tokens stay, from a value of `param` and the probabilities, the highest first.
fn keeps_the_best(name: &str, param: &str, values: &[f64], count: impl Fn(f64, &[f64]) -> usize) {
    let (plugin, mut random, mut cut) = (small(name), ChaCha8Rng::seed_from_u64(1), 0);
    for _ in 0..200 {
        let (logits, value) = (vector(&mut random), *values.choose(&mut random).unwrap());
        let min_keep = *[1, 1, 8].choose(&mut random).unwrap();
        let mut ranked = Vec::from_iter((0..SIZE).filter(|&token| logits[token] != BANNED));
        ranked.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        let sorted = probabilities(&Vec::from_iter(ranked.iter().map(|&token| logits[token])));
        let mut expected = logits.clone();
        ranked
            .iter()
            .skip(count(value, &sorted).max(min_keep))
            .for_each(|&token| expected[token] = BANNED);
        let params = json!({param: value, "min_keep": min_keep});
        assert_same(
            &step(&mut Trial::start(&plugin, &params, &[1]).unwrap(), &logits),
            &expected,
            &params,
        );
        cut += usize::from(expected != logits);
    }
    assert!(cut > 80, "{cut}");
}

fn at_least(cut: f64, sorted: &[f64]) -> usize {
    sorted.iter().filter(|&&probability| probability >= cut).count()
}

#[test]
fn top_a_follows_its_formula() {
    keeps_the_best("top-a", "a", &[0.0, 0.02, 0.3, 1.0, 50.0], |a, p| at_least(a * p[0] * p[0], p));
}

#[test]
fn epsilon_follows_its_formula() {
    keeps_the_best("epsilon-cutoff", "epsilon", &[0.0, 3e-4, 0.01, 1.0], at_least);
}

#[test]
fn eta_follows_its_formula() {
    keeps_the_best("eta-cutoff", "eta", &[0.0, 9e-4, 0.05, 0.9], |eta, p| {
        let entropy: f64 = p.iter().map(|p| -p * p.ln()).sum();
        at_least(eta.min(eta.sqrt() * (-entropy).exp()), p)
    });
}

#[test]
fn tail_free_follows_its_formula() {
    keeps_the_best("tail-free", "z", &[0.0, 0.5, 0.9, 0.99], |z, p| {
        let bends = Vec::from_iter(p.windows(3).map(|p| ((p[0] - p[1]) - (p[1] - p[2])).abs()));
        let total: f64 = bends.iter().sum();
        (0..bends.len()).find(|&last| bends[..=last].iter().sum::<f64>() / total > z).unwrap()
    });
}

#[test]
fn smoothing_follows_its_formula() {
    let (plugin, mut random) = (small("smoothing"), ChaCha8Rng::seed_from_u64(2));
    for _ in 0..50 {
        let (logits, factor, curve) = (
            vector(&mut random),
            random.random_range(0.01..3.0f32),
            *[1.0, 1.5, 3.0f32].choose(&mut random).unwrap(),
        );
        let highest = logits.iter().copied().fold(BANNED, f32::max);
        let smoothed = |&logit: &f32| match logit - highest {
            BANNED => BANNED,
            x => {
                highest - (3.0 - curve) / 2.0 * factor * x.powi(2)
                    + (curve - 1.0) / 2.0 * factor * x.powi(3)
            }
        };
        let params = json!({"factor": factor, "curve": curve});
        let ours = step(&mut Trial::start(&plugin, &params, &[1]).unwrap(), &logits);
        assert_same(&ours, &Vec::from_iter(logits.iter().map(smoothed)), &params);
    }
}

#[test]
fn favour_prompt_raises_each_of_its_tokens_once() {
    let mut trial =
        Trial::start(&small("favour-prompt"), &json!({"factor": 2}), &[0, 1, 0, 2]).unwrap();
    let mut logits = vec![3.0; SIZE];
    logits[1..3].copy_from_slice(&[-3.0, BANNED]);
    assert_eq!(step(&mut trial, &logits)[..4], [6.0, -1.5, BANNED, 3.0]);
}

#[test]
fn a_token_just_at_a_cut_counts_as_its_definition_says() {
    let server = Server::configured("context = 64");
    let kept = |logits: Vec<f64>, setting: Value| {
        let response = server.ask("inspect", &with(json!({"logits": logits}), setting)).ok();
        response["steps"][0]["stages"][1]["kept"].as_u64().unwrap()
    };
    for (count, top_p, expected) in
        [(5, 0.8, 4), (5, 0.2, 1), (5, 0.81, 5), (10, 0.3, 3), (10, 0.7, 7), (100, 0.07, 7)]
    {
        assert_eq!(kept(vec![1.0; count], json!({"top_p": top_p})), expected, "{top_p} of {count}");
    }
    for (best, share) in [(0.6, 0.5), (0.9, 0.1), (0.7, 0.3), (0.55, 0.2)] {
        let logits = [best, best * share, best * share * 0.999].map(f64::ln);
        assert_eq!(kept(logits.into(), json!({"min_p": share})), 2, "{share} of {best}");
    }
}
