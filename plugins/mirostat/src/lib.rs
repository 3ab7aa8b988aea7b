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
    /// The tokens that the last step kept, with their probabilities before it, for `accept`.
    #[serde(skip)]
    kept: Vec<(Token, f64)>,
}

impl Default for Mirostat {
    fn default() -> Self {
        Self { tau: 5.0, eta: 0.1, cuts: Vec::new(), kept: Vec::new() }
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
        let kept = match softmax.logit_of((-self.cut()).exp2()) {
            lowest if lowest <= softmax.highest() => logits.tokens_where(|logit| logit >= lowest),
            _ => vec![logits.best()],
        };
        self.kept = kept.iter().map(|&t| (t, softmax.probability(logits.get(t)).into())).collect();
        logits.keep_only(kept);
        Ok(())
    }

    fn accept(&mut self, _: &Sequence, token: Token) -> Result<Verdict> {
        let total: f64 = self.kept.iter().map(|(_, probability)| probability).sum();
        let drawn =
            self.kept.iter().find(|(kept, _)| *kept == token).ok_or("a banned token was drawn")?;
        let bits = (total / drawn.1).log2();
        self.cuts.push(self.cut() - self.eta * (bits - self.tau));
        Ok(Verdict::Proceed)
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        self.cuts.truncate(sequence.generated().len());
        Ok(())
    }
}

export_plugin!(Mirostat);
