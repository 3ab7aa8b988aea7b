//! What a generation sends back: pieces, then a summary or an error.

use std::ops::Range;
use std::time::Duration;

use serde_json::value::RawValue;

use crate::{Error, Explored, Step, Token};

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    Piece(Piece),
    Finished(Summary),
    Failed(Error),
}

/// Output that is final: no rewind can reach it any more.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Piece {
    /// Whole characters only, so it can lag behind `tokens`.
    pub text: String,
    pub tokens: Vec<Token>,
    /// The tags among them, each with its place in `text`. A control token's is empty.
    pub tags: Vec<(Range<usize>, Token)>,
    /// One entry per token if the request asked for logprobs.
    pub logprobs: Vec<TokenLogprobs>,
    /// One entry per token if the request asked to inspect.
    pub steps: Vec<Step>,
    pub emitted: Vec<Emitted>,
}

impl Piece {
    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.tokens.is_empty() && self.emitted.is_empty()
    }

    /// Adds the piece that follows this one.
    pub fn append(&mut self, next: Piece) {
        let moved = |(at, token): (Range<usize>, _)| {
            (self.text.len() + at.start..self.text.len() + at.end, token)
        };
        self.tags.extend(next.tags.into_iter().map(moved));
        self.text.push_str(&next.text);
        self.tokens.extend(next.tokens);
        self.logprobs.extend(next.logprobs);
        self.steps.extend(next.steps);
        self.emitted.extend(next.emitted);
    }
}

/// From the model's raw distribution, before any stage.
#[derive(Debug, Clone, PartialEq)]
pub struct TokenLogprobs {
    pub token: Token,
    pub logprob: f32,
    /// The most probable tokens, best first.
    pub top: Vec<(Token, f32)>,
}

/// A value that a stage sent to the client.
#[derive(Debug, Clone)]
pub struct Emitted {
    pub stage: String,
    /// The generated token that it belongs to, counted from 1. 0 is before the first.
    pub position: usize,
    pub data: Box<RawValue>,
}

impl PartialEq for Emitted {
    fn eq(&self, other: &Self) -> bool {
        (&self.stage, self.position, self.data.get())
            == (&other.stage, other.position, other.data.get())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FinishReason {
    EndToken,
    Length,
    StopString,
    Stage,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    pub reason: FinishReason,
    /// The stop string that ended it, if one did.
    pub stop_string: Option<String>,
    pub usage: Usage,
    pub timings: Timings,
    /// Of a search, if the request asked for it.
    pub tree: Option<Vec<Explored>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub generated_tokens: usize,
    pub forward_passes: usize,
    /// Those that stages asked for on the way to the result, and the tokens that they took back.
    pub rewinds: usize,
    pub rewound_tokens: usize,
    /// Guessed tokens that were evaluated, and those of them that were then drawn.
    pub drafted_tokens: usize,
    pub kept_draft_tokens: usize,
    /// The next tokens that a search asked about, in all of its branches.
    pub branch_tokens: usize,
    /// The most branches that it had at once.
    pub most_branches: usize,
    /// Evaluated for companions, on any model and with their prompts.
    pub companion_tokens: usize,
    /// Of other models.
    pub companion_passes: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Timings {
    pub queue: Duration,
    /// From leaving the queue until the first logits.
    pub prompt: Duration,
    pub generate: Duration,
    /// The time spent in the stages that aren't native.
    pub added_stages: Duration,
}
