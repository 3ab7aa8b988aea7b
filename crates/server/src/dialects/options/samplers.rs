//! The samplers' numbers, and the stages that they stand for.

use logitbox_engine::Sampling;
use serde::Serialize;
use serde_json::{Value, json};

use super::Implied;
use crate::dialects::Dialect;
use crate::dialects::fields::{Fields, Texts};
use crate::error::ApiError;

const REPEAT_PENALTY: &[&str] = &["repeat_penalty", "repetition_penalty", "rep_pen"];
const REPEAT_LAST_N: &[&str] = &["repeat_last_n", "rep_pen_range", "repetition_penalty_range"];
const TYPICAL_P: &[&str] = &["typical_p", "typical"];
const TOP_N_SIGMA: &[&str] = &["top_n_sigma", "nsigma"];
const MIROSTAT: &[&str] = &["mirostat", "mirostat_mode"];

/// Under llama-server's names, since its replies show them.
#[derive(Clone, Serialize)]
pub(in crate::dialects) struct Samplers {
    temperature: f64,
    dynatemp_range: f64,
    dynatemp_exponent: f64,
    top_k: i64,
    top_p: f64,
    min_p: f64,
    top_n_sigma: f64,
    xtc_probability: f64,
    xtc_threshold: f64,
    typical_p: f64,
    repeat_last_n: i64,
    repeat_penalty: f64,
    #[serde(skip)]
    repeat_slope: f64,
    presence_penalty: f64,
    frequency_penalty: f64,
    dry_multiplier: f64,
    dry_base: f64,
    dry_allowed_length: i64,
    dry_penalty_last_n: i64,
    dry_sequence_breakers: Vec<String>,
    pub(super) mirostat: u8,
    mirostat_tau: f64,
    mirostat_eta: f64,
    adaptive_target: f64,
    adaptive_decay: f64,
}

impl Samplers {
    pub fn defaults(dialect: Dialect) -> Self {
        let (temperature, top_k, top_p, min_p) = match dialect {
            Dialect::OpenAi => (1.0, 0, 1.0, 0.0),
            Dialect::Ollama => (0.8, 40, 0.9, 0.0),
            Dialect::Llama => (0.8, 40, 0.95, 0.05),
            Dialect::Kobold => (0.7, 100, 0.9, 0.0),
        };
        let (window, xtc_threshold, breakers): (_, _, &[&str]) = match dialect {
            Dialect::Kobold => (320, 0.2, &[]),
            _ => (64, 0.1, &["\n", ":", "\"", "*"]),
        };
        Self {
            temperature,
            dynatemp_range: 0.0,
            dynatemp_exponent: 1.0,
            top_k,
            top_p,
            min_p,
            top_n_sigma: -1.0,
            xtc_probability: 0.0,
            xtc_threshold,
            typical_p: 1.0,
            repeat_last_n: window,
            repeat_penalty: 1.0,
            repeat_slope: 1.0,
            presence_penalty: 0.0,
            frequency_penalty: 0.0,
            dry_multiplier: 0.0,
            dry_base: 1.75,
            dry_allowed_length: 2,
            dry_penalty_last_n: window,
            dry_sequence_breakers: breakers.iter().map(|&text| text.into()).collect(),
            mirostat: 0,
            mirostat_tau: 5.0,
            mirostat_eta: 0.1,
            adaptive_target: -1.0,
            adaptive_decay: 0.9,
        }
    }

    pub(super) fn read(dialect: Dialect, fields: &Fields) -> Result<Self, ApiError> {
        let mut samplers = Self::defaults(dialect);
        macro_rules! read {
            ($($name:ident $(as $names:expr)?),*) => {$(
                let names: &[&str] = [$($names,)? &[stringify!($name)][..]][0];
                samplers.$name = fields.any(names, samplers.$name)?;
            )*};
        }
        read!(
            temperature, dynatemp_range, dynatemp_exponent, top_k, top_p, min_p,
            top_n_sigma as TOP_N_SIGMA, xtc_probability, xtc_threshold, typical_p as TYPICAL_P,
            repeat_last_n as REPEAT_LAST_N, repeat_penalty as REPEAT_PENALTY,
            repeat_slope as &["rep_pen_slope"][..], presence_penalty, frequency_penalty,
            dry_multiplier, dry_base, dry_allowed_length, dry_penalty_last_n, mirostat as MIROSTAT,
            mirostat_tau, mirostat_eta, adaptive_target, adaptive_decay
        );
        let low = fields.any(&["dynatemp_low", "dynatemp_min"], 0.0)?;
        let high: f64 = fields.any(&["dynatemp_high", "dynatemp_max"], 0.0)?;
        // Equal ends are also how clients turn it off.
        if high.max(low) > 0.0 && fields.get("dynamic_temperature")?.unwrap_or(high != low) {
            if high < low {
                let field = fields.path_of(&["dynatemp_low", "dynatemp_min"]);
                return Err(ApiError::invalid(
                    &field,
                    format!("{low} is above the high end, {high}"),
                ));
            }
            (samplers.temperature, samplers.dynatemp_range) =
                ((high + low) / 2.0, (high - low) / 2.0);
        }
        if let Some(breakers) = breakers(fields)? {
            samplers.dry_sequence_breakers = breakers;
        }
        if ![0, 2].contains(&samplers.mirostat) {
            return Err(ApiError::invalid(
                &fields.path_of(MIROSTAT),
                "only version 2 is supported",
            ));
        }
        if dialect != Dialect::OpenAi {
            // There, a negative temperature is greedy.
            samplers.temperature = samplers.temperature.max(0.0);
        }
        Ok(samplers)
    }

