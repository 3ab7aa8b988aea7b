use logitbox_sdk::prelude::*;

/// Keeps the tokens whose logit is within `n` standard deviations of the best.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct TopNSigma {
    /// How many standard deviations of the logits that aren't banned.
    #[schemars(extend("exclusiveMinimum" = 0), range(max = 100))]
    n: f32,
}

impl Default for TopNSigma {
    fn default() -> Self {
        Self { n: 1.0 }
    }
}

impl Plugin for TopNSigma {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let lowest = logits.highest() - self.n * logits.deviation();
        logits.retain(|logit| logit >= lowest);
        Ok(())
    }
}

export_plugin!(TopNSigma);
