use logitbox_sdk::prelude::*;

/// Locally typical sampling: keeps the tokens whose surprise is nearest to the entropy.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Typical {
    /// The probability that those tokens must pass together. 1 keeps all.
    #[schemars(range(min = 0, max = 1))]
    p: f64,
    /// The fewest tokens to keep.
    min_keep: usize,
}

impl Default for Typical {
    fn default() -> Self {
        Self { p: 0.9, min_keep: 1 }
    }
}

impl Plugin for Typical {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        if self.p < 1.0 {
            let softmax = logits.softmax();
            let typical = softmax.logit_of((-softmax.entropy()).exp());
            let mut kept = logits.nucleus(&softmax, typical, self.p);
            if kept.len() < self.min_keep {
                let mut nearest = logits.clone();
                nearest.map(|_, logit| -(logit - typical).abs());
                kept = nearest.top(self.min_keep);
            }
            logits.keep_only(kept);
        }
        Ok(())
    }
}

export_plugin!(Typical);
