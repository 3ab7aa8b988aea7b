use logitbox_sdk::prelude::*;

/// Rewrites every logit, so that the benchmark can time the dearest kind of edit.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rescale {}

impl Plugin for Rescale {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        logits.as_mut_slice().iter_mut().for_each(|logit| *logit *= 1.01);
        Ok(())
    }
}

export_plugin!(Rescale);
