//! `POST /v1/inspect`: a generation that also shows what each stage did.

use logitbox_engine::{Explored, Inspection, Token, Vocabulary, inspect_logits};
use serde::Serialize;
use utoipa::ToSchema;

use super::generate::GenerateRequest;
use super::reply::{Outputs, Sample};
use crate::api::tokens::{Ids, Logprob, ShownToken};
use crate::error::ApiError;
use crate::limits::SHOWN_TOKENS;
use crate::service::{Caller, Job, Settings};

const DEFAULT_LIMIT: usize = 20;

/// How one token came about.
#[derive(Serialize, ToSchema)]
pub struct Step {
    /// `raw`, then each stage that ran.
    pub stages: Vec<StageView>,
    /// In [0, 1). It picks a token when the last stage's probabilities lie end to end in id order.
    pub draw: f64,
    pub chosen: StepToken,
    /// Whether `chosen` was given, and the draw went unused.
    pub forced: bool,
    /// With `rewinds`: all that was taken back since the token before this one, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taken_back: Vec<Rewind>,
}

#[derive(Serialize, ToSchema)]
pub struct Rewind {
    /// The stage that asked for it.
    pub by: String,
    /// Of the first token that it took back, from 1.
    pub pos: usize,
    pub count: usize,
    /// For those tokens, up to the first that the policy hadn't let pass.
    #[schema(no_recursion)]
    pub steps: Vec<Step>,
}

/// A token that one or more of a search's branches took.
#[derive(Serialize, ToSchema)]
pub struct TreeNode {
    /// The index of the node before it.
    parent: Option<usize>,
    #[serde(flatten)]
    token: Logprob,
    /// Whether it is a part of the result.
    kept: bool,
}

impl TreeNode {
    pub fn new(
        Explored { parent, token, logprob, kept, .. }: Explored,
        vocabulary: &Vocabulary,
    ) -> Self {
        Self { parent, token: Logprob::new(vocabulary, (token, logprob)), kept }
    }
}

#[derive(Serialize, ToSchema)]
pub struct StageView {
    pub name: String,
    /// Tokens that aren't banned.
    pub kept: usize,
    /// In nats.
    pub entropy: f64,
    /// The most probable of those kept, best first.
    pub candidates: Vec<StageCandidate>,
}

#[derive(Serialize, ToSchema)]
pub struct StageCandidate {
    #[serde(flatten)]
    pub token: StepToken,
    pub logit: f32,
    /// Among the tokens that this stage kept.
    pub probability: f64,
}

/// With `logits` there is no vocabulary, so a token has only its id.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum StepToken {
    Spelled(ShownToken),
    Bare {
        #[schema(value_type = u32)]
        id: Token,
    },
}

impl StepToken {
    pub fn id(&self) -> Token {
        let (Self::Spelled(ShownToken { id, .. }) | Self::Bare { id }) = self;
        *id
    }
}

impl Step {
    pub fn new(step: logitbox_engine::Step, vocabulary: Option<&Vocabulary>) -> Self {
        let show = |id| match vocabulary {
            Some(vocabulary) => StepToken::Spelled(ShownToken::new(vocabulary, id)),
            None => StepToken::Bare { id },
        };
        let stages = step.stages.into_iter().map(|stage| {
            let candidates = stage.candidates.iter().map(|candidate| StageCandidate {
                token: show(candidate.token),
                logit: candidate.logit,
                probability: candidate.probability,
            });
            let candidates = candidates.collect();
            StageView { name: stage.name, kept: stage.kept, entropy: stage.entropy, candidates }
        });
        let taken_back = step.taken_back.into_iter().map(|rewind| Rewind {
            by: rewind.by,
            pos: rewind.position,
            count: rewind.count,
            steps: rewind.steps.into_iter().map(|step| Self::new(step, vocabulary)).collect(),
        });
        let (draw, forced, taken_back) = (step.draw, step.forced, taken_back.collect());
        Self { stages: stages.collect(), draw, chosen: show(step.chosen), forced, taken_back }
    }
}

impl GenerateRequest {
    /// Like `job`, and the reply has `steps`.
    pub fn inspecting_job(mut self, caller: &Caller) -> Result<(Job, Outputs), ApiError> {
        self.max_tokens.get_or_insert(self.forced.as_ref().map_or(0, Ids::len).max(1));
        let inspection = Inspection {
            candidates: self.limit.unwrap_or(DEFAULT_LIMIT),
            rewinds: self.rewinds == Some(true),
            tree: self.tree == Some(true),
        };
        self.job_with(Some(inspection), caller)
    }

    /// One step on `logits`, with no model.
    pub fn inspect_given(&self, logits: &[f32]) -> Result<Sample, ApiError> {
        let needs_a_model = [
            ("model", self.model.is_some()),
            ("prompt", self.prompt.is_some()),
            ("messages", self.messages.is_some()),
            ("prefill", self.prefill.is_some()),
            ("thinking", self.thinking.is_some()),
            ("reasoning_effort", self.reasoning_effort.is_some()),
            ("reasoning_temperature", self.reasoning_temperature.is_some()),
            ("chat_template_kwargs", self.chat_template_kwargs.is_some()),
            ("add_special", self.add_special.is_some()),
            ("cache", self.cache.is_some()),
            ("draft", self.draft.is_some()),
            ("repeat_last_n", self.repeat_last_n.is_some()),
            ("plugins", self.plugins.as_ref().is_some_and(|plugins| !plugins.is_empty())),
            ("max_tokens", self.max_tokens.is_some_and(|count| count != 1)),
            ("stop", self.stop.as_ref().is_some_and(|stop| !stop.is_empty())),
            ("logprobs", self.logprobs.is_some()),
            ("forced", self.forced.as_ref().is_some_and(|forced| forced.len() > 0)),
            ("n", self.n.is_some()),
            ("stream", self.stream == Some(true)),
        ];
        if let Some((field, _)) = needs_a_model.iter().find(|(_, given)| *given) {
            let message = "it doesn't apply to `logits`, which take one step without a model";
            return Err(ApiError::invalid(field, message));
        }
        let (sampling, seed) = (self.sampling()?, self.seed.unwrap_or_else(Settings::random_seed));
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT).min(logits.len());
        SHOWN_TOKENS.check(&[1 + sampling.stages_in_use(), limit], "lower `limit`")?;
        let step = inspect_logits(logits, &sampling, seed, limit)?;
        Ok(Sample::of_one_step(Step::new(step, None), seed))
    }
}
