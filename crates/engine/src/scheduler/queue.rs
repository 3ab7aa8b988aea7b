//! Sequences that wait for a slot, in fair order.
//!
//! Each owner is a line, and so is each request without one. The lines take turns, so a caller with
//! many waiting sequences delays a newcomer by one at most.

use std::collections::VecDeque;

use crate::sequence::{Origin, Sequence};

#[derive(Default)]
pub(super) struct Queue {
    /// Sorted by round, and within a round by arrival.
    waiting: VecDeque<(u64, Box<Sequence>)>,
    /// The round of the sequence that left last.
    round: u64,
}

impl Queue {
    pub fn push(&mut self, sequence: Box<Sequence>) {
        let mut newest_first = self.waiting.iter().rev();
        let ahead = newest_first
            .find(|(_, other)| same_line(&other.progress.origin, &sequence.progress.origin));
        let round = ahead.map_or(0, |(round, _)| *round).max(self.round) + 1;
        let place = self.waiting.partition_point(|(other, _)| *other <= round);
        self.waiting.insert(place, (round, sequence));
    }

    pub fn has_next(&self) -> bool {
        self.waiting.iter().any(|(_, sequence)| sequence.is_ready_for_a_slot())
    }

    pub fn pop(&mut self) -> Option<Box<Sequence>> {
        let next = self.waiting.iter().position(|(_, sequence)| sequence.is_ready_for_a_slot())?;
        let (round, sequence) = self.waiting.remove(next)?;
        self.round = self.round.max(round);
        Some(sequence)
    }

    pub fn drop_cancelled(&mut self) {
        self.waiting.retain(|(_, sequence)| !sequence.is_over());
    }
}

fn same_line(a: &Origin, b: &Origin) -> bool {
    a.owner == b.owner && (a.owner.is_some() || a.request == b.request)
}
