use std::f64::consts::LN_2;

use logitbox_sdk::prelude::*;

/// Mirostat 2: bans surprising tokens, and moves that cut so that the text's surprise stays near a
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
    /// The most surprise allowed, after each generated token. The tokens alone can't rebuild it.
    #[serde(skip)]
    cuts: Vec<f64>,
    /// For `accept`: the last step's logits, and the probabilities among those that it kept.
    #[serde(skip)]
    last: (Vec<f32>, Softmax),
}

impl Default for Mirostat {
    fn default() -> Self {
        Self { tau: 5.0, eta: 0.1, cuts: Vec::new(), last: Default::default() }
    }
}

impl Mirostat {
    fn cut(&self) -> f64 {
        self.cuts.last().copied().unwrap_or(2.0 * self.tau)
    }
}

impl Plugin for Mirostat {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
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
