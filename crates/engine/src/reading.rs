//! Questions about a context that need no sampling: its logits, a text's score, its hidden states.

use std::pin::Pin;
use std::task::{self, Poll};

use tokio::sync::oneshot;

use crate::sequence::Answer;
use crate::{Error, Timings, Token, TokenLogprobs, Usage};

/// The context that a question is about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Query {
    /// As [`Engine::tokenize`](crate::Engine::tokenize) gives it.
    pub tokens: Vec<Token>,
    /// Whether a stored prefix may be reused.
    pub cache: bool,
    /// Who asks. Owners take turns in the queue, and don't share stored prefixes.
    pub owner: Option<String>,
}

impl Query {
    pub fn new(tokens: Vec<Token>) -> Self {
        Self { tokens, cache: true, owner: None }
    }
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reading<T> {
    pub value: T,
    pub usage: Usage,
    pub timings: Timings,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct ScoredToken {
    pub logprobs: TokenLogprobs,
    /// Its place in the whole vocabulary, from 1. Among equals the lower id comes first.
    pub rank: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Positions {
    Last,
    /// No stored prefix can serve this.
    All,
}

/// What one block of the model put out, before any final norm.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LayerStates {
    pub layer: usize,
    pub width: usize,
    /// `width` numbers for each position.
    pub values: Vec<f32>,
}

/// A queued question, as a future of its answer. Dropping it cancels the question.
pub struct Pending<T> {
    pub(crate) answer: oneshot::Receiver<Result<Reading<Answer>, Error>>,
    pub(crate) unwrap: fn(Answer) -> Option<T>,
}

impl<T> Pending<T> {
    pub fn wait(self) -> Result<Reading<T>, Error> {
        futures_lite::future::block_on(self)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<Reading<T>, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context) -> Poll<Self::Output> {
        let sent = task::ready!(Pin::new(&mut self.answer).poll(context));
        let Reading { value, usage, timings } = sent.map_err(|_| Error::dropped())??;
        let value = (self.unwrap)(value).ok_or_else(Error::dropped)?;
        Poll::Ready(Ok(Reading { value, usage, timings }))
    }
}
