//! Takes `forced` tokens in such a way that a run's own always pass.
//!
//! A run's stages were shaped by what it drew and took back on its way to those tokens: their random
//! streams moved on, and they learned of dead ends. So a replay goes the same way. It draws as usual,
//! and forces a token only once another has become final in its place. It then returns to a fork that
//! it made there.

use std::time::Instant;

use super::{Branch, Course};
use crate::limits::MAX_ABANDONED_TOKENS;
use crate::transcript::Notes;
use crate::{Error, Piece, Sights, Token};

#[derive(Default)]
pub(super) struct Replay {
    fallback: Option<Fallback>,
    /// Why the forced token couldn't be taken where the draws last departed from it.
    refusal: Option<Error>,
    /// Drawn tokens that each took a pass, and were given up for a forced one.
    abandoned: usize,
    /// For `Branch::draw`.
    raw: Vec<f32>,
}

/// The newest place where the draws departed from a forced token that the stages allowed.
struct Fallback {
    /// It has run its stages for that token, and hasn't accepted it.
    branch: Branch,
    token: Token,
    notes: Notes,
    /// What the draws have released since, and `branch` has not.
    withheld: Piece,
    /// Tokens drawn since, after the first.
    later_draws: usize,
}

/// The first position at which the branch doesn't have the forced token.
pub(super) fn departure(branch: &Branch, course: &Course) -> Option<usize> {
    branch.transcript.tokens().zip(&course.forced).position(|(own, &forced)| own != forced)
}

impl Replay {
    /// Once it is over, any tokens that are left are simply forced. They are no run's own then.
    pub fn is_over(&self, branch: &Branch, course: &Course) -> bool {
        branch.transcript.released() >= course.forced.len() || self.abandoned > MAX_ABANDONED_TOKENS
    }

    /// Returns the token if the branch has grown by it and goes on.
    pub async fn advance(
        &mut self,
        branch: &mut Branch,
        logits: &mut Vec<f32>,
        sights: &[Sights],
        course: &Course,
        piece: &mut Piece,
    ) -> Result<Option<Token>, Error> {
        let position = branch.transcript.len();
        let due = course.forced_at(position).filter(|_| departure(branch, course).is_none());
        self.fallback.iter_mut().for_each(|fallback| fallback.later_draws += 1);
        let drawn = match due {
            Some(due) => self.draw_in_place_of(due, branch, logits, sights, course, piece).await,
            None => branch.draw(logits, &mut self.raw, None, course).await,
        };
        let taken = match drawn {
            Ok((token, notes)) => branch.accept(token, notes, course).await.map(|s| (token, s)),
            Err(error) => Err(error),
        };
        let is_final = |at| branch.ending.is_some() || branch.transcript.unheld() > at;
        let failure = match taken {
            Ok((token, stands)) if !departure(branch, course).is_some_and(is_final) => {
                return Ok(self.go_on(branch, stands, piece).then_some(token));
            }
            other => other.err(),
        };
        let Some(Fallback { branch: fork, token, notes, later_draws, .. }) = self.fallback.take()
        else {
            return Err(self.refusal.take().or(failure).unwrap_or_else(Error::dropped));
        };
        (*branch, self.refusal) = (fork, None);
        self.abandoned += later_draws;
        branch.pipeline.begin_turn(Instant::now());
        let has_stayed = due.is_some() && branch.transcript.len() == position;
        let stands = branch.accept(token, notes, course).await?;
        Ok((branch.go_on(stands, piece) && has_stayed).then_some(token))
    }

    /// Draws, and prepares to come back if the draw is not `due`.
    async fn draw_in_place_of(
        &mut self,
        due: Token,
        branch: &mut Branch,
        logits: &mut Vec<f32>,
        sights: &[Sights],
        course: &Course,
        piece: &mut Piece,
    ) -> Result<(Token, Notes), Error> {
        let (mut fork, mut same_logits) = (branch.fork().await?, logits.clone());
        let mut drawn = branch.draw(logits, &mut self.raw, None, course).await;
        self.refusal = None;
        if let Ok((token, notes)) = &mut drawn
            && *token == due
        {
            notes.step.iter_mut().for_each(|step| step.forced = true);
            return drawn;
        }
        fork.pipeline.show(sights.to_vec());
        match fork.draw(&mut same_logits, &mut self.raw, Some(due), course).await {
            Ok((token, notes)) => {
                self.drop_fallback(piece);
                let withheld = Piece::default();
                self.fallback =
                    Some(Fallback { branch: fork, token, notes, withheld, later_draws: 0 });
            }
            Err(refusal) => self.refusal = Some(refusal),
        }
        drawn
    }

    fn go_on(&mut self, branch: &mut Branch, stands: bool, piece: &mut Piece) -> bool {
        let Some(fallback) = &mut self.fallback else {
            return branch.go_on(stands, piece);
        };
        let goes_on = branch.go_on(stands, &mut fallback.withheld);
        let is_past = branch.transcript.released() > fallback.branch.transcript.len();
        if is_past || branch.ending.is_some() {
            self.drop_fallback(piece);
        }
        goes_on
    }

    fn drop_fallback(&mut self, piece: &mut Piece) {
        self.fallback.take().into_iter().for_each(|fallback| piece.append(fallback.withheld));
    }
}
