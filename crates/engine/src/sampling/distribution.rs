//! The softmax of a logit vector, without storing it.
//!
//! The loops keep a fixed number of lanes and use no library `exp`, so they vectorise, and round the
//! same way on every processor.

use super::logits::BANNED;
use super::ranking::top;
use crate::{Candidate, ScoredToken, Token, TokenLogprobs};

const LANES: usize = 16;

/// Logits summed in `f32` before their sum joins the `f64` total.
const BLOCK: usize = 256;

/// Below this exponent a weight is no normal `f32`, and counts as 0.
const LOWEST_EXPONENT: f32 = -87.0;

/// The probabilities that a logit vector stands for.
pub struct Distribution<'a> {
    logits: &'a [f32],
    highest: f32,
    total: f64,
}

impl<'a> Distribution<'a> {
    /// At least one of `logits` must be finite.
    pub fn new(logits: &'a [f32]) -> Self {
        let highest = highest(logits);
        let blocks = logits.chunks(BLOCK);
        let total = blocks.map(|block| block_weight(block, highest)).sum();
        Self { logits, highest, total }
    }

    pub(crate) fn probability(&self, logit: f32) -> f64 {
        f64::from(weight(logit - self.highest)) / self.total
    }

    /// What a logit is above its logprob.
    pub(crate) fn log_total(&self) -> f64 {
        f64::from(self.highest) + self.total.ln()
    }

    /// The logit that a token with this probability would have.
    pub(crate) fn logit_of(&self, probability: f64) -> f32 {
        (f64::from(self.highest) + (probability * self.total).ln()) as f32
    }

    /// The token at `unit`, in [0, 1), when all probabilities are laid end to end in id order.
    pub fn draw(&self, unit: f64) -> Token {
        let blocks = self.logits.chunks(BLOCK);
        let weights = blocks.map(|block| block_weight(block, self.highest));
        let (block, rest) = locate(weights, unit * self.total);
        let logits = self.logits[block * BLOCK..].iter().take(BLOCK);
        let weights = logits.map(|logit| f64::from(weight(logit - self.highest)));
        (block * BLOCK + locate(weights, rest).0) as Token
    }

    /// Panics on an unknown token.
    pub fn candidate(&self, token: Token) -> Candidate {
        let logit = self.logits[token as usize];
        let logprob = (f64::from(logit) - f64::from(self.highest) - self.total.ln()) as f32;
        Candidate { token, logit, logprob, probability: self.probability(logit) }
    }

    /// The most probable tokens that aren't banned, best first, and the lower id among equals.
    pub fn top(&self, count: usize) -> Vec<Candidate> {
        top(self.logits, count).iter().map(|best| self.candidate(best.token)).collect()
    }

    /// In nats.
    pub fn entropy(&self) -> f64 {
        let kept = self.logits.iter().filter(|&&logit| logit != BANNED);
        let below_highest = |&logit: &f32| f64::from(self.highest) - f64::from(logit);
        let mean: f64 = kept.map(|logit| self.probability(*logit) * below_highest(logit)).sum();
        mean + self.total.ln()
    }

    pub(crate) fn logprobs(&self, token: Token, alternatives: usize) -> TokenLogprobs {
        let top = self.top(alternatives).iter().map(|best| (best.token, best.logprob)).collect();
        TokenLogprobs { token, logprob: self.candidate(token).logprob, top }
    }

    pub(crate) fn score(&self, token: Token, alternatives: usize) -> ScoredToken {
        let (lower_ids, rest) = self.logits.split_at(token as usize);
        let logit = rest[0];
        let ahead = lower_ids.iter().map(|&other| u32::from(other >= logit)).sum::<u32>()
            + rest.iter().map(|&other| u32::from(other > logit)).sum::<u32>();
        ScoredToken { logprobs: self.logprobs(token, alternatives), rank: ahead as usize + 1 }
    }
}

/// The index of the weight that `target` falls in, and how far into it.
/// A target that rounding put past the end falls in the last weight that isn't 0.
fn locate(weights: impl Iterator<Item = f64>, mut target: f64) -> (usize, f64) {
    let mut found = (0, target);
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| weight > 0.0) {
        found = (index, target);
        if target < weight {
            break;
        }
        target -= weight;
    }
    found
}

#[inline]
pub(crate) fn highest(logits: &[f32]) -> f32 {
    let higher = |a: f32, b: f32| if b > a { b } else { a };
    let (rows, rest) = logits.as_chunks::<LANES>();
    let mut lanes = [BANNED; LANES];
    for row in rows {
        for lane in 0..LANES {
            lanes[lane] = higher(lanes[lane], row[lane]);
        }
    }
    lanes.iter().chain(rest).copied().fold(BANNED, higher)
}

fn block_weight(block: &[f32], highest: f32) -> f64 {
    // After a cut, most blocks are banned throughout.
    if block.iter().fold(true, |all, &logit| all & (logit == BANNED)) {
        return 0.0;
    }
    let mut weights = [0.0; BLOCK];
    for (slot, logit) in weights.iter_mut().zip(block) {
        *slot = weight(logit - highest);
    }
    let mut lanes = [0.0f32; LANES];
    for row in weights.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] += row[lane];
        }
    }
    lanes.iter().copied().map(f64::from).sum()
}

/// `e^exponent` for an exponent of at most 0, to a relative error under 1e-6.
#[inline(always)]
pub(crate) fn weight(exponent: f32) -> f32 {
    // Adding 1.5 × 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // ln 2 in two parts. The first has few bits, so its product with the power is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 6] = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

    let too_small = exponent < LOWEST_EXPONENT;
    let exponent = if too_small { 0.0 } else { exponent };
    let rounded = exponent * std::f32::consts::LOG2_E + ROUNDER;
    let power = rounded - ROUNDER;
    let rest = exponent - power * LN_2_HIGH - power * LN_2_LOW;
    let series = TAYLOR.iter().fold(1.0 / 720.0, |sum, c| sum * rest + c);
    let scale = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if too_small { 0.0 } else { series * scale }
}

#[test]
fn weight_agrees_with_exp() {
    for step in 0..87_000 {
        let exponent = step as f32 / -1000.0;
        let ratio = f64::from(weight(exponent)) / f64::from(exponent).exp();
        assert!((ratio - 1.0).abs() < 1e-6, "e^{exponent} is off by {ratio}");
    }
    assert_eq!((weight(0.0), weight(BANNED)), (1.0, 0.0));
}
