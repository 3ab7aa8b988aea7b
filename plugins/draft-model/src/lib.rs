use logitbox_sdk::prelude::*;

/// Speculative decoding: a small model guesses the next tokens, and the request's own checks several
/// in one pass. The output is unchanged.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DraftModel {
    /// A much smaller model with the same vocabulary.
    model: String,
    /// The most tokens to guess at once.
    #[serde(default = "usual_length")]
    #[schemars(range(min = 1, max = 16))]
    length: usize,
    /// A guess ends with the first token that the small model gives less than this.
    #[serde(default = "usual_probability")]
    #[schemars(range(min = 0, max = 1))]
    min_probability: f32,
}

fn usual_length() -> usize {
    16
}

fn usual_probability() -> f32 {
    0.75
}

impl Plugin for DraftModel {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        model::draft_with(&self.model, self.length, self.min_probability);
        Ok(())
    }
}

export_plugin!(DraftModel);
