use std::path::PathBuf;

use crate::Token;

const SETTING: &str = "the setting `context` (--context) chooses that, up to the model's trained length and what `cache_mb` holds";

/// Why a request was refused, or why it failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{argument:?}: {reason}")]
    Invalid { argument: Argument, reason: String },
    #[error("plugin `{stage}` refused its params: {message}")]
    InvalidParams { stage: String, message: String },
    #[error("the request has {prompt} tokens, but the context window holds {window}; {SETTING}")]
    ContextOverflow { prompt: usize, window: usize },
    #[error(
        "the request has more than {counted} tokens, but the context window holds {window}; {SETTING}"
    )]
    ContextFarExceeded { counted: usize, window: usize },
    #[error("the model is busy and its queue is full")]
    Busy,
    #[error("plugin `{stage}` can't start now: {message}")]
    NoRoom { stage: String, message: String },
    #[error("the caller left")]
    Cancelled,
    #[error("plugin `{stage}` failed: {message}")]
    StageFailed { stage: String, message: String },
    #[error("stage `{stage}` banned {}", match forced {
        Some(token) => format!("the forced token {token}"),
        None => "the last remaining token".into(),
    })]
    NoCandidates { stage: String, forced: Option<Token> },
    #[error("{0}")]
    Internal(String),
}

/// The part of a call that is at fault. The caller knows what its own users call it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    /// The call is not one for this kind of model.
    Model,
    Prompt,
    Samples,
    Stages,
    Order,
    Stop,
    Logprobs,
    Forced,
    Rewinds,
    Biases,
    RepeatPenalty,
    RepeatSlope,
    FrequencyPenalty,
    PresencePenalty,
    Temperature,
    TopP,
    MinP,
    Logits,
    Continuations,
    Alternatives,
    Layer,
    Layers,
}

impl Error {
    pub(crate) fn dropped() -> Self {
        Self::Internal("the engine dropped the request".into())
    }

    pub(crate) fn invalid(argument: Argument, reason: impl ToString) -> Self {
        Self::Invalid { argument, reason: reason.to_string() }
    }
}

/// Why a text has no tokens, or tokens have no text.
#[derive(Debug, Clone, Copy, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    #[error("the model's vocabulary can't spell U+{:04X}", u32::from(*.0))]
    UnknownCharacter(char),
    #[error("the model's vocabulary can't spell the text")]
    NoExactSpelling,
    #[error("the model's tokenizer can't continue a text at this point")]
    CannotContinue,
    #[error("{id} is not a token id from 0 to {last}")]
    UnknownToken { id: i128, last: usize },
}

/// Why a model could not be loaded.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the model {}: {reason}", path.display())]
pub struct LoadError {
    pub path: PathBuf,
    pub reason: String,
}
