//! From one query's scores to its weights, in plain arithmetic that the compiler turns into vectors.

use std::f32::consts::LOG2_E;

/// The weights are summed in this many interleaved parts, whatever the instruction set.
const PARTS: usize = 16;

/// Turns scores into weights whose highest is 1, and returns what they must be multiplied by.
/// A `sink` is one more score, which has no value.
#[inline(always)]
pub(super) fn exponentiate(scores: &mut [f32], scale: f32, cap: Option<f32>, sink: f32) -> f32 {
    match cap {
        Some(cap) => {
            scores.iter_mut().for_each(|score| *score = cap * tanh(*score * (scale / cap)))
        }
        None => scores.iter_mut().for_each(|score| *score *= scale),
    }
    let highest = reduce(scores, sink, |a, b| if b > a { b } else { a });
    scores.iter_mut().for_each(|score| *score = exp(*score - highest));
    let total = reduce(scores, 0.0, |a, b| a + b) + exp(sink - highest);
    if scores.is_empty() { 0.0 } else { 1.0 / total }
}

#[inline(always)]
fn reduce(values: &[f32], start: f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (mut parts, (blocks, rest)) = ([start; PARTS], values.as_chunks::<PARTS>());
    for block in blocks {
        for (part, &value) in parts.iter_mut().zip(block) {
            *part = join(*part, value);
        }
    }
    parts.iter().chain(rest).fold(start, |all, &part| join(all, part))
}

/// For 0 and below. It is 0 where a product with it could be subnormal, and so very slow.
#[inline(always)]
fn exp(x: f32) -> f32 {
    const ROUNDER: f32 = (3 << 22) as f32;
    // ln 2 in two parts, the first of which has few bits.
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let twos = rounded - ROUNDER;
    let rest = twos.mul_add(-LN_2[1], twos.mul_add(-LN_2[0], x));
    // Taylor's series, for a rest of at most half of ln 2.
    let mut sum = 1.0_f32 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        sum = sum.mul_add(rest, coefficient);
    }
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < -60.0 { 0.0 } else { sum * power }
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    let small = exp(-2.0 * x.abs());
    ((1.0 - small) / (1.0 + small)).copysign(x)
}
