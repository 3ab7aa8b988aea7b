use logitbox_sdk::prelude::*;

/// The distance in probability at which a token's new logit begins to fall fast.
const WIDTH: f32 = 0.3;

/// A lower probability counts as 0, which moves a logit by under 0.001 and spares most of the work.
const NEGLIGIBLE: f64 = 1e-5;

/// Favours tokens whose probability is near a target, and steers so that those drawn average it.
/// Put it last in `order`, and give it a `min_p`, or the long tail swamps the rest.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct AdaptiveP {
    /// The probability to aim for.
    #[schemars(range(min = 0, max = 1))]
    target: f64,
    /// How much of the average each earlier token keeps.
    #[schemars(range(min = 0, max = 0.99))]
    decay: f64,
    /// The moving average of the drawn tokens' probabilities, after each generated token.
    #[serde(skip)]
    averages: Vec<f64>,
    /// The probabilities that the last step got, for `accept`.
    #[serde(skip)]
    probable: Vec<(Token, f32)>,
}

impl Default for AdaptiveP {
    fn default() -> Self {
        Self { target: 0.5, decay: 0.9, averages: Vec::new(), probable: Vec::new() }
    }
}

impl AdaptiveP {
    fn average(&self) -> f64 {
        self.averages.last().copied().unwrap_or(self.target)
    }
}

impl Plugin for AdaptiveP {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let softmax = logits.softmax();
        let lowest = softmax.logit_of(NEGLIGIBLE);
        let tokens = logits.tokens_where(|logit| logit >= lowest).into_iter();
        self.probable = tokens.map(|t| (t, softmax.probability(logits.get(t)))).collect();

        let aim = (2.0 * self.target - self.average()).clamp(0.0, 1.0) as f32;
        let reshaped = |probability: f32| {
            let distance = (probability - aim).abs() / WIDTH;
            5.0 - 10.0 * distance * distance / (1.0 + distance)
        };
        logits.map(|_, _| reshaped(0.0));
        for &(token, probability) in &self.probable {
            logits.set(token, reshaped(probability));
        }
        Ok(())
    }

    fn accept(&mut self, _: &Sequence, token: Token) -> Result<Verdict> {
        let drawn = self.probable.iter().find(|(probable, _)| *probable == token);
        let drawn = drawn.map_or(0.0, |&(_, probability)| f64::from(probability));
        self.averages.push(self.decay * self.average() + (1.0 - self.decay) * drawn);
        Ok(Verdict::Proceed)
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        self.averages.truncate(sequence.generated().len());
        Ok(())
    }
}

export_plugin!(AdaptiveP);
