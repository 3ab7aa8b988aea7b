use logitbox_sdk::prelude::*;

/// Quadratic sampling: draws the best tokens closer together, and pushes the tail further down.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Smoothing {
    /// A logit that is `x` below the best becomes `factor * x²` below it. 0 changes nothing.
    #[schemars(range(min = 0, max = 1000))]
    factor: f64,
    /// Above 1 it mixes in `x³`, which at 3 takes the place of `x²`.
    #[schemars(range(min = 1, max = 10))]
    curve: f64,
}

impl Default for Smoothing {
    fn default() -> Self {
        Self { factor: 0.3, curve: 1.0 }
    }
}

impl Plugin for Smoothing {
    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        if self.factor > 0.0 {
            let highest = logits.highest();
            let square = (self.factor * (3.0 - self.curve) / 2.0) as f32;
            let cube = (self.factor * (self.curve - 1.0) / 2.0) as f32;
            logits.map(|_, logit| {
                // A bias can put a token so far down that its cube would be infinite.
                let gap = if highest - logit < 1e10 { highest - logit } else { 1e10 };
                highest - gap * gap * (square + cube * gap)
            });
        }
        Ok(())
    }
}

export_plugin!(Smoothing);
