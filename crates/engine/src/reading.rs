//! Questions about a prompt that need no sampling: its logits, a text's score, its hidden states.

use std::pin::Pin;
use std::task::{self, Poll};

use tokio::sync::oneshot;

use crate::{Error, Timings, Token, TokenLogprobs, Usage};

/// The prompt that a question is about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Query {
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
pub struct Pending<T>(Pin<Box<dyn Future<Output = Outcome<T>> + Send>>);

type Outcome<T> = Result<Reading<T>, Error>;

impl<T: 'static> Pending<T> {
    /// `unwrap` takes the value out of the answer.
    pub(crate) fn new<A: Send + 'static>(
        answer: oneshot::Receiver<Outcome<A>>,
        unwrap: fn(A) -> Option<T>,
    ) -> Self {
        Self(Box::pin(async move {
            let Reading { value, usage, timings } =
                answer.await.map_err(|_| Error::dropped())??;
            Ok(Reading { value: unwrap(value).ok_or_else(Error::dropped)?, usage, timings })
        }))
    }

    pub fn wait(self) -> Outcome<T> {
        futures_lite::future::block_on(self)
    }
}

impl<T> Future for Pending<T> {
    type Output = Outcome<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}
