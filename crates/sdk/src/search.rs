//! A search chooses a generation's tokens by trying several ways at once.

use crate::imports::branches;
use crate::{FinishReason, Plugin, Result, Token};

/// A search is no stage: of [`Plugin`] it gets only `prepare` and `start`. Export it with
/// `export_search!`.
pub trait Search: Plugin {
    /// `root` has no tokens yet. It must [`Branch::commit`] one branch before it returns.
    fn search(&mut self, root: Branch) -> Result<()>;
}

/// One way in which the generation could go on. Dropping it discards it.
///
/// It has its own copy of the request's stages, and can take only the tokens that those allow.
#[derive(Debug)]
pub struct Branch(pub(crate) u32);

/// A token that a branch may take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Choice {
    pub token: Token,
    /// In the model's raw distribution.
    pub logprob: f32,
    /// `logprob`, as biases, penalties and plugins moved it. A ban on other tokens doesn't raise it,
    /// and the temperature and the native cuts don't change it.
    pub score: f32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BranchState {
    /// Its generated tokens, an end token too.
    pub length: usize,
    /// The sums over those tokens.
    pub logprob: f64,
    pub score: f64,
    /// Why it can't go on.
    pub ending: Option<FinishReason>,
    /// Whether the length limit ended it where a stage allowed no end, as inside a JSON value.
    pub is_cut_short: bool,
}

thread_local! {
    /// A commit discards all branches, so there is nothing left for `drop` to do.
    pub(crate) static IS_COMMITTED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

impl Branch {
    /// Has the model evaluate these in one pass, and runs their stages. It passes over one that has
    /// ended, or has advanced since its last change.
    pub fn advance<'a>(all: impl IntoIterator<Item = &'a Self>) {
        branches::advance(&Vec::from_iter(all.into_iter().map(|branch| branch.0)));
    }

    /// Sends the client the tokens that all branches begin with, as far as no stage holds them.
    pub fn commit_shared() {
        branches::commit_shared();
    }

    /// A copy, with the same random streams. It has advanced if this one has.
    pub fn fork(&self) -> Self {
        Self(branches::fork(self.0))
    }

    /// After `advance`: the allowed tokens with the highest scores, the best first.
    pub fn best(&self, count: usize) -> Vec<Choice> {
        branches::best(self.0, count as u32).into_iter().map(choice).collect()
    }

    /// After `advance`: what the request would draw. `None` if the stages allow no token.
    pub fn draw(&self) -> Option<Choice> {
        branches::draw(self.0, None).map(choice)
    }

    /// Like `draw`, with a `number` in [0, 1) in place of the branch's own random stream.
    pub fn draw_with(&self, number: f64) -> Option<Choice> {
        branches::draw(self.0, Some(number)).map(choice)
    }

    /// After `advance`: the logarithm of the raw probability that the stages before the native cuts allow.
    pub fn allowed_mass(&self) -> f64 {
        branches::allowed_mass(self.0)
    }

    /// After `advance`: whether those stages allow an end token, as they don't inside a JSON value.
    pub fn may_end(&self) -> bool {
        branches::may_end(self.0)
    }

    /// After `advance`: adds an allowed token. False if a stage has taken it back, and maybe more.
    pub fn extend(&mut self, token: Token) -> bool {
        branches::extend(self.0, token)
    }

    /// Keeps only its first `length` tokens. It must not have ended.
    pub fn cut(&mut self, length: usize) {
        branches::cut(self.0, length as u32);
    }

    /// Gives it the random streams with which the request's sample of this number begins.
    pub fn reseed(&mut self, sample: usize) {
        branches::reseed(self.0, sample as u32);
    }

    pub fn state(&self) -> BranchState {
        let branches::State { length, logprob, score, ending, is_cut_short } =
            branches::inspect(self.0);
        let ending = ending.map(|ending| match ending {
            branches::Ending::EndToken => FinishReason::EndToken,
            branches::Ending::Length => FinishReason::Length,
            branches::Ending::StopString => FinishReason::StopString,
            branches::Ending::Plugin => FinishReason::Plugin,
        });
        BranchState { length: length as usize, logprob, score, ending, is_cut_short }
    }

    pub fn has_ended(&self) -> bool {
        self.state().ending.is_some()
    }

    /// Its generated tokens.
    pub fn tokens(&self) -> Vec<Token> {
        branches::tokens(self.0)
    }

    /// Makes it the result, and discards all. One that hasn't ended is stopped, and loses the tokens
    /// that a stage still holds.
    pub fn commit(self) {
        branches::commit(self.0);
        IS_COMMITTED.set(true);
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        if !IS_COMMITTED.get() {
            branches::discard(self.0);
        }
    }
}

fn choice(branches::Choice { token, logprob, score }: branches::Choice) -> Choice {
    Choice { token, logprob, score }
}
