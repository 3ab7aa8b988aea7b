use logitbox_sdk::prelude::*;

/// Makes the model less likely to draw the same token twice in a row.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Sampler {
    /// What the last token loses from its logit.
    #[schemars(range(min = 0))]
    penalty: f32,
}

impl Default for Sampler {
    fn default() -> Self {
        Self { penalty: 5.0 }
    }
}

impl Plugin for Sampler {
    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        if let Some(&last) = sequence.generated().last() {
            logits.add(last, -self.penalty);
        }
        Ok(())
    }
}

export_plugin!(Sampler);

#[test]
fn the_last_token_loses_the_penalty() -> Result<()> {
    use logitbox_sdk::testing::Harness;

    let mut plugin = Harness::<Sampler>::start(&json!({"penalty": 2}), &[1])?;
    plugin.accept(7)?;
    assert_eq!(plugin.step()?[6..9], [0.0, -2.0, 0.0]);
    Ok(())
}
