//! Work that waits, in fair order.
//!
//! The lines of `Origin::shares_line` take turns, so a caller with much waiting work delays a newcomer
//! by one piece at most.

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
        let ahead = newest_first.find(|(_, other)| other.origin().shares_line(work.origin()));
        let round = ahead.map_or(0, |(round, _)| *round).max(self.round) + 1;
        let place = self.waiting.partition_point(|(other, _)| *other <= round);
        self.waiting.insert(place, (round, work));
    }

    /// Ahead of its own line, and of no other.
    pub fn push_ahead(&mut self, mut work: T) {
        for (_, other) in &mut self.waiting {
            if other.origin().shares_line(work.origin()) {
                std::mem::swap(other, &mut work);
            }
        }
        self.push(work);
    }

    /// The place of the first with the lowest `rank`. One without a rank is passed over.
    pub fn next_by(&self, rank: impl Fn(&T) -> Option<usize>) -> Option<usize> {
        let ready = self.waiting.iter().enumerate().filter(|(_, (_, work))| work.is_ready());
        let ranked = ready.filter_map(|(place, (_, work))| Some((rank(work)?, place)));
        ranked.min().map(|(_, place)| place)
    }

    pub fn get(&self, place: usize) -> &T {
        &self.waiting[place].1
    }

    pub fn take(&mut self, place: usize) -> T {
        let (round, work) = self.waiting.remove(place).expect("the place is in the queue");
        self.round = self.round.max(round);
        work
    }

    pub fn pop(&mut self) -> Option<T> {
        self.next_by(|_| Some(0)).map(|place| self.take(place))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.waiting.iter_mut().map(|(_, work)| work)
    }

    pub fn drop_cancelled(&mut self) {
        self.waiting.retain(|(_, work)| !work.is_cancelled());
    }
}
