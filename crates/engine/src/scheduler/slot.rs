//! One KV cache, and the sequence that uses it.
//!
//! A slot compares what it has evaluated with its sequence's tokens before each pass. That one rule
//! serves a cached prefix, a prompt in chunks and a rewind.

use std::cmp::Reverse;

use super::{Backend, BatchEntry};
use crate::sequence::Sequence;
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
    evaluated: Vec<Token>,
    owner: Option<String>,
}

impl Slot {
    pub fn new(index: usize) -> Self {
        Self { index, occupant: Occupant::Nobody, seating: 0, evaluated: Vec::new(), owner: None }
    }

    pub fn is_free(&self) -> bool {
        matches!(self.occupant, Occupant::Nobody)
    }

    pub fn vacate_if_over(&mut self) {
        if matches!(&self.occupant, Occupant::Here(sequence) if sequence.is_over()) {
            self.occupant = Occupant::Nobody;
        }
    }

    /// The best slot has the longest prefix to reuse, else it was filled longest ago.
    pub fn fitness(&self, sequence: &Sequence) -> impl Ord + use<> {
        (self.reusable(sequence), Reverse((self.seating, self.index)))
    }

    pub fn seat(&mut self, mut sequence: Box<Sequence>, seating: u64, backend: &mut impl Backend) {
        self.truncate(self.reusable(&sequence), backend);
        sequence.seat(self.evaluated.len());
        self.owner.clone_from(&sequence.owner);
        self.seating = seating;
        self.occupant = Occupant::Here(sequence);
    }

    /// Drops what a rewind took back, and returns how many tokens wait to be evaluated.
    pub fn catch_up(&mut self, backend: &mut impl Backend) -> usize {
        match &self.occupant {
            Occupant::Here(sequence) if sequence.can_send() => {
                let length = sequence.tokens.len();
                self.truncate(self.valid_prefix(sequence), backend);
                length - self.evaluated.len()
            }
            _ => 0,
        }
    }

    /// Adds up to `room` of the waiting tokens to the batch.
    pub fn add_to(&mut self, batch: &mut Vec<BatchEntry>, room: usize) {
        let Occupant::Here(sequence) = &mut self.occupant else {
            return;
        };
        let length = sequence.tokens.len();
        for position in (self.evaluated.len()..length).take(room) {
            let token = sequence.tokens[position];
            self.evaluated.push(token);
            batch.push(BatchEntry {
                slot: self.index,
                position,
                token,
                wants_logits: position + 1 == length,
            });
        }
        sequence.usage.forward_passes += usize::from(room > 0);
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

    fn reusable(&self, sequence: &Sequence) -> usize {
        match sequence.cache && sequence.owner == self.owner {
            true => self.valid_prefix(sequence),
            false => 0,
        }
    }

    /// Never the last token: its logits are needed, and only evaluating it gives them.
    fn valid_prefix(&self, sequence: &Sequence) -> usize {
        let context = &sequence.tokens[..sequence.tokens.len() - 1];
        let pairs = self.evaluated.iter().zip(context);
        pairs.take_while(|(cached, wanted)| cached == wanted).count()
    }

    fn truncate(&mut self, keep: usize, backend: &mut impl Backend) {
        if keep < self.evaluated.len() {
            self.evaluated.truncate(backend.truncate(self.index, keep));
        }
    }
}