    /// Turns off each native stage that the chain leaves out.
    pub(super) fn keep_only(&mut self, chain: &[&str]) {
        let lacks = |stage| !chain.contains(&stage);
        if lacks("penalties") {
            (self.repeat_penalty, self.presence_penalty, self.frequency_penalty) = (1.0, 0.0, 0.0);
        }
        if lacks("temperature") {
            (self.temperature, self.dynatemp_range) = (1.0, 0.0);
        }
        self.top_k = if lacks("top_k") { 0 } else { self.top_k };
        self.top_p = if lacks("top_p") { 1.0 } else { self.top_p };
        self.min_p = if lacks("min_p") { 0.0 } else { self.min_p };
    }

    pub(super) fn native(&self, dialect: Dialect, window: usize) -> Sampling {
        let mut sampling = Sampling::default();
        sampling.temperature =
            if self.dynatemp_range > 0.0 { 1.0 } else { self.temperature as f32 };
        sampling.top_k = self.top_k.try_into().unwrap_or(0);
        (sampling.top_p, sampling.min_p) = (self.top_p as f32, self.min_p as f32);
        sampling.repeat_penalty = self.repeat_penalty as f32;
        sampling.repeat_last_n = self.repeat_last_n.try_into().unwrap_or(window);
        // KoboldCpp reads any other slope as none, and SillyTavern sends 0 for that.
        if self.repeat_slope > 0.0 && self.repeat_slope < 1.0 {
            sampling.repeat_slope = self.repeat_slope as f32;
        }
        sampling.presence_penalty = self.presence_penalty as f32;
        sampling.frequency_penalty = self.frequency_penalty as f32;
        sampling.counts_output = dialect == Dialect::OpenAi;
        sampling
    }

    /// The plugin at this place in the chain, if one is in use.
    pub(super) fn plugin(
        &self,
        stage: &'static str,
        dialect: Dialect,
        fields: &Fields,
        window: usize,
    ) -> Option<Implied> {
        let implied =
            |plugin, names, params| Some(Implied { plugin, params, field: fields.path_of(names) });
        match stage {
            "dry" if self.dry_multiplier != 0.0 => {
                let last_n = match (self.dry_penalty_last_n, dialect) {
                    (0, Dialect::Llama | Dialect::Ollama) => return None,
                    (..=0, _) => window as i64,
                    (count, _) => count,
                };
                let params = json!({
                    "multiplier": self.dry_multiplier,
                    "base": self.dry_base,
                    "allowed_length": self.dry_allowed_length,
                    "last_n": last_n,
                    "breakers": self.dry_sequence_breakers,
                });
                implied(stage, &["dry_multiplier"], params)
            }
            "temperature" if self.dynatemp_range > 0.0 => {
                let (middle, range) = (self.temperature, self.dynatemp_range);
                let (min, max) = ((middle - range).max(0.0), middle + range);
                let params = json!({"min": min, "max": max, "exponent": self.dynatemp_exponent});
                implied("dynamic-temperature", &["dynatemp_range"], params)
            }
            "top-n-sigma" if self.top_n_sigma > 0.0 => {
                implied(stage, TOP_N_SIGMA, json!({"n": self.top_n_sigma}))
            }
            "typical" if self.typical_p < 1.0 => {
                implied(stage, TYPICAL_P, json!({"p": self.typical_p}))
            }
            "xtc" if self.xtc_probability > 0.0 => {
                let (probability, threshold) = (self.xtc_probability, self.xtc_threshold);
                let params = json!({"probability": probability, "threshold": threshold});
                implied(stage, &["xtc_probability"], params)
            }
            "adaptive-p" if self.adaptive_target > 0.0 => {
                let params = json!({"target": self.adaptive_target, "decay": self.adaptive_decay});
                implied(stage, &["adaptive_target"], params)
            }
            "mirostat" if self.mirostat != 0 => implied(
                stage,
                MIROSTAT,
                json!({"tau": self.mirostat_tau, "eta": self.mirostat_eta}),
            ),
            _ => None,
        }
    }
}

/// The engine's settings that it checks, each with the client's name for it.
pub(super) fn native_fields(fields: &Fields) -> Vec<(String, String)> {
    let single = ["temperature", "top_p", "min_p", "presence_penalty", "frequency_penalty"];
    let names = single.iter().map(std::slice::from_ref).chain([REPEAT_PENALTY]);
    names.map(|names| (names[0].to_owned(), fields.path_of(names))).collect()
}

fn breakers(fields: &Fields) -> Result<Option<Vec<String>>, ApiError> {
    const NAME: &str = "dry_sequence_breakers";
    let texts: Option<Texts> = match fields.raw(NAME) {
        // SillyTavern sends the list as JSON in a string.
        Some(Value::String(list)) if !list.trim().is_empty() => {
            serde_json::from_str(list).map_err(|why| fields.refuse(NAME, why))?
        }
        _ => fields.get(NAME)?,
    };
    Ok(texts.map(|texts| texts.0))
}
