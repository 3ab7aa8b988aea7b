use logitbox_sdk::prelude::*;

/// Rewrites every logit, so that the benchmark can time the dearest kind of edit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rescale {
    /// Use the kit's `map`, and not a plain loop.
    #[serde(default)]
    map: bool,
}

impl Plugin for Rescale {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        match self.map {
            true => logits.map(|_, logit| logit * 1.01),
            false => logits.as_mut_slice().iter_mut().for_each(|logit| *logit *= 1.01),
        }
        Ok(())
    }
}

export_plugin!(Rescale);
