use logitbox_sdk::prelude::*;

/// Keeps the tokens whose probability is at least `a` times the square of the best one's.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct TopA {
    /// The higher, the more is cut. 0 keeps all.
    #[schemars(range(min = 0))]
    a: f64,
    /// The fewest tokens to keep.
    min_keep: usize,
}

impl Default for TopA {
    fn default() -> Self {
        Self { a: 0.2, min_keep: 1 }
    }
}

impl Plugin for TopA {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let softmax = logits.softmax();
        let best = (-softmax.surprise(softmax.highest())).exp();
        logits.keep_from(softmax.logit_of(self.a * best * best), self.min_keep);
        Ok(())
    }
}

export_plugin!(TopA);
