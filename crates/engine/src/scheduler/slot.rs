//! A place for one running sequence. The cache holds its tokens, under the same index.

use crate::backend::BatchEntry;
use crate::sequence::{Origin, Progress, Sequence};

#[derive(Default)]
pub(super) enum Occupant {
    #[default]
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

#[derive(Default)]
pub(super) struct Slot {
    pub index: usize,
    pub occupant: Occupant,
    /// Of the sequence, which may be away.
    pub origin: Origin,
    /// When it was last filled, in the scheduler's count.
    pub seating: u64,
    /// The passes that it is owed before another owner may have it.
    pub passes_owed: usize,
}

impl Slot {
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

    /// Takes the sequence out, if it is here.
    pub fn replace(&mut self, occupant: Occupant) -> Option<Box<Sequence>> {
        match std::mem::replace(&mut self.occupant, occupant) {
            Occupant::Here(sequence) => Some(sequence),
            other => {
                self.occupant = other;
                None
            }
        }
    }

    /// Adds as many of its tokens from `start` to the batch as `budget` allows, then of its draft.
    pub fn add_to(&mut self, batch: &mut Vec<BatchEntry>, start: usize, budget: &mut Allowance) {
        let Occupant::Here(sequence) = &mut self.occupant else {
            return;
        };
        let first_wanted = sequence.first_wanted();
        let Progress { tokens, draft, usage, .. } = &mut sequence.progress;
        // Each slot has one logit vector of its own.
        let reach = (start + budget.tokens).min(first_wanted + 1 + budget.outputs);
        if let Some(spare) = reach.checked_sub(tokens.len()) {
            draft.truncate(spare.min(budget.guesses));
            budget.guesses -= draft.len();
        }
        let end = reach.min(tokens.len() + draft.len());
        for (position, &token) in (start..end).zip(tokens[start..].iter().chain(&*draft)) {
            let wants_logits = position >= first_wanted;
            batch.push(BatchEntry { slot: self.index, position, token, wants_logits });
        }
        usage.forward_passes += usize::from(end > start);
        self.passes_owed = self.passes_owed.saturating_sub(usize::from(end > start));
        budget.outputs -= end.saturating_sub(first_wanted + 1);
    }
}
