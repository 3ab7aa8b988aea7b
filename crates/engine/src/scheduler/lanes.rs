//! Gives the cache's slots to the strands of seated sequences.
//!
//! A sequence is sure of one lane, and borrows more while there are any. With fewer lanes than
//! strands it gets through them in several passes. So no sequence ever waits for another's lanes.

use super::Scheduler;
use super::slot::{Lane, Occupant, Slot};
use crate::backend::Backend;
use crate::cache::{Cache, shared_length};
use crate::limits::WORTH_A_PASS;
use crate::sequence::{Sequence, Strand};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cells {
    /// Each sequence gets one strand going in any case, and the scheduler then makes room for it.
    ToBeFound,
    AsTheyAre,
}

impl<B: Backend> Scheduler<B> {
    pub(super) fn assign_lanes(&mut self, cells: Cells) {
        let is_wide = |slot: &&Slot| slot.lanes.len() > 1 || slot.strands().len() > 1;
        let (wide, seated) = (self.slots.iter().filter(is_wide).count(), self.seated());
        let share = (self.cache.all_slots() - (seated - wide)) / wide.max(1);
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            if matches!(slot.strands(), [only] if slot.lanes.len() == 1 && slot.lane_of(only).is_some())
            {
                continue;
            }
            let due_elsewhere = self.cells_due() - self.tokens_due(slot);
            let Slot { occupant: Occupant::Here(sequence), lanes, .. } = &mut self.slots[index]
            else {
                continue;
            };
            let (cache, strands) = (&mut self.cache, &sequence.progress.strands[..]);
            Assignment { cache, lanes, strands, share, due_elsewhere, cells }.run();
        }
    }

    /// Before a sequence is seated, whose slot's own lane may be on loan.
    pub(super) fn reclaim_lane(&mut self) {
        let seats = self.slots.len();
        let held = self.slots.iter().flat_map(|slot| &slot.lanes).filter(|lane| lane.index < seats);
        if held.count() < seats {
            return;
        }
        for slot in &mut self.slots {
            if let Some(place) = (1..slot.lanes.len()).find(|&at| slot.lanes[at].index < seats) {
                return self.cache.give_back(slot.lanes.remove(place).index, true);
            }
        }
    }

    /// Closes the lanes of a slot that `sequence` has left.
    pub(super) fn close_lanes(&mut self, index: usize, sequence: &Sequence, will_return: bool) {
        let (progress, mut lanes) =
            (&sequence.progress, std::mem::take(&mut self.slots[index].lanes));
        // What the next turn of a chat goes on from stays in the cells, and isn't copied to the store.
        if let Some(main) = progress.strands.first().filter(|_| !will_return)
            && lanes[0].strand != Some(main.id)
            && self.cache.is_whole()
        {
            self.cache.refill(index, &main.claim, &main.tokens);
            lanes.iter_mut().for_each(|lane| _ = lane.strand.take_if(|id| *id == main.id));
            lanes[0].strand = Some(main.id);
        }
        for Lane { index, strand } in lanes {
            let tokens = strand.and_then(|id| progress.strand(id)).map(|strand| &strand.tokens[..]);
            self.cache.close(index, tokens.unwrap_or_default(), will_return);
        }
    }
}

/// How many more of `follower`'s tokens could be shared once `leader` has been evaluated in `lane`.
pub(super) fn gain_by_waiting(
    cache: &Cache<impl Backend>,
    (lane, leader): (usize, &Strand),
    follower: &Strand,
) -> usize {
    if !follower.claim.covers(&leader.claim) {
        return 0;
    }
    let shared = cache.will_share(lane, shared_length(follower.context(), &leader.tokens));
    shared.saturating_sub(cache.length(lane))
}

/// For one sequence.
struct Assignment<'a, B> {
    cache: &'a mut Cache<B>,
    lanes: &'a mut Vec<Lane>,
    strands: &'a [Strand],
    /// The most lanes that it may hold.
    share: usize,
    /// The cells that other sequences need.
    due_elsewhere: usize,
    cells: Cells,
}

