//! Who gets a slot, and who gives one up. A sequence that gives it up waits in the queue, and later
//! goes on from what the cache has kept.

use super::Scheduler;
use super::slot::{Occupant, Slot};
use crate::backend::Backend;
use crate::cache::shared_length;
use crate::limits::{HEADROOM_TOKENS, SLICE_PASSES, WORTH_A_PASS};
use crate::sequence::{Origin, Progress, Sequence};

impl<B: Backend> Scheduler<B> {
    /// Frees the slots of sequences that are over, and has the cache follow the others.
    pub(super) fn update_slots(&mut self) {
        for slot in &mut self.slots {
            match slot.sequence() {
                Some(sequence) if sequence.is_over() => {
                    self.cache.close(slot.index, &sequence.progress.tokens, false);
                    slot.occupant = Occupant::Nobody;
                }
                Some(sequence) => self.cache.follow(slot.index, sequence.context()),
                None => {}
            }
        }
    }

    /// Unseats sequences until the cells suffice for those that are left.
    pub(super) fn make_room(&mut self) {
        while !self.cache.make_room(self.cells_due())
            && let Some(index) = self.first_to_yield(|_| true)
        {
            self.unseat(index);
        }
    }

    /// The next is from the line that holds the fewest slots.
    ///
    /// While older sequences hold the cells that it needs, shorter ones may pass it. Once only younger
    /// ones do, none passes it, and those give way.
    pub(super) fn seat_waiting(&mut self) {
        let mut too_long = usize::MAX;
        while let Some(place) = self.queue.next_by(|sequence| {
            let Progress { tokens, origin, .. } = &sequence.progress;
            (tokens.len() < too_long && !self.awaits_prefix(sequence)).then(|| self.held_by(origin))
        }) {
            let seated = self.slots.iter().filter(|slot| !slot.is_free()).count();
            let (next, has_slot) = (self.queue.get(place), seated < self.slots.len());
            let Progress { tokens, origin, claim, .. } = &next.progress;
            let cells = tokens.len() + self.cells_due() + seated * HEADROOM_TOKENS;
            if has_slot && self.cache.make_room_for(claim, next.context(), cells) {
                let next = self.queue.take(place);
                self.seat(next);
                continue;
            }
            let waits_for_younger = has_slot && self.fits_beside_its_elders(&next.progress);
            let is_in_the_way = |slot: &Slot| {
                waits_for_younger && slot.origin.request > origin.request && slot.passes_owed == 0
            };
            match self.first_to_yield(|slot| self.owes(slot, origin) || is_in_the_way(slot)) {
                Some(index) => self.unseat(index),
                None if has_slot && !waits_for_younger => too_long = tokens.len(),
                None => return,
            }
        }
    }

    fn fits_beside_its_elders(&self, Progress { tokens, origin, .. }: &Progress) -> bool {
        let elders =
            self.slots.iter().filter(|s| !s.is_free() && s.origin.request <= origin.request);
        let held =
            |slot: &Slot| self.cache.length(slot.index) + self.tokens_due(slot) + HEADROOM_TOKENS;
        tokens.len() + elders.map(held).sum::<usize>() <= self.cache.backend.capacity()
    }

    /// For the tokens that seated sequences have yet to evaluate.
    pub(super) fn cells_due(&self) -> usize {
        self.slots.iter().map(|slot| self.tokens_due(slot)).sum()
    }

    fn tokens_due(&self, slot: &Slot) -> usize {
        let due = |own: &Sequence| own.progress.tokens.len() - self.cache.length(slot.index);
        slot.sequence().map_or(0, due)
    }

    fn held_by(&self, origin: &Origin) -> usize {
        self.slots.iter().filter(|slot| !slot.is_free() && slot.origin.shares_line(origin)).count()
    }

    /// Whether a slot's sequence must give way to one that waits.
    fn owes(&self, slot: &Slot, waiting: &Origin) -> bool {
        let lead = self.held_by(&slot.origin).saturating_sub(self.held_by(waiting));
        // A lead of one can't be evened out, so owners take turns at it.
        let has_had_its_turn = slot.passes_owed == 0 && slot.origin.owner != waiting.owner;
        is_paused(slot) || lead > 1 || (lead == 1 && has_had_its_turn)
    }

    /// One whose client isn't reading, or else the newest of the line that holds the most.
    fn first_to_yield(&self, may_yield: impl Fn(&Slot) -> bool) -> Option<usize> {
        let here = self.slots.iter().filter(|slot| slot.sequence().is_some() && may_yield(slot));
        here.max_by_key(|slot| (is_paused(slot), self.held_by(&slot.origin), slot.seating))
            .map(|slot| slot.index)
    }

    /// Whether a seated sequence is about to evaluate a prefix that this one could then share.
    fn awaits_prefix(&self, follower: &Sequence) -> bool {
        self.slots.iter().filter(|slot| self.tokens_due(slot) > 1 && !is_paused(slot)).any(|slot| {
            slot.sequence().is_some_and(|leader| {
                let (own, theirs) = (&follower.progress.claim, &leader.progress.claim);
                let shared = shared_length(follower.context(), &leader.progress.tokens);
                let shared = self.cache.will_share(slot.index, shared);
                let gain = shared.saturating_sub(self.cache.length(slot.index));
                // A leader that declined the cache may be evaluating what the follower can have now.
                let is_worth_it = theirs.takes_any && gain >= WORTH_A_PASS;
                own.covers(theirs) && (is_worth_it || (gain > 0 && own.request == theirs.request))
            })
        })
    }

    fn seat(&mut self, mut sequence: Box<Sequence>) {
        let index = self.cache.open(&sequence.progress.claim, sequence.context());
        let lost = sequence.progress.seat(self.cache.length(index));
        self.seatings += 1;
        self.slots[index] = Slot {
            index,
            origin: sequence.progress.origin.clone(),
            occupant: Occupant::Here(sequence),
            seating: self.seatings,
            // Or with too small a cache, evaluating again could take nearly all the time.
            passes_owed: SLICE_PASSES + lost / WORTH_A_PASS,
        };
    }

    fn unseat(&mut self, index: usize) {
        if let Some(mut sequence) = self.slots[index].replace(Occupant::Nobody) {
            self.cache.close(index, &sequence.progress.tokens, true);
            sequence.progress.unseat(self.cache.length(index));
            self.queue.push_ahead(sequence);
        }
    }
}

fn is_paused(slot: &Slot) -> bool {
    slot.sequence().is_some_and(|sequence| !sequence.can_send())
}
