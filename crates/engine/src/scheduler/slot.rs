//! One KV cache, and the sequence that uses it.
//!
//! A slot compares what it has evaluated with its sequence's tokens before each pass. That one rule
//! serves a cached prefix, a prompt in chunks, a rewind and a wrong guess.

use super::{Backend, BatchEntry};
use crate::sequence::{Origin, Sequence};
use crate::{Error, Token};

pub(super) enum Occupant {
    Nobody,
    Here(Box<Sequence>),
    /// The sequence is taking its turn, and keeps the slot.
    Away,
}

pub(super) struct Slot {
    pub index: usize,
    pub occupant: Occupant,
    /// When it was last filled, in the scheduler's count.
    pub seating: u64,
    /// What the KV cache holds. It outlives the sequence, for the next with the same prefix.
    pub evaluated: Vec<Token>,
    /// Of the sequence that is or was here.
    origin: Origin,
}

impl Slot {
    pub fn new(index: usize) -> Self {
        let (evaluated, origin) = Default::default();
        Self { index, occupant: Occupant::Nobody, seating: 0, evaluated, origin }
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

    pub fn vacate_if_over(&mut self) {
        if self.sequence().is_some_and(Sequence::is_over) {
            self.occupant = Occupant::Nobody;
        }
    }

    pub fn seat(&mut self, mut sequence: Box<Sequence>, seating: u64, backend: &mut impl Backend) {
        let reusable = self.reusable_by(&sequence, &self.evaluated);
        sequence.seat();
        self.origin.clone_from(&sequence.origin);
        self.seating = seating;
        self.occupant = Occupant::Here(sequence);
        self.begin_from(reusable, backend);
    }

    /// Keeps this much of the cache for a sequence that was just seated.
    pub fn begin_from(&mut self, cached: usize, backend: &mut impl Backend) {
        self.truncate(cached, backend);
        if let Occupant::Here(sequence) = &mut self.occupant
            && !sequence.has_had_a_turn()
        {
            sequence.usage.cached_tokens = self.evaluated.len();
        }
    }

    /// How many of `tokens`, which this slot holds or will, `sequence` may take over.
    pub fn reusable_by(&self, sequence: &Sequence, tokens: &[Token]) -> usize {
        let same_owner = self.origin.owner == sequence.origin.owner;
        let allowed = self.origin == sequence.origin || (same_owner && sequence.cache);
        if allowed { valid_prefix(tokens, sequence) } else { 0 }
    }

    /// Drops what was rewound or guessed wrong, and returns how many tokens wait to be evaluated.
    pub fn catch_up(&mut self, backend: &mut impl Backend) -> usize {
        let Some(sequence) = self.sequence().filter(|sequence| sequence.can_send()) else {
            return 0;
        };
        let length = sequence.tokens.len();
        self.truncate(valid_prefix(&self.evaluated, sequence), backend);
        length - self.evaluated.len()
    }

    /// Adds up to `room` of the waiting tokens to the batch, and if those are all, up to `guesses`
    /// of the draft. Returns how many guesses it added.
    pub fn add_to(&mut self, batch: &mut Vec<BatchEntry>, room: usize, guesses: usize) -> usize {
        let Occupant::Here(sequence) = &mut self.occupant else {
            return 0;
        };
        let (start, length) = (self.evaluated.len(), sequence.tokens.len());
        let spare = room.checked_sub(length - start);
        if let Some(spare) = spare {
            sequence.draft.truncate(spare.min(guesses));
        }
        let tokens = sequence.tokens[start..].iter().chain(&sequence.draft);
        for (position, &token) in (start..).zip(tokens).take(room) {
            self.evaluated.push(token);
            let wants_logits = position + 1 >= length;
            batch.push(BatchEntry { slot: self.index, position, token, wants_logits });
        }
        sequence.usage.forward_passes += usize::from(room > 0);
        spare.map_or(0, |_| sequence.draft.len())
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

/// Never the sequence's last token: its logits are needed, and only evaluating it gives them.
fn valid_prefix(evaluated: &[Token], sequence: &Sequence) -> usize {
    let context = &sequence.tokens[..sequence.tokens.len() - 1];
    evaluated.iter().zip(context).take_while(|(cached, wanted)| cached == wanted).count()
}
