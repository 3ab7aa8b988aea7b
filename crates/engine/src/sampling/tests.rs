//! The native stages against llama.cpp's samplers, and the draw against its distribution.

use std::collections::BTreeMap;

use futures_lite::future::block_on;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use llama_cpp_2::token::logit_bias::LlamaLogitBias;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::distribution::Distribution;
use super::logits::BANNED;
use super::pipeline::{Opening, Pipeline};
use crate::text::vocabulary::Kind;
use crate::{Logits, RandomStream, Sampling, Start, Token, Vocabulary};

type Survivors = BTreeMap<Token, f32>;

fn vocabulary(size: usize) -> Vocabulary {
    Vocabulary::new(vec![(b"x".to_vec(), Kind::Text); size], Vec::new())
}

fn settings(change: impl FnOnce(&mut Sampling)) -> Sampling {
    let mut sampling = Sampling::default();
    change(&mut sampling);
    sampling
}

fn ours(sampling: &Sampling, history: &[Token], values: &[f32]) -> Survivors {
    let mut logits = Logits::new(values).unwrap();
    for mut named in sampling.stages(Vec::new(), None, &vocabulary(values.len())).unwrap() {
        let start = Start::new(history, 1, RandomStream::new(0, ""));
        block_on(named.stage.start(start).outcome()).unwrap();
        block_on(named.stage.step(&mut logits).outcome()).unwrap();
    }
    let all = (0..).zip(logits.values().iter().copied());
    all.filter(|&(_, logit)| logit != BANNED).collect()
}

fn llama_cpp(samplers: Vec<LlamaSampler>, history: &[Token], values: &[f32]) -> Survivors {
    let mut chain = LlamaSampler::chain_simple(samplers);
    chain.accept_many(history.iter().map(|&token| LlamaToken(token as i32)));
    let data = (0..).zip(values).map(|(id, &l)| LlamaTokenData::new(LlamaToken(id), l, 0.0));
    let mut array = LlamaTokenDataArray::new(data.collect(), false);
    chain.apply(&mut array);
    let kept = array.data.iter().filter(|data| data.logit() != BANNED);
    kept.map(|data| (data.id().0 as Token, data.logit())).collect()
}

#[test]
fn native_stages_agree_with_llama_cpp() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for round in 0..400 {
        let size = [3, 33, 700, 5000][round % 4];
        let spread = random.random_range(4.0..12.0);
        let mut normal = || (0..4).map(|_| random.random_range(-0.5..0.5f32)).sum::<f32>();
        let values: Vec<f32> = (0..size).map(|_| normal() * spread).collect();
        let history: Vec<Token> = (0..100).map(|_| random.random_range(0..size.min(40))).collect();

        // Each stage is on in half of the rounds, so they are compared alone and together.
        let (mut sampling, mut oracle) = (Sampling::default(), Vec::new());
        if random.random() {
            let (token, bias) = (random.random_range(0..size), random.random_range(-9.0..9.0));
            sampling.logit_bias = vec![(token, bias)];
            let biases = [LlamaLogitBias::new(LlamaToken(token as i32), bias)];
            oracle.push(LlamaSampler::logit_bias(size as i32, &biases));
        }
        if random.random() {
            sampling.repeat_last_n = random.random_range(0..150);
            sampling.repeat_penalty = random.random_range(0.5..2.0);
            sampling.frequency_penalty = random.random_range(-0.2..0.2);
            sampling.presence_penalty = random.random_range(-2.0..2.0);
            oracle.push(LlamaSampler::penalties(
                size as i32,
                sampling.repeat_last_n as i32,
                sampling.repeat_penalty,
                sampling.frequency_penalty,
                sampling.presence_penalty,
            ));
        }
        if random.random() {
            sampling.temperature = random.random_range(-0.3..1.5f32).max(0.0);
            oracle.push(LlamaSampler::temp(sampling.temperature));
        }
        if random.random() {
            sampling.top_k = random.random_range(1..300);
            oracle.push(LlamaSampler::top_k(sampling.top_k as i32));
        }
        if random.random() {
            sampling.top_p = random.random_range(0.0..0.97);
            oracle.push(LlamaSampler::top_p(sampling.top_p, 0));
        }
        if random.random() {
            sampling.min_p = random.random_range(0.001..0.6);
            oracle.push(LlamaSampler::min_p(sampling.min_p, 0));
        }

        let (found, expected) =
            (ours(&sampling, &history, &values), llama_cpp(oracle, &history, &values));
        assert!(found.keys().eq(expected.keys()), "round {round}: {sampling:?}");
        for (a, b) in found.values().zip(expected.values()) {
            assert!((a - b).abs() <= 1e-4 * b.abs().max(1.0), "round {round}: {a} != {b}");
        }
    }
}

#[test]
fn among_equals_the_lower_id_wins() {
    let kept = |sampling: Sampling, values: &[f32]| {
        Vec::from_iter(ours(&sampling, &[], values).into_keys())
    };
    assert_eq!(kept(settings(|s| s.temperature = 0.0), &[0.0, 1.0, 1.0]), [1]);
    assert_eq!(kept(settings(|s| s.temperature = 0.0), &[-0.0, 0.0]), [0]);
    assert_eq!(kept(settings(|s| s.top_k = 3), &[1.0; 200]), [0, 1, 2]);
    assert_eq!(kept(settings(|s| s.top_p = 0.5), &[1.0; 4]), [0, 1]);
    assert_eq!(kept(settings(|s| s.top_p = 0.0), &[0.0, 2.0, 2.0]), [1]);
    assert_eq!(kept(settings(|s| s.min_p = 1.0), &[2.0, 0.0, 2.0]), [0, 2]);
}

