use logitbox_sdk::prelude::*;

/// Favours the tokens of the prompt, as Transformers' `encoder_repetition_penalty` does.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct FavourPrompt {
    /// Such a token's logit is multiplied by this if it is positive, and divided otherwise.
    #[schemars(range(min = 0.01, max = 100))]
    factor: f64,
    #[serde(skip)]
    tokens: Vec<Token>,
}

impl Default for FavourPrompt {
    fn default() -> Self {
        Self { factor: 1.1, tokens: Vec::new() }
    }
}

impl Plugin for FavourPrompt {
    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        self.tokens = sequence.prompt().to_vec();
        self.tokens.sort_unstable();
        self.tokens.dedup();
        Ok(())
    }

    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let factor = self.factor as f32;
        for &token in &self.tokens {
            let logit = logits.get(token);
            let changed = if logit > 0.0 { logit * factor } else { logit / factor };
            logits.set(token, changed.clamp(f32::MIN, f32::MAX));
        }
        Ok(())
    }
}

export_plugin!(FavourPrompt);
