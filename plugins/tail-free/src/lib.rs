use logitbox_sdk::prelude::*;

/// Tail-free sampling: cuts where the curve of the sorted probabilities has flattened out.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct TailFree {
    /// The share of the curve's bending to keep. 1 keeps all.
    #[schemars(range(min = 0, max = 1))]
    z: f64,
    /// The fewest tokens to keep.
    min_keep: usize,
}

impl Default for TailFree {
    fn default() -> Self {
        Self { z: 0.95, min_keep: 1 }
    }
}

impl Plugin for TailFree {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let count = logits.count();
        if self.z >= 1.0 || count <= 2 {
            return Ok(());
        }
        // Below this the curve bends too little to move the cut, so the long tail isn't sorted.
        let highest = logits.highest();
        let head =
            logits.tokens_where(|logit| logit >= highest + (1e-4 * (1.0 - self.z)).ln() as f32);
        let ranked = logits.top(head.len() + 2);
        let weights = Vec::from_iter(
            ranked.iter().map(|&token| f64::from(logits.get(token) - highest).exp()),
        );
        let mut bends =
            Vec::from_iter(weights.windows(3).map(|w| (w[0] - 2.0 * w[1] + w[2]).abs()));
        if bends.iter().sum::<f64>() <= 1e-6 * weights.iter().sum::<f64>() {
            // A straight line has no knee, and llama.cpp then weighs all tokens alike.
            bends.fill(1.0);
        }
        let mut left = self.z * bends.iter().sum::<f64>();
        let knee = bends.iter().position(|bend| {
            left -= bend;
            left < 0.0
        });
        match knee.unwrap_or(count).max(self.min_keep).max(1) {
            kept if kept <= ranked.len() => logits.keep_only(&ranked[..kept]),
            kept => logits.keep_only(logits.top(kept)),
        }
        Ok(())
    }
}

export_plugin!(TailFree);
