//! Every token that a search's branches took, for a client that asks to see them.

use std::collections::HashMap;

use super::Choice;
use crate::Token;

#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Explored {
    /// The place of the token before it, which is earlier in the list.
    pub parent: Option<usize>,
    pub token: Token,
    /// In the model's raw distribution.
    pub logprob: f32,
    /// Whether it is a part of the result.
    pub kept: bool,
}

#[derive(Default)]
pub(super) struct Trace {
    nodes: Vec<Explored>,
    /// For each, whether the policy has let it pass on some branch.
    passed: Vec<bool>,
    places: HashMap<(Option<usize>, Token), usize>,
}

impl Trace {
    /// Returns the token's place. The policy hasn't passed the last `in_doubt` up to there.
    pub fn add(&mut self, parent: Option<usize>, choice: Choice, in_doubt: usize) -> usize {
        let Choice { token, logprob, .. } = choice;
        let place = *self.places.entry((parent, token)).or_insert(self.nodes.len());
        if place == self.nodes.len() {
            self.nodes.push(Explored { parent, token, logprob, kept: false });
            self.passed.push(false);
        }
        let mut ancestors = std::iter::successors(Some(place), |&at| self.nodes[at].parent);
        ancestors.nth(in_doubt).into_iter().for_each(|at| self.passed[at] = true);
        place
    }

    /// Without the tokens that the policy never passed.
    pub fn finish(mut self, result: impl Iterator<Item = Token>) -> Vec<Explored> {
        let mut last = None;
        for token in result {
            let place = self.places[&(last, token)];
            (self.nodes[place].kept, self.passed[place], last) = (true, true, Some(place));
        }
        for (place, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent.filter(|_| self.passed[place]) {
                self.passed[parent] = true;
            }
        }
        let (mut shown, mut new_places) = (Vec::new(), Vec::new());
        for (node, is_passed) in self.nodes.into_iter().zip(self.passed) {
            new_places.push(shown.len());
            let parent = node.parent.map(|old| new_places[old]);
            shown.extend(is_passed.then_some(Explored { parent, ..node }));
        }
        shown
    }
}
