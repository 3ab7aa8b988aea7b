use logitbox_sdk::prelude::*;

/// Eta sampling: like `epsilon-cutoff`, with a cut that falls as the entropy rises.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct EtaCutoff {
    /// The cut is the lower of this probability and its square root times `exp(-entropy)`. 0 keeps all.
    #[schemars(range(min = 0, max = 1))]
    eta: f64,
    /// The fewest tokens to keep.
    min_keep: usize,
}

impl Default for EtaCutoff {
    fn default() -> Self {
        Self { eta: 0.0009, min_keep: 1 }
    }
}

impl Plugin for EtaCutoff {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let softmax = logits.softmax();
        let cut = self.eta.min(self.eta.sqrt() * (-softmax.entropy()).exp());
        logits.keep_from(softmax.logit_of(cut), self.min_keep);
        Ok(())
    }
}

export_plugin!(EtaCutoff);
