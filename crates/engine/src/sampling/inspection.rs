//! What each stage left of the distribution.

use std::borrow::Cow;

use futures_lite::future::block_on;

use super::logits::BANNED;
use super::pipeline::{Opening, Pipeline};
use crate::text::vocabulary::Kind;
use crate::{Argument, Distribution, Error, Sampling, Shape, Token, Vocabulary};

/// What a generation shows of its own working.
#[derive(Debug, Clone, Copy)]
pub struct Inspection {
    /// To show after each stage.
    pub candidates: usize,
    /// Whether each step has those that were taken back before it.
    pub rewinds: bool,
    /// Whether a search's summary has every token that its branches took.
    pub tree: bool,
}

/// How one token came about.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// `raw`, then each stage that ran.
    pub stages: Vec<StageView>,
    /// In [0, 1). It picks a token when the last stage's probabilities lie end to end in id order.
    pub draw: f64,
    pub chosen: Token,
    /// Whether `chosen` was given, and the draw went unused.
    pub forced: bool,
    /// Since the token before this one, oldest first.
    pub taken_back: Vec<Rewind>,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Rewind {
    /// The stage that asked for it.
    pub by: String,
    /// Of the first token that it took back, from 1.
    pub position: usize,
    pub count: usize,
    /// For those tokens, up to the first that a policy hadn't let pass.
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct StageView {
    pub name: String,
    /// Tokens that aren't banned.
    pub kept: usize,
    /// In nats.
    pub entropy: f64,
    /// The most probable of those kept, best first.
    pub candidates: Vec<Candidate>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    pub token: Token,
    pub logit: f32,
    pub logprob: f32,
    pub probability: f64,
}

impl Step {
    pub fn candidate_count(&self) -> usize {
        self.stages.iter().map(|stage| stage.candidates.len()).sum()
    }
}

impl StageView {
    /// `cut` is a forced token that a native stage banned. Only the plugins still see it.
    pub(super) fn new(name: &str, logits: &[f32], cut: Option<Token>, limit: usize) -> Self {
        let mut logits = Cow::from(logits);
        if let Some(token) = cut {
            logits.to_mut()[token as usize] = BANNED;
        }
        let kept = logits.iter().filter(|&&logit| logit != BANNED).count();
        if kept == 0 {
            return Self { name: name.to_owned(), kept, entropy: 0.0, candidates: Vec::new() };
        }
        let distribution = Distribution::new(&logits);
        Self {
            name: name.to_owned(),
            kept,
            entropy: distribution.entropy(),
            candidates: distribution.top(limit),
        }
    }
}

/// One step of the native stages on logits that come from no model.
pub fn inspect_logits(
    logits: &[f32],
    sampling: &Sampling,
    seed: u64,
    limit: usize,
) -> Result<Step, Error> {
    if logits.is_empty() || !logits.iter().all(|logit| logit.is_finite()) {
        return Err(Error::invalid(
            Argument::Logits,
            "give one or more numbers, each within ±3.4e38",
        ));
    }
    let vocabulary = Vocabulary::new(logits.iter().map(|_| (Vec::new(), Kind::Text)), Vec::new());
    let stages = sampling.stages(Vec::new(), None, &vocabulary)?;
    if sampling.penalises() {
        return Err(Error::invalid(
            Argument::Logits,
            "they follow no tokens, so penalties can't apply",
        ));
    }
    let (shape, vocabulary) = (Shape::default(), &vocabulary);
    let opening = Opening { prompt: &[], max_tokens: 1, seed, sample: 0, shape, vocabulary };
    let (mut pipeline, _) = block_on(Pipeline::start(stages, opening, || Ok(())))?;
    let (_, step) = block_on(pipeline.sample(&mut logits.to_vec(), None, Some(limit)))?;
    step.ok_or_else(Error::dropped)
}
