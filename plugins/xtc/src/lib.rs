use logitbox_sdk::prelude::*;

/// Exclude top choices: now and then, bans all the probable tokens but the least probable of them.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Xtc {
    /// The chance of doing so at a step.
    #[schemars(range(min = 0, max = 1))]
    probability: f64,
    /// The probability from which a token counts as probable. Above 0.5, no two can be.
    #[schemars(range(min = 0, max = 1))]
    threshold: f64,
    /// It bans nothing if fewer tokens than this would be left.
    min_keep: usize,
}

impl Default for Xtc {
    fn default() -> Self {
        Self { probability: 0.5, threshold: 0.1, min_keep: 1 }
    }
}

impl Plugin for Xtc {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        if logits.candidates().nth(1).is_none() || host::random() >= self.probability {
            return Ok(());
        }
        let lowest = logits.softmax().logit_of(self.threshold);
        let probable = logits.tokens_where(|logit| logit >= lowest);
        let least = probable.iter().min_by(|&&a, &&b| logits.get(a).total_cmp(&logits.get(b)));
        if self.min_keep <= 1 || logits.count() - probable.len().saturating_sub(1) >= self.min_keep
        {
            logits.ban(probable.iter().filter(|&token| Some(token) != least));
        }
        Ok(())
    }
}

export_plugin!(Xtc);
