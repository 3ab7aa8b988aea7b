use std::path::PathBuf;

use crate::Token;

/// Why a request was refused, or why it failed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{param}: {message}")]
    InvalidRequest { param: &'static str, message: String },
    #[error("plugin `{stage}` refused its params: {message}")]
    InvalidParams { stage: String, message: String },
    #[error("the request has {prompt} tokens, but the context window holds {window}")]
    ContextOverflow { prompt: usize, window: usize },
    #[error("the request has more than {counted} tokens, but the context window holds {window}")]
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

impl Error {
    pub(crate) fn dropped() -> Self {
        Self::Internal("the engine dropped the request".into())
    }

    pub(crate) fn invalid(param: &'static str, message: impl Into<String>) -> Self {
        Self::InvalidRequest { param, message: message.into() }
    }
}

/// Why a model could not be loaded.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the model {}: {reason}", path.display())]
pub struct LoadError {
    pub path: PathBuf,
    pub reason: String,
}
