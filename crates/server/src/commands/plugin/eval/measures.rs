//! What is measured of one output, and of many pairs.

use std::collections::HashSet;
use std::time::Duration;

use logitbox_engine::Token;
use serde::Serialize;

use crate::service::Update;

/// Tokens in the runs whose repeats are counted.
const RUN: usize = 4;

#[derive(Serialize)]
pub struct Output {
    pub text: String,
    pub tokens: Vec<Token>,
    /// By the model's raw distribution. An output without tokens has none.
    pub mean_logprob: Option<f64>,
    /// The share of its runs of tokens that had come before in it.
    pub repetition: f64,
    pub passes: usize,
    pub rewound_tokens: usize,
    /// Evaluated for a search's branches and for companions, which share the passes.
    pub side_tokens: usize,
    pub ms: f64,
}

impl Output {
    pub fn new(Update { piece, summary, .. }: Update, time: Duration) -> Self {
        let usage = summary.map(|summary| summary.usage).unwrap_or_default();
        let runs = piece.tokens.windows(RUN);
        let repeats = runs.len() - HashSet::<&[Token]>::from_iter(runs.clone()).len();
        Self {
            mean_logprob: mean(&Vec::from_iter(
                piece.logprobs.iter().map(|own| own.logprob.into()),
            )),
            repetition: repeats as f64 / runs.len().max(1) as f64,
            passes: usage.forward_passes,
            rewound_tokens: usage.rewound_tokens,
            side_tokens: usage.branch_tokens + usage.companion_tokens,
            ms: time.as_secs_f64() * 1000.0,
            text: piece.text,
            tokens: piece.tokens,
        }
    }
}

#[derive(Serialize)]
pub struct Pair {
    pub line: usize,
    prompt: String,
    pub seed: u64,
    /// Where the texts differ, the first token that does, from 1.
    pub first_change: Option<usize>,
    without: Option<Output>,
    with: Option<Output>,
    /// Why one of those is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Pair {
    pub fn new(
        line: usize,
        prompt: &str,
        seed: u64,
        without: Result<Output, String>,
        with: Result<Output, String>,
    ) -> Self {
        let first_change = match (&without, &with) {
            (Ok(one), Ok(other)) if one.text != other.text => {
                Some(1 + one.tokens.iter().zip(&other.tokens).take_while(|(a, b)| a == b).count())
            }
            _ => None,
        };
        let error = without.as_ref().err().or(with.as_ref().err()).cloned();
        let (prompt, without, with) = (prompt.into(), without.ok(), with.ok());
        Self { line, prompt, seed, first_change, without, with, error }
    }

    /// Without the plugins, and with them.
    pub fn outputs(&self) -> Option<[&Output; 2]> {
        Some([self.without.as_ref()?, self.with.as_ref()?])
    }
}

/// One measure's means over the pairs that have it.
#[derive(Serialize)]
pub struct Comparison {
    pub without: f64,
    pub with: f64,
    pub difference: f64,
    /// Of that difference. One pair has none.
    pub standard_error: Option<f64>,
}

impl Comparison {
    pub fn new(pairs: &[Pair], measure: fn(&Output) -> Option<f64>) -> Option<Self> {
        let both = |[without, with]: [&Output; 2]| Some((measure(without)?, measure(with)?));
        let (without, with): (Vec<_>, Vec<_>) =
            pairs.iter().filter_map(Pair::outputs).filter_map(both).unzip();
        let differences = Vec::from_iter(with.iter().zip(&without).map(|(a, b)| a - b));
        let (difference, count) = (mean(&differences)?, differences.len() as f64);
        let squares: f64 = differences.iter().map(|own| (own - difference).powi(2)).sum();
        let standard_error = (count > 1.0).then(|| (squares / (count - 1.0) / count).sqrt());
        Some(Self { without: mean(&without)?, with: mean(&with)?, difference, standard_error })
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
