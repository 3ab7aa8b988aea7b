//! The rotary embedding, and the ways in which it is stretched for longer texts.

use std::f64::consts::TAU;

use serde::Deserialize;

use super::{ConfigFile, Settings};
use crate::Error;
use crate::gguf::Value;

#[derive(Default, Deserialize)]
pub(super) struct Rope {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    older_type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

#[derive(Deserialize)]
struct Keys {
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// Where newer versions of Transformers keep the two above.
    rope_parameters: Option<Rope>,
}

impl Rope {
    /// `usual_base` holds where the config names none.
    pub fn read(config: &ConfigFile, kinds: &[&str], usual_base: f64) -> Result<Self, Error> {
        let keys: Keys = config.parse()?;
        let mut rope = keys.rope_parameters.or(keys.rope_scaling).unwrap_or_default();
        rope.rope_theta.get_or_insert(keys.rope_theta.unwrap_or(usual_base));
        if !kinds.contains(&rope.kind()) {
            let reason = format!("its rotary embedding is scaled by {:?}", rope.kind());
            return Err(Error::Unsupported(reason));
        }
        config.expect("rope_interleaved", &[false])?;
        config.check_positive("rope_theta", rope.base() as f32)?;
        config.check_positive("factor", rope.factor.unwrap_or(1.0) as f32)?;
        Ok(rope)
    }

    pub fn settings(&self) -> Settings {
        let mut settings = vec![("rope.freq_base", Value::F32(self.base() as f32))];
        if self.kind() == "linear" {
            settings.push(("rope.scaling.type", "linear".into()));
            settings.push(("rope.scaling.factor", Value::F32(self.factor.unwrap_or(1.0) as f32)));
        }
        settings
    }

    /// Llama 3 slows long wavelengths by `factor`, keeps short ones, and blends those between.
    /// llama.cpp takes that as one divisor per frequency.
    pub fn frequency_divisors(&self, head_size: u32) -> Option<Vec<f32>> {
        let factor = self.factor.unwrap_or(8.0);
        let low = self.low_freq_factor.unwrap_or(1.0);
        let high = self.high_freq_factor.unwrap_or(4.0);
        let trained = self.original_max_position_embeddings.unwrap_or(8192.0);
        let pairs = head_size / 2;
        let divisor = |pair: u32| {
            let wavelength = TAU * self.base().powf(f64::from(pair) / f64::from(pairs));
            let kept = ((trained / wavelength - low) / (high - low)).clamp(0.0, 1.0);
            (1.0 / ((1.0 - kept) / factor + kept)) as f32
        };
        (self.kind() == "llama3").then(|| (0..pairs).map(divisor).collect())
    }

    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.older_type.as_deref()).unwrap_or("default")
    }

    fn base(&self) -> f64 {
        self.rope_theta.unwrap_or_default()
    }
}
