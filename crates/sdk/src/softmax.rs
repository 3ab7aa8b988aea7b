use std::f32::consts::LOG2_E;
use std::f64::consts::LN_2;

use crate::vector;

/// The probabilities that logits stood for when this was made.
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
        Self::of_exponents(highest, logits, |logit| logit - highest)
    }

    /// What this becomes once all of `logits` below `lowest` are banned. The best one always stays.
    pub fn among_at_least(&self, lowest: f32, logits: &[f32]) -> Self {
        if lowest > self.highest {
            return Self { highest: self.highest, total: 1.0, mean_gap: 0.0 };
        }
        // Far below 0 for a logit under `lowest`, and no lower than 0 otherwise. A test would not vectorise.
        let cliff = |logit: f32| (logit - lowest.max(f32::MIN)) * 1e30;
        let lower = |a: f32, b: f32| if b < a { b } else { a };
        Self::of_exponents(self.highest, logits, |logit| lower(logit - self.highest, cliff(logit)))
    }

    #[inline(always)]
    fn of_exponents(highest: f32, logits: &[f32], exponent: impl Fn(f32) -> f32) -> Self {
        let (total, powers) = vector::sums(logits, |logit| {
            let power = power(exponent(logit));
            (exp2(power), exp2(power) * power)
        });
        Self { highest, total, mean_gap: -LN_2 * powers / total }
    }

    /// Of a token with this logit, and never under 1e-33. A loop that calls it still vectorises.
    #[inline(always)]
    pub fn probability(&self, logit: f32) -> f32 {
        exp2(power(logit - self.highest)) * (1.0 / self.total as f32)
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

/// `e^exponent` as a power of 2. The floor is far below what an `f32` sum can tell, and keeps the
/// arithmetic away from infinities, and from subnormal numbers, which are slow.
#[inline(always)]
fn power(exponent: f32) -> f32 {
    let (power, floor) = (exponent * LOG2_E, -88.0);
    if power < floor { floor } else { power }
}

/// To a relative error under 1e-5. The library's doesn't vectorise.
#[inline(always)]
fn exp2(power: f32) -> f32 {
    // Adding 1.5 × 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // Fitted to 2^x from -0.5 to 0.5.
    const FIT: [f32; 4] = [0.6931242, 0.24024099, 0.055906463, 0.009582838];
    let rounded = power + ROUNDER;
    let x = power - (rounded - ROUNDER);
    // In pairs, so that few operations wait for another.
    let square = x * x;
    let series = (1.0 + FIT[0] * x) + square * (FIT[1] + FIT[2] * x + FIT[3] * square);
    f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23))
}

#[test]
fn it_agrees_with_the_formula_in_double_precision() {
    let logits: Vec<_> =
        (0..1000).map(|i| if i % 7 == 3 { crate::BANNED } else { i as f32 * -0.05 }).collect();
    let total: f64 = logits.iter().map(|&logit| f64::from(logit).exp()).sum();
    let (softmax, mut entropy) = (Softmax::new(&logits), 0.0);
    for &logit in &logits {
        let expected = f64::from(logit).exp() / total;
        assert!(
            (f64::from(softmax.probability(logit)) - expected).abs() <= expected * 1e-5 + 1e-26
        );
        entropy -= if expected > 0.0 { expected * expected.ln() } else { 0.0 };
    }
    assert!((softmax.entropy() - entropy).abs() < 1e-5);
}