impl<'a, B: Backend> Assignment<'a, B> {
    fn run(mut self) {
        let strands = self.strands;
        for lane in self.lanes.iter_mut() {
            lane.strand.take_if(|id| strands.iter().all(|strand| strand.id != *id));
        }
        while self.lanes.len() > self.share.max(1)
            && let Some(lane) = self.lanes.pop()
        {
            self.cache.give_back(lane.index, lane.strand.is_some());
        }
        if self.cells == Cells::ToBeFound {
            self.bequeath();
        }
        let is_stalled = self.running().next().is_none();
        for strand in strands.iter().filter(|strand| strand.is_due()) {
            if Lane::of(strand, self.lanes).is_none()
                && self.may_join(strand)
                && let Some(place) = self.find_lane(strand, is_stalled)
            {
                self.give(place, strand);
                // What `may_join` counted on sharing can be gone with the lane's earlier tokens.
                if self.cells == Cells::AsTheyAre && !self.cache.make_room(self.cells_due()) {
                    self.lanes[place].strand = None;
                    self.cache.refill(self.lanes[place].index, &strand.claim, &[]);
                }
            }
        }
        for lane in self.lanes.extract_if(1.., |lane| lane.strand.is_none()) {
            self.cache.give_back(lane.index, false);
        }
    }

    /// Before any lane is overwritten, each goes to a strand that continues it.
    fn bequeath(&mut self) {
        for strand in self.strands {
            if Lane::of(strand, self.lanes).is_some() {
                continue;
            }
            let leads_to_it = |lane: &Lane| {
                let length = self.cache.length(lane.index);
                length > 0
                    && self.cache.shared_with(lane.index, &strand.claim, strand.context()) == length
            };
            let place = self.lanes.iter().position(|own| own.strand.is_none() && leads_to_it(own));
            if let Some(place) = place {
                self.give(place, strand);
            }
        }
    }

    /// With those of the other sequences.
    fn cells_due(&self) -> usize {
        let due = |(lane, own): (usize, &Strand)| own.tokens.len() - self.cache.length(lane);
        self.running().map(due).sum::<usize>() + self.due_elsewhere
    }

    /// The strands that are due and have a lane, each after that lane.
    fn running(&self) -> impl Iterator<Item = (usize, &'a Strand)> {
        let due = self.strands.iter().filter(|strand| strand.is_due());
        due.filter_map(|strand| Some((Lane::of(strand, self.lanes)?, strand)))
    }

    fn may_join(&mut self, strand: &Strand) -> bool {
        if self.running().any(|own| gain_by_waiting(self.cache, own, strand) >= WORTH_A_PASS) {
            return false;
        }
        let cells = strand.tokens.len() + self.cells_due();
        (self.cells == Cells::ToBeFound && self.running().next().is_none())
            || self.cache.make_room_for(&strand.claim, strand.context(), cells)
    }

    /// One that it has left over, or else another of the cache's, or else one that no due strand has.
    fn find_lane(&mut self, strand: &Strand, may_swap: bool) -> Option<usize> {
        let closest = |fits: &dyn Fn(&Lane) -> bool| {
            let places = (0..self.lanes.len()).filter(|&place| fits(&self.lanes[place]));
            places.max_by_key(|&place| {
                self.cache.shared_with(self.lanes[place].index, &strand.claim, strand.context())
            })
        };
        if let Some(place) = closest(&|lane| lane.strand.is_none()) {
            return Some(place);
        }
        let idle = closest(&|lane| may_swap && self.running().all(|(own, _)| own != lane.index));
        if self.lanes.len() < self.share
            && let Some(index) = self.cache.lend()
        {
            self.lanes.push(Lane { index, strand: None });
            return Some(self.lanes.len() - 1);
        }
        idle.inspect(|&place| self.cache.save(self.lanes[place].index))
    }

    fn give(&mut self, place: usize, strand: &Strand) {
        self.lanes[place].strand = Some(strand.id);
        self.cache.refill(self.lanes[place].index, &strand.claim, strand.context());
    }
}
