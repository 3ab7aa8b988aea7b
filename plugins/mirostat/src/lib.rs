use std::f64::consts::LN_2;

use logitbox_sdk::prelude::*;

/// How many of the best tokens the first version fits its curve to, as in llama.cpp.
const FITTED: usize = 100;

/// Mirostat: bans surprising tokens, and moves that cut so that the text's surprise stays near a
/// target. Put it last in `order`.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Mirostat {
    /// The target, in bits per token.
    #[schemars(range(min = 0, max = 100))]
    tau: f64,
    /// How fast the cut follows.
    #[schemars(range(min = 0, max = 10))]
    eta: f64,
    /// 2 cuts by each token's surprise. 1 fits Zipf's law to the best tokens, and works out how many to keep.
    #[schemars(range(min = 1, max = 2))]
    version: u8,
    /// The most surprise allowed, after each generated token. The tokens alone can't rebuild it.
    #[serde(skip)]
    cuts: Vec<f64>,
    /// For `accept`: the last step's logits, and the probabilities among those that it kept.
    #[serde(skip)]
    last: (Vec<f32>, Softmax),
}

impl Default for Mirostat {
    fn default() -> Self {
        Self { tau: 5.0, eta: 0.1, version: 2, cuts: Vec::new(), last: Default::default() }
    }
}

impl Mirostat {
    fn cut(&self) -> f64 {
        self.cuts.last().copied().unwrap_or(2.0 * self.tau)
    }

    /// The first version's `k`.
    fn count_to_keep(&self, logits: &Logits) -> usize {
        let (mut products, mut squares) = (0.0, 0.0);
        for (rank, pair) in (1..).zip(logits.top(FITTED).windows(2)) {
            let step = (1.0 + 1.0 / f64::from(rank)).ln();
            products += step * (f64::from(logits.get(pair[0])) - f64::from(logits.get(pair[1])));
            squares += step * step;
        }
        let (exponent, size) = (products / squares, logits.len() as f64);
        let excess = exponent - 1.0;
        let scale =
            if excess == 0.0 { 1.0 / size.ln() } else { excess / (1.0 - size.powf(-excess)) };
        // With one token, or with equal ones, there is no slope to fit and nothing to cut.
        let count =
            if exponent > 0.0 { (scale * self.cut().exp2()).powf(1.0 / exponent) } else { size };
        (count as usize).max(1)
    }
}

impl Plugin for Mirostat {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        if self.version == 1 {
            logits[..].clone_into(&mut self.last.0);
            let count = self.count_to_keep(logits);
            if count < logits.count() {
                logits.keep_only(logits.top(count));
            }
            self.last.1 = logits.softmax();
            return Ok(());
        }
        let softmax = logits.softmax();
        let lowest = softmax.logit_of((-self.cut()).exp2());
        logits[..].clone_into(&mut self.last.0);
        self.last.1 = softmax.among_at_least(lowest, logits);
        match lowest <= softmax.highest() {
            true => logits.retain(|logit| logit >= lowest),
            false => logits.keep_only([logits.best()]),
        }
        Ok(())
    }

    fn accept(&mut self, _: &Sequence, token: Token) -> Result<Verdict> {
        let (logits, kept) = &self.last;
        let bits = kept.surprise(logits[token as usize]) / LN_2;
        self.cuts.push(self.cut() - self.eta * (bits - self.tau));
        Ok(Verdict::Proceed)
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        self.cuts.truncate(sequence.generated().len());
        Ok(())
    }
}

export_plugin!(Mirostat);
