//! One KV cache, and the sequence that uses it.
//!
//! A slot compares what it has evaluated with its sequence's tokens before each pass. That one rule
//! serves a cached prefix, a prompt in chunks, a rewind and a wrong guess.

use std::collections::VecDeque;

use super::{Backend, BatchEntry};
use crate::sequence::{Origin, Progress, Sequence};
use crate::{Error, Token};

/// As many branches as can take turns in one slot and still be noticed.
const DISPLACED_KEPT: usize = 16;

pub(super) enum Occupant {
    Nobody,
    Here(Box<Sequence>),
    /// The sequence is taking its turn, and keeps the slot.
    Away,
}

/// What a batch still has room for.
pub(super) struct Allowance {
    pub tokens: usize,
    pub guesses: usize,
    pub outputs: usize,
}

pub(super) struct Slot {
    pub index: usize,
    pub occupant: Occupant,
    /// When it was last filled, in the scheduler's count.
    pub seating: u64,
    /// What the KV cache holds. It outlives the sequence, for the next with the same prefix.
    pub evaluated: Vec<Token>,
    /// The length of the prompt that it began with.
    pub prompt_tokens: usize,
    /// The newest endings that were cut off to seat another sequence.
    displaced: VecDeque<Vec<Token>>,
    /// Of the sequence that is or was here.
    origin: Origin,
}

impl Slot {
    pub fn new(index: usize) -> Self {
        let (evaluated, prompt_tokens, displaced, origin) = Default::default();
        Self {
            index,
            occupant: Occupant::Nobody,
            seating: 0,
            evaluated,
            prompt_tokens,
            displaced,
            origin,
        }
    }

    pub fn is_free(&self) -> bool {
        matches!(self.occupant, Occupant::Nobody)
    }

    pub fn is_away(&self) -> bool {
        matches!(self.occupant, Occupant::Away)
    }

    pub fn sequence(&self) -> Option<&Sequence> {
        match &self.occupant {
            Occupant::Here(sequence) => Some(sequence),
            _ => None,
        }
    }

    pub fn progress(&self) -> Option<&Progress> {
        self.sequence().map(|sequence| &sequence.progress)
    }

    pub fn vacate_if_over(&mut self) {
        if self.sequence().is_some_and(Sequence::is_over) {
            self.occupant = Occupant::Nobody;
        }
    }

    pub fn seat(&mut self, mut sequence: Box<Sequence>, seating: u64, backend: &mut impl Backend) {
        let reusable = self.reusable_by(&sequence, &self.evaluated);
        if self.origin.owner != sequence.progress.origin.owner {
            self.displaced.clear();
        } else if reusable < self.evaluated.len() {
            self.displaced.truncate(DISPLACED_KEPT - 1);
            self.displaced.push_front(self.evaluated[reusable..].to_vec());
        }
        sequence.progress.seat();
        self.origin.clone_from(&sequence.progress.origin);
        (self.seating, self.prompt_tokens) = (seating, sequence.progress.usage.prompt_tokens);
        self.occupant = Occupant::Here(sequence);
        self.begin_from(reusable, backend);
    }

    /// Keeps this much of the cache for a sequence that was just seated.
    pub fn begin_from(&mut self, cached: usize, backend: &mut impl Backend) {
        self.truncate(cached, backend);
        if let Occupant::Here(sequence) = &mut self.occupant
            && !sequence.progress.has_had_a_turn()
        {
            sequence.progress.usage.cached_tokens = self.evaluated.len();
        }
    }

    /// How many of `tokens`, which this slot holds or will, `sequence` may take over.
    pub fn reusable_by(&self, sequence: &Sequence, tokens: &[Token]) -> usize {
        let Progress { origin, cache, .. } = &sequence.progress;
        let allowed = self.origin == *origin || (self.origin.owner == origin.owner && *cache);
        if allowed { valid_prefix(tokens, sequence) } else { 0 }
    }

    /// Whether `sequence` goes on from what this slot dropped, and would now drop something in turn.
    pub fn is_contested_by(&self, sequence: &Sequence) -> bool {
        let reusable = self.reusable_by(sequence, &self.evaluated);
        let rest = &sequence.progress.tokens[reusable..sequence.first_wanted()];
        reusable < self.evaluated.len()
            && self.displaced.iter().any(|ending| rest.starts_with(ending))
    }

    /// Drops what was rewound or guessed wrong, and returns how many tokens wait to be evaluated.
    pub fn catch_up(&mut self, backend: &mut impl Backend) -> usize {
        let Some(sequence) = self.sequence().filter(|sequence| sequence.can_send()) else {
            return 0;
        };
        let length = sequence.progress.tokens.len();
        self.truncate(valid_prefix(&self.evaluated, sequence), backend);
        length - self.evaluated.len()
    }

    /// Adds as many of the waiting tokens to the batch as `budget` allows, then of the draft.
    pub fn add_to(&mut self, batch: &mut Vec<BatchEntry>, budget: &mut Allowance) {
        let Occupant::Here(sequence) = &mut self.occupant else {
            return;
        };
        let (start, first_wanted) = (self.evaluated.len(), sequence.first_wanted());
        let Progress { tokens, draft, usage, .. } = &mut sequence.progress;
        // Each slot has one logit vector of its own.
        let reach = (start + budget.tokens).min(first_wanted + 1 + budget.outputs);
        if let Some(spare) = reach.checked_sub(tokens.len()) {
            draft.truncate(spare.min(budget.guesses));
            budget.guesses -= draft.len();
        }
        for (position, &token) in (start..reach).zip(tokens[start..].iter().chain(&*draft)) {
            self.evaluated.push(token);
            let wants_logits = position >= first_wanted;
            batch.push(BatchEntry { slot: self.index, position, token, wants_logits });
        }
        let end = self.evaluated.len();
        usage.forward_passes += usize::from(end > start);
        budget.tokens -= end - start;
        budget.outputs -= end.saturating_sub(first_wanted + 1);
    }

    /// Takes the sequence out for its turn.
    pub fn lend(&mut self) -> Option<Box<Sequence>> {
        match std::mem::replace(&mut self.occupant, Occupant::Away) {
            Occupant::Here(sequence) => Some(sequence),
            other => {
                self.occupant = other;
                None
            }
        }
    }

    /// After a failed pass nothing in the cache can be trusted.
    pub fn fail(&mut self, error: Error, backend: &mut impl Backend) {
        self.truncate(0, backend);
        if let Occupant::Here(sequence) = &mut self.occupant {
            sequence.fail(error);
        }
    }

    fn truncate(&mut self, keep: usize, backend: &mut impl Backend) {
        if keep < self.evaluated.len() {
            self.evaluated.truncate(backend.truncate(self.index, keep));
        }
    }
}

/// Never a token whose output is needed, which only evaluating it gives.
fn valid_prefix(evaluated: &[Token], sequence: &Sequence) -> usize {
    let context = &sequence.progress.tokens[..sequence.first_wanted()];
    evaluated.iter().zip(context).take_while(|(cached, wanted)| cached == wanted).count()
}
