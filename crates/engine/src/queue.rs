//! Work that waits for a model, in fair order.
//!
//! Each owner is a line, and so is each request without one. The lines take turns, so a caller with
//! many waiting sequences delays a newcomer by one at most.

use std::collections::VecDeque;

use crate::sequence::Origin;

pub(crate) trait Waiting {
    fn origin(&self) -> &Origin;

    fn is_cancelled(&self) -> bool;

    /// Whether it could use its turn now. Otherwise those behind it go first.
    fn is_ready(&self) -> bool {
        true
    }
}

pub(crate) struct Queue<T> {
    /// Sorted by round, and within a round by arrival.
    waiting: VecDeque<(u64, T)>,
    /// The round of the one that left last.
    round: u64,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), round: 0 }
    }
}

impl<T: Waiting> Queue<T> {
    pub fn push(&mut self, work: T) {
        let mut newest_first = self.waiting.iter().rev();
        let ahead = newest_first.find(|(_, other)| same_line(other.origin(), work.origin()));
        let round = ahead.map_or(0, |(round, _)| *round).max(self.round) + 1;
        let place = self.waiting.partition_point(|(other, _)| *other <= round);
        self.waiting.insert(place, (round, work));
    }

    pub fn has_next(&self) -> bool {
        self.waiting.iter().any(|(_, work)| work.is_ready())
    }

    pub fn pop(&mut self) -> Option<T> {
        let next = self.waiting.iter().position(|(_, work)| work.is_ready())?;
        let (round, work) = self.waiting.remove(next)?;
        self.round = self.round.max(round);
        Some(work)
    }

    pub fn drop_cancelled(&mut self) {
        self.waiting.retain(|(_, work)| !work.is_cancelled());
    }
}

fn same_line(a: &Origin, b: &Origin) -> bool {
    a.owner == b.owner && (a.owner.is_some() || a.request == b.request)
}
