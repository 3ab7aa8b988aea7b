//! Who gets a slot, and who gives one up. A sequence that gives it up waits in the queue, and later
//! goes on from what the cache has kept.

use super::Scheduler;
use super::lanes::gain_by_waiting;
use super::slot::{Lane, Occupant, Slot};
use crate::backend::Backend;
use crate::limits::{HEADROOM_TOKENS, SLICE_PASSES, WORTH_A_PASS};
use crate::sequence::{Origin, Progress, Sequence, Strand};

impl<B: Backend> Scheduler<B> {
    /// Frees the slots of sequences that are over, and has the cache follow the others.
    pub(super) fn update_slots(&mut self) {
        for index in 0..self.slots.len() {
            let slot = &mut self.slots[index];
            if slot.sequence().is_some_and(Sequence::is_over)
                && let Some(sequence) = slot.replace(Occupant::Nobody)
            {
                self.close_lanes(index, &sequence, false);
                continue;
            }
            for strand in slot.strands() {
                slot.lane_of(strand)
                    .into_iter()
                    .for_each(|at| self.cache.follow(at, strand.context()));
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
            let (lead, origin) = (sequence.progress.lead(), &sequence.progress.origin);
            (lead.tokens.len() < too_long && !self.awaits_prefix(lead))
                .then(|| self.held_by(origin))
        }) {
            let seated = self.seated();
            let (next, has_slot) = (self.queue.get(place), seated < self.slots.len());
            let (lead @ Strand { tokens, claim, .. }, origin) =
                (next.progress.lead(), &next.progress.origin);
            let cells = tokens.len() + self.cells_due() + seated * HEADROOM_TOKENS;
            if has_slot && self.cache.make_room_for(claim, lead.context(), cells) {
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

    pub(super) fn seated(&self) -> usize {
        self.slots.iter().filter(|slot| !slot.is_free()).count()
    }

    fn fits_beside_its_elders(&self, progress: &Progress) -> bool {
        let (tokens, origin) = (&progress.lead().tokens, &progress.origin);
        let elders =
            self.slots.iter().filter(|s| !s.is_free() && s.origin.request <= origin.request);
        let held = |slot: &Slot| {
            self.cache.cells_of(slot.lanes.iter().map(|lane| lane.index))
                + self.tokens_due(slot)
                + HEADROOM_TOKENS
        };
        tokens.len() + elders.map(held).sum::<usize>() <= self.cache.backend.capacity()
    }

    /// For the tokens that seated sequences have yet to evaluate.
    pub(super) fn cells_due(&self) -> usize {
        self.slots.iter().map(|slot| self.tokens_due(slot)).sum()
    }

    pub(super) fn tokens_due(&self, slot: &Slot) -> usize {
        slot.due().map(|(_, lane, strand)| strand.tokens.len() - self.cache.length(lane)).sum()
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

    /// One that is paused, or else the newest of the line that holds the most.
    fn first_to_yield(&self, may_yield: impl Fn(&Slot) -> bool) -> Option<usize> {
        let here = self.slots.iter().filter(|slot| slot.sequence().is_some() && may_yield(slot));
        here.max_by_key(|slot| (is_paused(slot), self.held_by(&slot.origin), slot.seating))
            .map(|slot| slot.index)
    }

    /// Whether a seated sequence is about to evaluate a prefix that this one could then share.
    fn awaits_prefix(&self, follower: &Strand) -> bool {
        let busy = self.slots.iter().filter(|slot| self.tokens_due(slot) > 1 && !is_paused(slot));
        busy.flat_map(Slot::due).any(|(_, lane, leader)| {
            let gain = gain_by_waiting(&self.cache, (lane, leader), follower);
            // A leader that declined the cache may be evaluating what the follower can have now.
            let is_worth_it = leader.claim.takes_any && gain >= WORTH_A_PASS;
            is_worth_it || (gain > 0 && follower.claim.request == leader.claim.request)
        })
    }

    fn seat(&mut self, mut sequence: Box<Sequence>) {
        self.reclaim_lane();
        let lead = sequence.progress.lead();
        let (index, strand) = (self.cache.open(&lead.claim, lead.context()), Some(lead.id));
        let lost = sequence.progress.seat(self.cache.length(index));
        self.seatings += 1;
        self.slots[index] = Slot {
            index,
            lanes: vec![Lane { index, strand }],
            origin: sequence.progress.origin.clone(),
            occupant: Occupant::Here(sequence),
            seating: self.seatings,
            // Or with too small a cache, evaluating again could take nearly all the time.
            passes_owed: SLICE_PASSES + lost / WORTH_A_PASS,
        };
    }

    fn unseat(&mut self, index: usize) {
        if let Some(mut sequence) = self.slots[index].replace(Occupant::Nobody) {
            self.close_lanes(index, &sequence, true);
            sequence.progress.unseat(self.cache.length(index));
            self.queue.push_ahead(sequence);
        }
    }
}

fn is_paused(slot: &Slot) -> bool {
    slot.sequence().is_some_and(|sequence| !sequence.can_send() || sequence.has_waited_long())
}
