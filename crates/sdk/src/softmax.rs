use std::f32::consts::{LN_2, LOG2_E};

use crate::vector;

/// The probabilities that logits stood for when [`Logits::softmax`](crate::Logits::softmax) made this.
#[derive(Debug, Clone, Copy, Default)]
pub struct Softmax {
    highest: f32,
    /// Of the weights, where the best token's is 1.
    total: f64,
    /// How far below `highest` a drawn token's logit lies, on average.
    mean_gap: f64,
}

impl Softmax {
    pub(crate) fn new(logits: &[f32]) -> Self {
        let highest = vector::highest(logits);
        let (total, gaps) = vector::sums(logits, |logit| {
            let gap = capped(highest - logit);
            (weight(gap), weight(gap) * gap)
        });
        Self { highest, total, mean_gap: gaps / total }
    }

    /// Of a token with this logit. A loop that calls it still vectorises.
    #[inline]
    pub fn probability(&self, logit: f32) -> f32 {
        weight(capped(self.highest - logit)) * (1.0 / self.total as f32)
    }

    /// The logit of a token with this probability.
    pub fn logit_of(&self, probability: f64) -> f32 {
        (f64::from(self.highest) + (probability * self.total).ln()) as f32
    }

    /// `-ln p` of a token with this logit.
    pub fn surprise(&self, logit: f32) -> f64 {
        f64::from(self.highest) - f64::from(logit) + self.total.ln()
    }

    /// The mean surprise, in nats.
    pub fn entropy(&self) -> f64 {
        self.mean_gap + self.total.ln()
    }

    /// The best token's logit.
    pub fn highest(&self) -> f32 {
        self.highest
    }
}

/// From here on a weight counts as 0. That is far below what an `f32` sum can tell, and keeps the
/// arithmetic away from subnormal numbers, which are slow.
const WIDEST_GAP: f32 = 60.0;

#[inline(always)]
fn capped(gap: f32) -> f32 {
    if WIDEST_GAP < gap { WIDEST_GAP } else { gap }
}

/// `e^-gap`, to a relative error under 1e-5. The library's `exp` doesn't vectorise.
#[inline(always)]
fn weight(gap: f32) -> f32 {
    // Adding 1.5 × 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let rounded = ROUNDER - gap * LOG2_E;
    let rest = (ROUNDER - rounded) * LN_2 - gap;
    let series = [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]
        .iter()
        .fold(1.0 / 120.0, |sum: f32, c| sum * rest + c);
    let scaled = f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23));
    if gap < WIDEST_GAP { scaled } else { 0.0 }
}

#[test]
fn it_agrees_with_the_formula_in_double_precision() {
    let logits: Vec<_> =
        (0..1000).map(|i| if i % 7 == 3 { crate::BANNED } else { i as f32 * -0.05 }).collect();
    let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
    let (softmax, mut entropy) = (Softmax::new(&logits), 0.0);
    for &logit in &logits {
        let expected = f64::from(logit).exp() / total;
        assert!((f64::from(softmax.probability(logit)) - expected).abs() <= expected * 1e-5);
        entropy -= if expected > 0.0 { expected * expected.ln() } else { 0.0 };
    }
    assert!((softmax.entropy() - entropy).abs() < 1e-5);
}
