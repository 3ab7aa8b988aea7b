//! config.json: the model's shape.

use std::f64::consts::TAU;
use std::num::NonZeroU32;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value as Json;

use super::{Metadata, read_json};
use crate::Error;
use crate::gguf::Value;

/// llama.cpp aborts on a model with more.
const MAX_LAYERS: u32 = 512;

#[derive(Deserialize)]
pub(super) struct Config {
    pub vocab_size: NonZeroU32,
    pub hidden_size: NonZeroU32,
    pub intermediate_size: NonZeroU32,
    pub num_hidden_layers: NonZeroU32,
    pub num_attention_heads: NonZeroU32,
    num_key_value_heads: Option<NonZeroU32>,
    head_dim: Option<NonZeroU32>,
    max_position_embeddings: NonZeroU32,
    rms_norm_eps: f32,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// Where newer versions of Transformers keep the two above.
    rope_parameters: Option<Rope>,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    #[serde(default)]
    pub bos_token_id: Json,
    #[serde(default)]
    pub eos_token_id: Json,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    older_type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Rope {
    fn kind(&self) -> &str {
        let kind = self.rope_type.as_deref().or(self.older_type.as_deref());
        kind.unwrap_or("default")
    }
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("config.json");
        let json: Json = read_json(&path)?;
        let unsupported = |reason: String| Err(Error::Unsupported(reason));
        if json["model_type"] != "llama" {
            let found = &json["model_type"];
            return unsupported(format!("its architecture is {found}, not \"llama\""));
        }
        if !json["quantization_config"].is_null() {
            return unsupported("its weights are already quantised".into());
        }
        if let Some(activation) = json["hidden_act"].as_str().filter(|&name| name != "silu") {
            return unsupported(format!("its activation is {activation:?}, not \"silu\""));
        }
        if json["rope_interleaved"] == true {
            return unsupported("its rotary embedding is interleaved".into());
        }
        let config = Self::deserialize(json).map_err(|error| Error::malformed(&path, error))?;
        let kind = config.rope().map_or("default", Rope::kind);
        if !["default", "linear", "llama3"].contains(&kind) {
            return unsupported(format!("its rotary embedding is scaled by {kind:?}"));
        }
        let (heads, head_size) = (config.num_attention_heads.get(), config.head_size());
        if head_size == 0 || head_size % 2 == 1 || !heads.is_multiple_of(config.key_value_heads()) {
            return Err(Error::malformed(&path, "the attention heads don't divide"));
        }
        if config.num_hidden_layers.get() > MAX_LAYERS || config.vocab_size.get() > 1 << 22 {
            return Err(Error::malformed(&path, "too many layers or tokens"));
        }
        let factor = config.rope().and_then(|rope| rope.factor).unwrap_or(1.0);
        let reals = [
            ("rms_norm_eps", config.rms_norm_eps),
            ("rope_theta", config.rope_base() as f32),
            ("factor", factor as f32),
        ];
        if let Some((name, _)) =
            reals.iter().find(|(_, value)| !(value.is_finite() && *value > 0.0))
        {
            return Err(Error::malformed(&path, format!("{name} is not a finite number above 0")));
        }
        Ok(config)
    }

    pub fn key_value_heads(&self) -> u32 {
        let heads = self.num_key_value_heads;
        heads.unwrap_or(self.num_attention_heads).get()
    }

    pub fn head_size(&self) -> u32 {
        let share = self.hidden_size.get() / self.num_attention_heads;
        self.head_dim.map_or(share, NonZeroU32::get)
    }

    pub fn metadata(&self) -> Metadata {
        let counts = [
            ("vocab_size", self.vocab_size.get()),
            ("context_length", self.max_position_embeddings.get()),
            ("embedding_length", self.hidden_size.get()),
            ("feed_forward_length", self.intermediate_size.get()),
            ("block_count", self.num_hidden_layers.get()),
            ("attention.head_count", self.num_attention_heads.get()),
            ("attention.head_count_kv", self.key_value_heads()),
            ("attention.key_length", self.head_size()),
            ("attention.value_length", self.head_size()),
            ("rope.dimension_count", self.head_size()),
        ];
        let mut values = Vec::from(counts.map(|(key, count)| (key, Value::U32(count))));
        values.push(("attention.layer_norm_rms_epsilon", Value::F32(self.rms_norm_eps)));
        values.push(("rope.freq_base", Value::F32(self.rope_base() as f32)));
        if let Some(rope) = self.rope().filter(|rope| rope.kind() == "linear") {
            let factor = rope.factor.unwrap_or(1.0) as f32;
            values.push(("rope.scaling.type", "linear".into()));
            values.push(("rope.scaling.factor", Value::F32(factor)));
        }
        let general = [
            ("general.architecture".into(), "llama".into()),
            ("general.quantization_version".into(), Value::U32(2)),
        ];
        let values = values.into_iter();
        let values = values.map(|(key, value)| (format!("llama.{key}"), value));
        general.into_iter().chain(values).collect()
    }

    /// Llama 3 slows long wavelengths by `factor`, keeps short ones, and blends those between.
    /// llama.cpp takes that as one divisor per frequency.
    pub fn frequency_divisors(&self) -> Option<Vec<f32>> {
        let rope = self.rope().filter(|rope| rope.kind() == "llama3")?;
        let factor = rope.factor.unwrap_or(8.0);
        let low = rope.low_freq_factor.unwrap_or(1.0);
        let high = rope.high_freq_factor.unwrap_or(4.0);
        let trained = rope.original_max_position_embeddings.unwrap_or(8192.0);
        let pairs = self.head_size() / 2;
        let divisor = |pair: u32| {
            let wavelength = TAU * self.rope_base().powf(f64::from(pair) / f64::from(pairs));
            let kept = ((trained / wavelength - low) / (high - low)).clamp(0.0, 1.0);
            (1.0 / ((1.0 - kept) / factor + kept)) as f32
        };
        Some((0..pairs).map(divisor).collect())
    }

    fn rope(&self) -> Option<&Rope> {
        self.rope_parameters.as_ref().or(self.rope_scaling.as_ref())
    }

    fn rope_base(&self) -> f64 {
        let nested = self.rope().and_then(|rope| rope.rope_theta);
        nested.or(self.rope_theta).unwrap_or(10_000.0)
    }
}
