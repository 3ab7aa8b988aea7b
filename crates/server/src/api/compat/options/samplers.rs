//! The samplers' numbers, and the stages that they stand for.

use logitbox_engine::{Argument, Sampling};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Conventions, Implied};
use crate::api::compat::fields::{Fields, Texts};
use crate::error::{ApiError, usual_field};

pub(super) const REPEAT_PENALTY: &[&str] = &["repeat_penalty", "repetition_penalty", "rep_pen"];
pub(super) const REPEAT_LAST_N: &[&str] =
    &["repeat_last_n", "rep_pen_range", "repetition_penalty_range"];
const TYPICAL_P: &[&str] = &["typical_p", "typical"];
const TOP_N_SIGMA: &[&str] = &["top_n_sigma", "nsigma"];
const MIROSTAT: &[&str] = &["mirostat", "mirostat_mode"];
const TAIL_FREE: &[&str] = &["tfs", "tfs_z"];
const FAVOUR_PROMPT: &[&str] = &["encoder_repetition_penalty"];

/// Under llama-server's names, since its replies show them.
#[derive(Clone, Serialize)]
pub struct Samplers {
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
    min_keep: usize,
    #[serde(skip)]
    others: Others,
}

/// Those that llama-server lacks.
#[derive(Clone, Default)]
struct Others {
    tail_free: f64,
    top_a: f64,
    smoothing_factor: f64,
    smoothing_curve: f64,
    epsilon: f64,
    eta: f64,
    favour_prompt: f64,
}

impl Others {
    fn read(fields: &Fields) -> Result<Self, ApiError> {
        // Servers take these in units of 0.0001. No slider goes below 0.01, so less is a plain probability.
        let cutoff = |name| {
            fields.any(&[name], 0.0).map(|cut: f64| if cut < 0.01 { cut } else { cut / 1e4 })
        };
        Ok(Self {
            tail_free: fields.any(TAIL_FREE, 1.0)?,
            top_a: fields.any(&["top_a"], 0.0)?,
            smoothing_factor: fields.any(&["smoothing_factor"], 0.0)?,
            smoothing_curve: fields.any(&["smoothing_curve"], 1.0)?,
            epsilon: cutoff("epsilon_cutoff")?,
            eta: cutoff("eta_cutoff")?,
            favour_prompt: fields.any(FAVOUR_PROMPT, 1.0)?,
        })
    }
}