#[test]
fn order_decides_what_a_cut_keeps() {
    // At temperature 0.5 the first token has 0.867 of the mass; at 1 it has 0.665.
    let mut sampling = settings(|s| (s.temperature, s.top_p) = (0.5, 0.8));
    assert_eq!(ours(&sampling, &[], &[2.0, 1.0, 0.0]).len(), 1);
    sampling.order = Some(vec!["top_p".into(), "temperature".into()]);
    assert_eq!(ours(&sampling, &[], &[2.0, 1.0, 0.0]).len(), 2);
}

#[test]
fn extreme_settings_keep_the_best_token_on_top() {
    let extremes = [
        settings(|s| s.temperature = 1e-44),
        settings(|s| (s.temperature, s.top_p) = (1e-30, 0.9)),
        settings(|s| (s.logit_bias, s.top_p) = (vec![(1, f32::MAX), (1, f32::MAX)], 0.9)),
        settings(|s| (s.repeat_penalty, s.frequency_penalty) = (f32::MAX, f32::MAX)),
    ];
    for sampling in extremes {
        let stages = sampling.stages(Vec::new(), None, &vocabulary(3)).unwrap();
        let mut pipeline =
            block_on(Pipeline::start(stages, Opening::of_test(&[0, 0, 2], 0), || Ok(())))
                .unwrap()
                .0;
        assert_eq!(
            block_on(pipeline.sample(&mut vec![5.0, 6.0, -4.0], None, None)),
            Ok((1, None)),
            "{sampling:?}"
        );
    }
}

#[test]
fn drawn_frequencies_match_the_distribution() {
    const DRAWS: usize = 50_000;
    // Spread over several blocks, with banned tokens before, between and after.
    let probabilities = [(1, 0.4), (255, 0.05), (256, 0.25), (600, 0.01), (998, 0.29)];
    let mut values = vec![BANNED; 1000];
    for (token, probability) in probabilities {
        values[token] = f32::ln(probability) + 7.0;
    }
    let mut pipeline =
        block_on(Pipeline::start(Vec::new(), Opening::of_test(&[0], 42), || Ok(()))).unwrap().0;
    let mut counts = vec![0.0; values.len()];
    for _ in 0..DRAWS {
        counts[block_on(pipeline.sample(&mut values.clone(), None, None)).unwrap().0 as usize] +=
            1.0;
    }
    let expected = probabilities.map(|(token, p)| (counts[token], p * DRAWS as f32));
    assert_eq!(expected.iter().map(|(seen, _)| seen).sum::<f32>(), DRAWS as f32);
    let chi_squared: f32 = expected.iter().map(|(seen, e)| (seen - e).powi(2) / e).sum();
    assert!(chi_squared < 18.47, "{chi_squared} is past p = 0.001 for 4 degrees of freedom");

    let distribution = Distribution::new(&values);
    assert_eq!((distribution.draw(0.0), distribution.draw(1.0f64.next_down())), (1, 998));
}

#[test]
fn logprobs_are_the_log_softmax() {
    let logprobs = Distribution::new(&[0.0, 2.0, 1.0]).logprobs(0, 2);
    let normaliser = (1.0 + 2f32.exp() + 1f32.exp()).ln();
    assert!((logprobs.logprob + normaliser).abs() < 1e-6);
    assert_eq!(Vec::from_iter(logprobs.top.iter().map(|top| top.0)), [1, 2]);
    assert!((logprobs.top[0].1 - (2.0 - normaliser)).abs() < 1e-6);
}

#[test]
fn a_seed_gives_the_documented_stream() {
    // From an implementation of ChaCha8 written in Python from the cipher's specification.
    let mut stream = RandomStream::new(7, "json");
    assert_eq!([stream.next_unit(), stream.next_unit()], [0.11751828650885765, 0.6584999173217579]);
}

#[test]
fn the_older_half_of_the_window_gets_the_slopes_share_of_the_penalty() {
    let sampling = settings(|s| (s.repeat_penalty, s.repeat_last_n, s.repeat_slope) = (3., 4, 0.5));
    let found = ours(&sampling, &[0, 1, 2, 3, 2], &[6.0; 5]);
    assert_eq!(Vec::from_iter(found.into_values()), [6.0, 3.0, 2.0, 2.0, 6.0]);
}

#[test]
fn penalties_that_count_the_output_spare_the_prompt_and_have_no_window() {
    let sampling = settings(|s| {
        (s.frequency_penalty, s.presence_penalty) = (1.0, 0.5);
        (s.counts_output, s.repeat_last_n) = (true, 1);
    });
    let mut stage = sampling.stages(Vec::new(), None, &vocabulary(3)).unwrap().remove(0).stage;
    block_on(stage.start(Start::new(&[0, 1], 9, RandomStream::new(0, ""))).outcome()).unwrap();
    for token in [1, 1, 2] {
        block_on(stage.accept(token).outcome()).unwrap();
    }
    let mut logits = Logits::new(&[0.0; 3]).unwrap();
    block_on(stage.step(&mut logits).outcome()).unwrap();
    assert_eq!(logits.values(), [0.0, -2.5, -1.5]);
}
