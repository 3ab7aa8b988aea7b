use std::pin::Pin;
use std::time::Duration;

use serde_json::value::RawValue;

use crate::{BadEdit, Error, FinishReason, Logits, Needs, RandomStream, Shape, Sights, Token};

/// One link of the sampling pipeline, serving one sequence.
///
/// The calls come in this order: `start`, then `draft`, `step` and `accept` for each token, with
/// `rewind` when tokens are taken back, then `finish` unless the request failed.
pub trait Stage: Send {
    fn kind(&self) -> StageKind {
        StageKind::Added
    }

    /// Runs before the request is queued, on the caller's thread.
    fn start<'a>(&'a mut self, _start: Start<'a>) -> Work<'a, ()> {
        Work::done(())
    }

    /// Whether its needs can include the prompt's end. It then starts before the other stages.
    fn may_take_back(&self) -> bool {
        false
    }

    /// Asked once, after `start`.
    fn take_needs(&mut self) -> Needs {
        Needs::default()
    }

    /// Comes before each `step`, if a stage of the request watches anything.
    fn show(&mut self, _sights: Sights) {}

    /// A copy in the same state, for another branch of a search.
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::Now(Err(StageError::Failed("it can't run under a search".into())))
    }

    /// Replaces the stream that `start` gave it.
    fn reseed(&mut self, _random: RandomStream) {}

    /// A guess at the next tokens, which the engine may evaluate in one pass. `step` and `accept`
    /// still run for each. The engine may skip this call, so it must not change what the others do.
    fn draft(&mut self) -> Work<'_, Vec<Token>> {
        Work::done(Vec::new())
    }

    /// Changes the next token's logits, as the stages before this one left them.
    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()>;

    /// Gets the token that was drawn, an end token too.
    fn accept(&mut self, _token: Token) -> Work<'_, Verdict> {
        Work::done(Verdict::Proceed { hold: 0 })
    }

    /// The newest `count` generated tokens were taken back, by this stage or another.
    fn rewind(&mut self, _count: usize) -> Work<'_, ()> {
        Work::done(())
    }

    fn finish(&mut self, _reason: FinishReason) -> Work<'_, ()> {
        Work::done(())
    }

    /// Hands over the values for the client that the last call produced.
    fn take_emitted(&mut self) -> Vec<Box<RawValue>> {
        Vec::new()
    }

    /// Gets the time that the last call took, whether or not it failed.
    fn took(&mut self, _time: Duration) {}
}

/// What decides a stage's place among a policy's, and whether it can ban a forced token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StageKind {
    /// Native, and can change which token is the best.
    Adjustment,
    /// Native, and only sharpens the distribution or cuts its tail.
    Cut,
    /// The caller's own. Only these last two kinds can ban a forced token.
    Added,
    /// The caller's own, and known to choose among the tokens by their probabilities alone.
    AddedCut,
}

impl StageKind {
    pub(crate) fn is_native(self) -> bool {
        matches!(self, Self::Adjustment | Self::Cut)
    }

    pub(crate) fn is_cut(self) -> bool {
        matches!(self, Self::Cut | Self::AddedCut)
    }
}

#[non_exhaustive]
pub struct Start<'a> {
    pub prompt: &'a [Token],
    /// The most that can be generated: the request's limit, or the room left in the window.
    pub max_tokens: usize,
    pub random: RandomStream,
    /// Its number among the request's samples.
    pub sample: usize,
    pub shape: Shape,
}

impl<'a> Start<'a> {
    /// Without a model.
    pub fn new(prompt: &'a [Token], max_tokens: usize, random: RandomStream) -> Self {
        Self { prompt, max_tokens, random, sample: 0, shape: Shape::MADE_UP }
    }
}

impl Verdict {
    /// Refuses a rewind that a stage may not ask for, after its last verdict `held` this many.
    pub fn check(self, held: usize) -> Result<Self, StageError> {
        let reach = held.saturating_add(1);
        match self {
            Self::Rewind(count) if count == 0 || count > reach => Err(StageError::Failed(format!(
                "it asked to rewind {count} tokens; holding {held}, it may rewind 1 to {reach}"
            ))),
            _ => Ok(self),
        }
    }

    pub fn hold(self) -> usize {
        match self {
            Self::Proceed { hold } => hold,
            Self::Rewind(_) | Self::Stop => 0,
        }
    }
}

/// A stage's answer to a token. The longest rewind wins, else a stop, else the longest hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Go on, and keep this many of the newest generated tokens from the client.
    Proceed { hold: usize },
    /// Take back this many: the token just accepted, and at most those that this stage held.
    Rewind(usize),
    /// End the generation after this token.
    Stop,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum StageError {
    /// The client's params are at fault.
    #[error("it refused its params: {0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
    /// It lacks something that other requests hold, so a later attempt may succeed.
    #[error("{0}")]
    NoRoom(String),
}

impl StageError {
    pub(crate) fn of(self, stage: &str) -> Error {
        let stage = stage.to_owned();
        match self {
            Self::Refused(message) => Error::InvalidParams { stage, message },
            Self::Failed(message) => Error::StageFailed { stage, message },
            Self::NoRoom(message) => Error::NoRoom { stage, message },
        }
    }
}

impl From<BadEdit> for StageError {
    fn from(error: BadEdit) -> Self {
        Self::Failed(error.to_string())
    }
}

type Outcome<T> = Result<T, StageError>;

/// The result of a stage's call.
///
/// The scheduler polls `Later` once on its own thread, and moves the sequence to another thread only
/// if that doesn't finish it. So a quick call costs no hand-off, and one that yields delays nobody.
pub enum Work<'a, T> {
    Now(Outcome<T>),
    Later(Pin<Box<dyn Future<Output = Outcome<T>> + Send + 'a>>),
}

impl<'a, T> Work<'a, T> {
    pub fn done(value: T) -> Self {
        Self::Now(Ok(value))
    }

    pub fn later(future: impl Future<Output = Outcome<T>> + Send + 'a) -> Self {
        Self::Later(Box::pin(future))
    }

    pub async fn outcome(self) -> Outcome<T> {
        match self {
            Self::Now(outcome) => outcome,
            Self::Later(future) => future.await,
        }
    }
}
