//! How one server's options differ from another's, beside their names.

use crate::limits::MAX_SAMPLES;
use crate::service::UNLIMITED;

#[derive(Clone, Copy)]
pub struct Conventions {
    /// The defaults of `temperature`, `top_k`, `top_p` and `min_p`.
    pub cuts: (f64, i64, f64, f64),
    pub order: DefaultOrder,
    /// The default of the penalties and of DRY.
    pub penalty_window: i64,
    pub xtc_threshold: f64,
    pub dry_breakers: &'static [&'static str],
    pub max_tokens: usize,
    pub most_samples: usize,
    /// Whether the presence and frequency penalties count the output in place of that window.
    pub counts_output: bool,
    pub negative_temperature_is_greedy: bool,
    /// Otherwise it is no limit.
    pub zero_dry_window_is_off: bool,
    pub zero_tokens_is_unlimited: bool,
    /// More fields that hold what `response_format` does.
    pub answer_formats: &'static [&'static str],
}

/// The order of samplers where a client gives none.
#[derive(Clone, Copy)]
pub enum DefaultOrder {
    TemperatureFirst,
    TemperatureLast,
    Numbered,
}

impl Conventions {
    /// llama.cpp's, from which the other servers depart.
    pub const LLAMA_CPP: Self = Self {
        cuts: (0.8, 40, 0.95, 0.05),
        order: DefaultOrder::TemperatureLast,
        penalty_window: 64,
        xtc_threshold: 0.1,
        dry_breakers: &["\n", ":", "\"", "*"],
        max_tokens: UNLIMITED,
        most_samples: MAX_SAMPLES,
        counts_output: false,
        negative_temperature_is_greedy: true,
        zero_dry_window_is_off: true,
        zero_tokens_is_unlimited: false,
        answer_formats: &[],
    };

    pub const OPENAI: Self = Self {
        cuts: (1.0, 0, 1.0, 0.0),
        order: DefaultOrder::TemperatureFirst,
        counts_output: true,
        negative_temperature_is_greedy: false,
        zero_dry_window_is_off: false,
        ..Self::LLAMA_CPP
    };
}
