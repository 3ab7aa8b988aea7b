use logitbox_sdk::prelude::*;

/// Epsilon sampling: keeps the tokens whose probability is at least `epsilon`, and always the best.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct EpsilonCutoff {
    /// A probability. 0 keeps all.
    #[schemars(range(min = 0, max = 1))]
    epsilon: f64,
    /// The fewest tokens to keep.
    min_keep: usize,
}

impl Default for EpsilonCutoff {
    fn default() -> Self {
        Self { epsilon: 0.0003, min_keep: 1 }
    }
}

impl Plugin for EpsilonCutoff {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        logits.keep_from(logits.softmax().logit_of(self.epsilon), self.min_keep);
        Ok(())
    }
}

export_plugin!(EpsilonCutoff);
