use logitbox_sdk::prelude::*;

/// Sets the temperature by the entropy: low where the model is sure, high where it isn't.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct DynamicTemperature {
    /// The temperature at an entropy of 0.
    #[schemars(range(min = 0, max = 100))]
    min: f64,
    /// The temperature when all the tokens that aren't banned are equally probable.
    #[schemars(range(min = 0, max = 100))]
    max: f64,
    /// Bends the line between the two. Above 1, it stays near `min` for longer.
    #[schemars(range(min = 0))]
    exponent: f64,
}

impl Default for DynamicTemperature {
    fn default() -> Self {
        Self { min: 0.5, max: 1.5, exponent: 1.0 }
    }
}

impl Plugin for DynamicTemperature {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        match self.min <= self.max {
            true => Ok(()),
            false => Err(format!("`min`, {}, is above `max`, {}", self.min, self.max).into()),
        }
    }

    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let count = logits.count();
        if count > 1 {
            let doubt = (logits.softmax().entropy() / (count as f64).ln()).clamp(0.0, 1.0);
            let temperature = self.min + (self.max - self.min) * doubt.powf(self.exponent);
            logits.apply_temperature(temperature as f32);
        }
        Ok(())
    }
}

export_plugin!(DynamicTemperature);
