//! Each bundled sampler, as wasm in the real sandbox, against llama.cpp's or against its formula.

use llama_cpp_2::sampling::LlamaSampler;
use logitbox_engine::Token;
use logitbox_sandbox::Trial;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::sandbox::*;
use crate::support::vectors::*;
use crate::support::*;

#[test]
fn typical_agrees_with_llama_cpp() {
    let case = |random: &mut ChaCha8Rng| {
        let p = random.random_range(0.0..0.99);
        let min_keep = *[1, 1, 12].choose(random).unwrap();
        (json!({"p": p, "min_keep": min_keep}), LlamaSampler::typical(p, min_keep))
    };
    assert!(agrees("typical", case, |logits| logits) > 0.9);
}

#[test]
fn top_n_sigma_agrees_with_llama_cpp() {
    let case = |random: &mut ChaCha8Rng| {
        let n = random.random_range(0.1..4.0);
        (json!({"n": n}), LlamaSampler::top_n_sigma(n))
    };
    assert!(agrees("top-n-sigma", case, |logits| logits) > 0.8);
}

#[test]
fn xtc_agrees_with_llama_cpp() {
    let case = |random: &mut ChaCha8Rng| {
        let threshold = random.random_range(-7.0..-0.4f32).exp();
        let min_keep = *[1, 1, 1, 18].choose(random).unwrap();
        let params = json!({"probability": 1, "threshold": threshold, "min_keep": min_keep});
        (params, LlamaSampler::xtc(1.0, threshold, min_keep, 1))
    };
    assert!(agrees("xtc", case, |logits| logits) > 0.4);
}

#[test]
fn xtc_acts_as_often_as_its_probability_says() {
    let mut trial = Trial::start(&small("xtc"), &json!({"probability": 0.3}), &[1]).unwrap();
    let mut logits = vec![0.0; SIZE];
    logits[..2].copy_from_slice(&[10.0, 9.0]);
    let acted = (0..2000).filter(|_| step(&mut trial, &logits)[0] == BANNED).count();
    // Four standard deviations.
    assert!(acted.abs_diff(600) < 82, "{acted}");
}

#[test]
fn dynamic_temperature_agrees_with_llama_cpp() {
    let case = |random: &mut ChaCha8Rng| {
        let (min, half, exponent) = (
            random.random_range(0.1..1.0),
            random.random_range(0.1..1.0),
            random.random_range(0.3..3.0),
        );
        let params = json!({"min": min, "max": min + 2.0 * half, "exponent": exponent});
        (params, LlamaSampler::temp_ext(min + half, half, exponent))
    };
    let best_at_zero = |logits: Vec<f32>| {
        let highest = logits.iter().copied().fold(BANNED, f32::max);
        logits.iter().map(|logit| logit - highest).collect()
    };
    assert!(agrees("dynamic-temperature", case, best_at_zero) > 0.99);
}

#[test]
fn mirostat_agrees_with_llama_cpp_over_a_generation() {
    use llama_cpp_2::token::data::LlamaTokenData;
    use llama_cpp_2::token::data_array::LlamaTokenDataArray;

    let (plugin, mut random) = (small("mirostat"), ChaCha8Rng::seed_from_u64(2));
    for (version, tau, eta) in
        [(2, 5.0, 0.1), (2, 3.0, 0.5), (2, 0.5, 0.2), (2, 7.0, 0.05), (1, 3.0, 0.1), (1, 1.5, 0.3)]
    {
        let params = json!({"tau": tau, "eta": eta, "version": version});
        let mut trial = Trial::start(&plugin, &params, &[1]).unwrap();
        let mut oracle = match version {
            1 => LlamaSampler::mirostat(SIZE as i32, 1, tau, eta, 100),
            _ => LlamaSampler::mirostat_v2(1, tau, eta),
        };
        for position in 0..40 {
            let logits = vector(&mut random);
            let data = (0..)
                .zip(&logits)
                .filter(|&(_, &logit)| logit != BANNED)
                .map(|(id, &logit)| LlamaTokenData::new(oracle_token(id), logit, 0.0));
            let left = LlamaTokenDataArray::from_iter(data, false).with_sampler(&mut oracle);
            let mut expected = vec![BANNED; SIZE];
            left.data.iter().for_each(|kept| expected[kept.id().0 as usize] = kept.logit());
            assert_same(&step(&mut trial, &logits), &expected, &format!("{tau} at {position}"));
            trial.accept(left.selected_token().unwrap().0 as Token).unwrap();
        }
    }
}

#[test]
fn adaptive_p_follows_its_formula_over_a_generation() {
    let (plugin, mut random) = (small("adaptive-p"), ChaCha8Rng::seed_from_u64(3));
    for (target, decay) in [(0.5, 0.9), (0.05, 0.0), (0.9, 0.99), (0.2, 0.5)] {
        let mut trial =
            Trial::start(&plugin, &json!({"target": target, "decay": decay}), &[1]).unwrap();
        let (mut sum, mut weight): (f64, f64) = (target / (1.0 - decay), 1.0 / (1.0 - decay));
        for position in 0..40 {
            let logits = vector(&mut random);
            let (before, aim) =
                (probabilities(&logits), (2.0 * target - sum / weight).clamp(0.0, 1.0));
            let reshape = |&p: &f64| {
                let distance = (p - aim).abs() / 0.3;
                if p == 0.0 {
                    BANNED
                } else {
                    (5.0 - 10.0 * distance * distance / (1.0 + distance)) as f32
                }
            };
            let expected: Vec<_> = before.iter().map(reshape).collect();
            assert_same(&step(&mut trial, &logits), &expected, &format!("{target} at {position}"));
            let token = draw(&logits, &mut random);
            trial.accept(token).unwrap();
            (sum, weight) = (before[token as usize] + decay * sum, 1.0 + decay * weight);
        }
    }
}

