//! A search decides among *branches*, each of which has its own copy of the request's stages.
//!
//! It speaks to the engine in moves and replies, which are plain data, so it never holds the model up.

mod offer;
mod trace;
mod tree;

use std::time::Duration;

use serde_json::value::RawValue;
pub use trace::Explored;
pub(crate) use tree::Tree;

use crate::{FinishReason, Start, Token, Work};

/// A search begins with branch 0. No number is used twice.
pub type BranchId = u32;

pub trait Search: Send {
    /// Runs before the request is queued, on the caller's thread.
    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()>;

    /// Gets the reply to its last move, which means nothing at first. Returns `None` once it has finished.
    fn resume(&mut self, reply: Reply) -> Work<'_, Option<Move>>;

    /// Hands over the values for the client that the last call produced.
    fn take_emitted(&mut self) -> Vec<Box<RawValue>> {
        Vec::new()
    }

    /// Gets the time that the last call took, whether or not it failed.
    fn took(&mut self, _time: Duration) {}
}

pub struct NamedSearch {
    /// Names it in errors and in events, and selects its random stream.
    pub name: String,
    pub search: Box<dyn Search>,
}

/// wit/model.wit gives the meaning of each.
#[derive(Debug, Clone, PartialEq)]
pub enum Move {
    Fork(BranchId),
    Discard(BranchId),
    Advance(Vec<BranchId>),
    Best(BranchId, usize),
    Draw(BranchId, Option<f64>),
    AllowedMass(BranchId),
    MayEnd(BranchId),
    Extend(BranchId, Token),
    Cut(BranchId, usize),
    Reseed(BranchId, usize),
    Inspect(BranchId),
    Tokens(BranchId),
    CommitShared,
    Commit(BranchId),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    Done,
    Branch(BranchId),
    Choices(Vec<Choice>),
    LogMass(f64),
    /// Whether advancing took a pass, whether it may end, or whether the token stands.
    Whether(bool),
    State(BranchState),
    Tokens(Vec<Token>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Choice {
    pub token: Token,
    /// In the model's raw distribution.
    pub logprob: f32,
    /// `logprob`, as the stages before the native cuts moved it.
    pub score: f32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BranchState {
    pub length: usize,
    /// The sums over its tokens.
    pub logprob: f64,
    pub score: f64,
    pub ending: Option<FinishReason>,
    /// Whether the length limit ended it where a stage allowed no end.
    pub is_cut_short: bool,
}