impl Samplers {
    pub fn defaults(conventions: &Conventions) -> Self {
        let Conventions { cuts, penalty_window: window, xtc_threshold, dry_breakers, .. } =
            *conventions;
        let (temperature, top_k, top_p, min_p) = cuts;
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
            dry_sequence_breakers: dry_breakers.iter().map(|&text| text.into()).collect(),
            mirostat: 0,
            mirostat_tau: 5.0,
            mirostat_eta: 0.1,
            adaptive_target: -1.0,
            adaptive_decay: 0.9,
            min_keep: 0,
            others: Others::default(),
        }
    }

    pub(super) fn read(conventions: &Conventions, fields: &Fields) -> Result<Self, ApiError> {
        let mut samplers = Self::defaults(conventions);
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
            mirostat_tau, mirostat_eta, adaptive_target, adaptive_decay, min_keep
        );
        samplers.others = Others::read(fields)?;
        // Only text-generation-webui's clients send this list, and there a range of 0 is no limit.
        if samplers.repeat_last_n == 0 && fields.raw("sampler_priority").is_some() {
            samplers.repeat_last_n = -1;
        }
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
        if samplers.mirostat > 2 {
            return Err(ApiError::invalid(&fields.path_of(MIROSTAT), "it is not 0, 1 or 2"));
        }
        if conventions.negative_temperature_is_greedy {
            samplers.temperature = samplers.temperature.max(0.0);
        }
        if is_greedy(fields)? {
            (samplers.temperature, samplers.dynatemp_range) = (0.0, 0.0);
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

    pub(super) fn native(&self, conventions: &Conventions, window: usize) -> Sampling {
        let mut sampling = Sampling::default();
        sampling.temperature =
            if self.dynatemp_range > 0.0 { 1.0 } else { self.temperature as f32 };
        sampling.top_k = self.top_k.try_into().unwrap_or(0);
        (sampling.top_p, sampling.min_p) = (self.top_p as f32, self.min_p as f32);
        sampling.min_keep = self.min_keep;
        sampling.repeat_penalty = self.repeat_penalty as f32;
        sampling.repeat_last_n = self.repeat_last_n.try_into().unwrap_or(window);
        // KoboldCpp reads any other slope as none, and SillyTavern sends 0 for that.
        if self.repeat_slope > 0.0 && self.repeat_slope < 1.0 {
            sampling.repeat_slope = self.repeat_slope as f32;
        }
        sampling.presence_penalty = self.presence_penalty as f32;
        sampling.frequency_penalty = self.frequency_penalty as f32;
        sampling.counts_output = conventions.counts_output;
        sampling
    }

    /// The plugin at this place in the chain, if one is in use.
    pub(super) fn plugin(
        &self,
        stage: &'static str,
        conventions: &Conventions,
        fields: &Fields,
        window: usize,
    ) -> Option<Implied> {
        let implied =
            |plugin, names, params| Some(Implied { plugin, params, field: fields.path_of(names) });
        let cut = |names, mut params: Value| {
            if self.min_keep > 1 {
                params["min_keep"] = self.min_keep.min(u32::MAX as usize).into();
            }
            implied(stage, names, params)
        };
        let Others { tail_free, top_a, epsilon, eta, favour_prompt, .. } = self.others;
        let Others { smoothing_factor, smoothing_curve, .. } = self.others;
        match stage {
            // Clients also turn these two off with a 0.
            "tail-free" if tail_free < 1.0 && tail_free != 0.0 => {
                cut(TAIL_FREE, json!({"z": tail_free}))
            }
            "favour-prompt" if favour_prompt != 1.0 && favour_prompt != 0.0 => {
                implied(stage, FAVOUR_PROMPT, json!({"factor": favour_prompt}))
            }
            "top-a" if top_a != 0.0 => cut(&["top_a"], json!({"a": top_a})),
            "epsilon-cutoff" if epsilon != 0.0 => {
                cut(&["epsilon_cutoff"], json!({"epsilon": epsilon}))
            }
            "eta-cutoff" if eta != 0.0 => cut(&["eta_cutoff"], json!({"eta": eta})),
            "smoothing" if smoothing_factor != 0.0 => {
                let params = json!({"factor": smoothing_factor, "curve": smoothing_curve});
                let is_curve_wrong = !(1.0..=10.0).contains(&smoothing_curve);
                implied(
                    stage,
                    if is_curve_wrong { &["smoothing_curve"] } else { &["smoothing_factor"] },
                    params,
                )
            }
            "dry" if self.dry_multiplier != 0.0 => {
                let last_n = match self.dry_penalty_last_n {
                    0 if conventions.zero_dry_window_is_off => return None,
                    ..=0 => window as i64,
                    count => count,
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
            "typical" if self.typical_p < 1.0 => cut(TYPICAL_P, json!({"p": self.typical_p})),
            "xtc" if self.xtc_probability > 0.0 => {
                let (probability, threshold) = (self.xtc_probability, self.xtc_threshold);
                let params = json!({"probability": probability, "threshold": threshold});
                cut(&["xtc_probability"], params)
            }
            "adaptive-p" if self.adaptive_target > 0.0 => {
                let params = json!({"target": self.adaptive_target, "decay": self.adaptive_decay});
                implied(stage, &["adaptive_target"], params)
            }
            "mirostat" if self.mirostat != 0 => {
                let mut params = json!({"tau": self.mirostat_tau, "eta": self.mirostat_eta});
                if self.mirostat == 1 {
                    params["version"] = 1.into();
                }
                implied(stage, MIROSTAT, params)
            }
            _ => None,
        }
    }
}

/// Transformers' way to say it.
pub(super) fn is_greedy(fields: &Fields) -> Result<bool, ApiError> {
    Ok(!fields.any(&["do_sample"], true)?)
}

/// The engine's settings that it checks, each with the client's name for it.
pub(super) fn native_fields(fields: &Fields) -> impl Iterator<Item = (Argument, String)> {
    use Argument::{FrequencyPenalty, MinP, PresencePenalty, RepeatPenalty, Temperature, TopP};
    let usual = [Temperature, TopP, MinP, PresencePenalty, FrequencyPenalty];
    let usual = usual.map(|argument| (argument, fields.path_of(&[usual_field(argument)])));
    usual.into_iter().chain([(RepeatPenalty, fields.path_of(REPEAT_PENALTY))])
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