#[test]
fn dry_agrees_with_llama_cpp() {
    let (plugin, mut random) = (prepared("dry"), ChaCha8Rng::seed_from_u64(4));
    let words = [" one", " two", " three", " one", " two", " one", " two", "\n", "\":", "@", "~"]
        .map(token);
    let (zeros, mut penalised) = (vec![0.0; engine().tokenizer().vocabulary().size()], 0);
    for _ in 0..12 {
        let (multiplier, base) = (random.random_range(0.1..2.0), random.random_range(1.0..3.0));
        let (allowed, last_n) = (random.random_range(1..4), random.random_range(4..80));
        let breakers = *[&["\n", ":"][..], &["@~"], &[]].choose(&mut random).unwrap();
        let params = json!({"multiplier": multiplier, "base": base, "allowed_length": allowed, "last_n": last_n, "breakers": breakers});
        let prompt: Vec<_> = (0..20).map(|_| *words.choose(&mut random).unwrap()).collect();
        let mut trial = Trial::start(&plugin, &params, &prompt).unwrap();
        let mut oracle =
            LlamaSampler::dry(oracle_model(), multiplier, base, allowed, last_n, breakers);
        oracle.accept_many(prompt.iter().copied().map(oracle_token));
        let mut history = prompt;
        for _ in 0..50 {
            let ours = step(&mut trial, &zeros);
            assert_same(
                &ours,
                &oracle_step(&mut oracle, &zeros),
                &format!("{params} after {history:?}"),
            );
            penalised += usize::from(ours != zeros);
            // Mostly a copy of what came before, so that repeats grow long.
            let fresh = *words.choose(&mut random).unwrap();
            history.push(if random.random_bool(0.8) { history[history.len() - 7] } else { fresh });
            trial.accept(history[history.len() - 1]).unwrap();
            oracle.accept(oracle_token(history[history.len() - 1]));
        }
    }
    assert!(penalised > 150, "{penalised}");
}

#[test]
fn dry_gives_the_worked_example_and_never_bans() {
    let (plugin, zeros) = (small("dry"), [0.0; SIZE]);
    let mut trial = Trial::start(&plugin, &json!({}), &[1, 2, 3, 4, 9, 2, 3, 5, 1, 2, 3]).unwrap();
    assert_same(&step(&mut trial, &zeros)[3..7], &[0.0, -1.4, -0.8, 0.0], &"the example");
    let params = json!({"multiplier": 1000, "base": 1000, "last_n": 4000});
    let after = step(&mut Trial::start(&plugin, &params, &[7; 4000]).unwrap(), &zeros);
    assert!(after[7] < -1e30 && after[7].is_finite());
}

#[test]
fn no_repeat_ngram_bans_exactly_what_would_repeat_a_run() {
    let (plugin, mut random) = (small("no-repeat-ngram"), ChaCha8Rng::seed_from_u64(5));
    for size in 1..=5 {
        let mut history: Vec<Token> = vec![0, 1];
        let mut trial = Trial::start(&plugin, &json!({"size": size}), &history).unwrap();
        for _ in 0..80 {
            let repeats = |next: Token| {
                let longer = [&history[..], &[next]].concat();
                history.windows(size).any(|run| longer.ends_with(run))
            };
            let expected: Vec<_> =
                (0..SIZE as Token).map(|next| if repeats(next) { BANNED } else { 1.0 }).collect();
            assert_same(
                &step(&mut trial, &[1.0; SIZE]),
                &expected,
                &format!("{size} after {history:?}"),
            );
            history.push(random.random_range(0..3));
            trial.accept(history[history.len() - 1]).unwrap();
        }
    }
}

#[test]
fn every_sampler_takes_one_candidate_equal_ones_and_extreme_ones() {
    let one: Vec<_> = (0..SIZE).map(|token| if token == 900 { 3.0 } else { BANNED }).collect();
    let extreme: Vec<_> = (0..SIZE).map(|token| [f32::MAX, f32::MIN, 0.0][token % 3]).collect();
    for name in
        ["adaptive-p", "dry", "dynamic-temperature", "mirostat", "top-n-sigma", "typical", "xtc"]
    {
        let mut trial = Trial::start(&small(name), &json!({}), &[1]).unwrap();
        for logits in [&one, &vec![0.5; SIZE], &extreme, &one] {
            let kept = step(&mut trial, logits).iter().position(|&logit| logit != BANNED);
            trial.accept(kept.unwrap_or_else(|| panic!("{name} banned all")) as Token).unwrap();
        }
    }
}
