//! A generation with a search.
//!
//! Forced tokens make a search go another way than it went when it found them, and a stage that draws
//! random numbers may then ban one. So a second instance stands by, to search just as that run did.

use super::{Branch, Contexts, Course, Progress};
use crate::search::Tree;
use crate::{Error, Piece, Token};

pub(super) struct Searcher {
    pub tree: Tree,
    /// Until the forced tokens are all out.
    replay: Option<Attempt>,
    /// The output so far, for as long as a replay may discard it.
    withheld: Piece,
}

enum Attempt {
    /// With the second instance, and what it emitted as it started.
    Forcing(Box<(Tree, Piece)>),
    /// The second instance runs, and must arrive at these tokens by itself.
    Free { forced: Vec<Token>, refusal: Error },
}

impl Searcher {
    /// Each tree comes with what it emitted as it started.
    pub fn new((tree, withheld): (Tree, Piece), second: Option<(Tree, Piece)>) -> Self {
        Self { tree, replay: second.map(|second| Attempt::Forcing(Box::new(second))), withheld }
    }

    /// Goes on until the search needs the model, or has finished and gives its result.
    pub async fn take_turn(
        &mut self,
        course: &mut Course,
        contexts: &mut Contexts,
        progress: &mut Progress,
        piece: &mut Piece,
    ) -> Result<Option<Branch>, Error> {
        let result = loop {
            let turn = self.tree.take_turn(course, contexts, progress, &mut self.withheld).await;
            match (turn, self.replay.take()) {
                (Err(refusal @ Error::NoCandidates { .. }), Some(Attempt::Forcing(second))) => {
                    (self.tree, self.withheld) = *second;
                    let forced = std::mem::take(&mut course.forced);
                    self.replay = Some(Attempt::Free { forced, refusal });
                }
                (Err(_), Some(Attempt::Free { refusal, .. })) => return Err(refusal),
                (turn, replay) => {
                    self.replay = replay;
                    break turn;
                }
            }
        };
        let has_ended = !matches!(result, Ok(None));
        let forced = match &self.replay {
            Some(Attempt::Free { forced, refusal }) => {
                let may_arrive = match &result {
                    Ok(Some(own)) => Vec::from_iter(own.transcript.tokens()).starts_with(forced),
                    _ => self.withheld.tokens.iter().zip(forced).all(|(own, due)| own == due),
                };
                may_arrive.then_some(forced).ok_or_else(|| refusal.clone())?
            }
            _ => &course.forced,
        };
        if self.replay.is_none() || has_ended || self.withheld.tokens.len() >= forced.len() {
            self.replay = None;
            piece.append(std::mem::take(&mut self.withheld));
        }
        result
    }
}
