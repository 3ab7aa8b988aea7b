//! All that the model has evaluated and still holds, within one budget of memory.
//!
//! A slot's tokens are in the model's cells, where slots share a prefix without a copy. They stay there
//! after their sequence has left, and move to the `Store` when the slot or the cells are needed. So
//! a pass costs the same however many conversations are kept.
//!
//! A model that can't go back to any position also saves *checkpoints* to the store as it runs. It
//! goes back by restoring the last one that fits.

mod claim;
mod store;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

pub(crate) use claim::{Claim, shared_length};
use store::{Prefix, Store};

use crate::Token;
use crate::backend::{Backend, BatchEntry, Memory, PassTaps};
use crate::limits::{
    CHECKPOINT_SPACING, LONGEST_CHAIN, MEMORY_CHECK_PERIOD, PROMPT_ENDING, SEGMENT_TOKENS,
    WORTH_A_PASS,
};

pub(crate) struct Cache<B> {
    pub backend: B,
    contents: Vec<Content>,
    /// The slots that a sequence can be seated in. The others are only lent, and keep nothing when closed.
    seats: usize,
    store: Store,
    /// Bytes for the cells and the store together.
    budget: usize,
    /// Less, if other models or programs have taken the memory, and when that was last looked at.
    affordable: Option<(usize, Instant)>,
    /// What they take now, for other threads to read.
    bytes: Arc<AtomicUsize>,
    /// Counts the openings and closings of slots.
    clock: u64,
}

/// Of one slot.
#[derive(Default)]
struct Content {
    tokens: Vec<Token>,
    claim: Claim,
    /// Whether a sequence is using it.
    is_open: bool,
    last_used: u64,
    /// Its length when it was last saved or restored.
    last_checkpoint: usize,
    /// The lengths at which it is due for a checkpoint.
    stops: Vec<usize>,
}

impl Content {
    /// Whether a sequence that shares this much can have the slot, and lose it one token at most.
    fn is_continued_by(&self, shared: usize) -> bool {
        !self.is_open && self.tokens.len() <= shared + 1
    }
}

impl<B: Backend> Cache<B> {
    pub fn new(backend: B, seats: usize, all_slots: usize, budget: usize) -> Self {
        let contents = (0..all_slots).map(|_| Content::default()).collect();
        let (store, affordable, bytes, clock) = Default::default();
        Self { backend, contents, seats, store, budget, affordable, bytes, clock }
    }

    pub fn seats(&self) -> usize {
        self.seats
    }

    pub fn all_slots(&self) -> usize {
        self.contents.len()
    }

    pub fn bytes(&self) -> &Arc<AtomicUsize> {
        &self.bytes
    }

    /// How many tokens a slot holds.
    pub fn length(&self, slot: usize) -> usize {
        self.contents[slot].tokens.len()
    }

    /// About how many cells these slots take together.
    pub fn cells_of(&self, mut slots: impl Iterator<Item = usize>) -> usize {
        let Some(first) = slots.next().map(|slot| &self.contents[slot].tokens) else {
            return 0;
        };
        let shared = |own: &[Token]| if self.is_whole() { shared_length(first, own) } else { 0 };
        let others = slots.map(|slot| &self.contents[slot].tokens);
        first.len() + others.map(|own| own.len() - shared(own)).sum::<usize>()
    }

    /// How many of a slot's tokens `context` could go on from.
    pub fn shared_with(&self, slot: usize, claim: &Claim, context: &[Token]) -> usize {
        let Content { tokens, claim: earlier, .. } = &self.contents[slot];
        if claim.covers(earlier) { shared_length(tokens, context) } else { 0 }
    }

    /// The length that a slot must not pass in the next batch.
    pub fn next_stop(&self, slot: usize) -> usize {
        self.contents[slot].stops.iter().copied().min().unwrap_or(usize::MAX)
    }

    /// How many of the first `count` tokens that an open slot is to hold could then be taken from it.
    pub fn will_share(&self, slot: usize, count: usize) -> usize {
        let stops = self.contents[slot].stops.iter().copied().filter(|&stop| stop <= count);
        if self.is_whole() { count } else { stops.max().unwrap_or(0) }
    }

    /// Moves closed slots to the store until this many cells are free, and returns whether they are.
    pub fn make_room(&mut self, cells: usize) -> bool {
        self.make_room_sparing(cells, None)
    }

    /// The same, for `cells` that include all of `context`, some of which a slot may hold already.
    pub fn make_room_for(&mut self, claim: &Claim, context: &[Token], cells: usize) -> bool {
        // Or its own stored prefix could be what is evicted for it.
        let stored = self.store.find(claim, context, self.is_whole());
        self.store.mark_used(stored, self.clock + 1);
        let Some((source, shared)) = self.best_source(claim, context) else {
            return self.make_room(cells);
        };
        if !self.make_room_sparing(cells - shared, Some(source)) && !self.contents[source].is_open {
            self.save(source);
            self.truncate(source, shared);
        }
        self.backend.free_cells() + self.length(source).min(shared) >= cells
    }

    /// Chooses a closed slot for a sequence, and gives it all of `context` that needs no evaluation.
    pub fn open(&mut self, claim: &Claim, context: &[Token]) -> usize {
        let source = self.best_source(claim, context);
        let continued =
            source.filter(|&(slot, shared)| self.contents[slot].is_continued_by(shared));
        let slot = continued.map(|(slot, _)| slot).unwrap_or_else(|| {
            let closed = self.closed_slots().min_by_key(|&slot| self.contents[slot].last_used);
            closed.inspect(|&slot| self.save(slot)).expect("the scheduler has a free slot")
        });
        let own = source.filter(|&(source, _)| source == slot);
        self.truncate(slot, own.map_or(0, |(_, shared)| shared));
        if let Some((source, shared)) = source.filter(|_| own.is_none()) {
            self.backend.fork(source, slot, shared);
            self.contents[slot].tokens.extend(&context[..shared]);
        }
        self.clock += 1;
        let content = &mut self.contents[slot];
        (content.claim, content.is_open, content.last_used) = (claim.clone(), true, self.clock);
        self.restore(slot, context);
        slot
    }

    /// Opens one more slot, empty, for a sequence that is seated.
    pub fn lend(&mut self) -> Option<usize> {
        let spare = (self.seats..self.all_slots()).find(|&slot| !self.contents[slot].is_open);
        let oldest = || self.closed_slots().min_by_key(|&slot| self.contents[slot].last_used);
        let slot = spare.or_else(oldest)?;
        self.clear(slot, true);
        self.contents[slot].is_open = true;
        Some(slot)
    }

    /// Closes a slot that was lent. Its tokens move to the store if they `are_wanted`.
    pub fn give_back(&mut self, slot: usize, are_wanted: bool) {
        self.clear(slot, are_wanted);
        self.contents[slot].is_open = false;
    }

    /// Turns an open slot to another context, and gives it all of that which needs no evaluation.
    pub fn refill(&mut self, slot: usize, claim: &Claim, context: &[Token]) {
        let own = self.shared_with(slot, claim, context);
        match self.best_source(claim, context).filter(|&(_, shared)| shared > own) {
            Some((source, shared)) if self.is_whole() => {
                self.truncate(slot, 0);
                self.backend.fork(source, slot, shared);
                self.contents[slot].tokens.extend(&context[..shared]);
            }
            _ => self.truncate(slot, own),
        }
        self.contents[slot].claim = claim.clone();
        self.restore(slot, context);
    }

    /// Drops what a slot holds beyond the start of `context`. That one rule serves a rewind and a
    /// wrong guess.
    pub fn follow(&mut self, slot: usize, context: &[Token]) {
        let valid = shared_length(&self.contents[slot].tokens, context);
        self.truncate(slot, valid);
        if self.length(slot) < valid {
            self.restore(slot, context);
        }
        let Content { tokens, stops, last_checkpoint, .. } = &self.contents[slot];
        let length = tokens.len();
        // In a long prompt they come closer together toward its end, where an edit is likelier.
        let spacing = CHECKPOINT_SPACING.max(context.len() - length);
        let is_due = stops.contains(&length) || length >= last_checkpoint + spacing;
        if is_due && !self.is_whole() {
            self.save(slot);
            self.contents[slot].stops.retain(|&stop| stop > length);
        }
    }

    /// The sequence with these tokens leaves its slot. If it `will_return`, it is owed what it
    /// evaluated, even where it declines the rest of the cache.
    pub fn close(&mut self, slot: usize, tokens: &[Token], will_return: bool) {
        self.truncate(slot, shared_length(&self.contents[slot].tokens, tokens));
        self.clock += 1;
        let content = &mut self.contents[slot];
        (content.is_open, content.last_used) = (false, self.clock);
        content.claim.takes_any |= !will_return;
        // Or every pass would go through its cells.
        if slot >= self.seats || content.tokens.is_empty() {
            self.clear(slot, true);
        }
    }

    /// After a failed pass, the slots that were in it are empty.
    pub fn evaluate(&mut self, batch: &[BatchEntry], taps: &PassTaps) -> Result<(), String> {
        batch.iter().for_each(|entry| self.contents[entry.slot].tokens.push(entry.token));
        let outcome = self.backend.evaluate(batch, taps);
        if outcome.is_err() {
            batch.iter().for_each(|entry| self.truncate(entry.slot, 0));
        }
        self.keep_to_budget();
        outcome
    }

    fn keep_to_budget(&mut self) {
        let taken = |cache: &Self| cache.backend.bytes_taken() + cache.store.bytes();
        if self.affordable.is_none_or(|(_, at)| at.elapsed() > MEMORY_CHECK_PERIOD) {
            // An eighth of the budget stays free, for all else that a request needs.
            let within = |free: usize| (taken(self) + free).saturating_sub(self.budget / 8);
            self.affordable = self.backend.free_memory().map(|free| (within(free), Instant::now()));
        }
        self.store.shrink_to(self.store_limit());
        self.bytes.store(taken(self), Ordering::Relaxed);
    }

    pub fn is_whole(&self) -> bool {
        self.backend.memory() == Memory::Whole
    }

    fn store_limit(&self) -> usize {
        let budget = self.affordable.map_or(self.budget, |(bytes, _)| bytes.min(self.budget));
        budget.saturating_sub(self.backend.bytes_taken())
    }

    fn closed_slots(&self) -> impl Iterator<Item = usize> {
        (0..self.seats).filter(|&slot| !self.contents[slot].is_open)
    }

    /// The slot from which the most of `context` can be had, and how much that is.
    fn best_source(&self, claim: &Claim, context: &[Token]) -> Option<(usize, usize)> {
        let offers = self.contents.iter().enumerate().filter_map(|(slot, content)| {
            let shared = shared_length(&content.tokens, context);
            let is_continued = content.is_continued_by(shared);
            let is_usable = claim.covers(&content.claim) && (is_continued || self.is_whole());
            (is_usable && shared > 0).then_some((shared, is_continued, slot))
        });
        offers.max().map(|(shared, _, slot)| (slot, shared))
    }

    fn make_room_sparing(&mut self, cells: usize, spared: Option<usize>) -> bool {
        while self.backend.free_cells() < cells {
            let idle = self.closed_slots().filter(|&s| self.length(s) > 0 && Some(s) != spared);
            let Some(slot) = idle.min_by_key(|&slot| self.contents[slot].last_used) else {
                return false;
            };
            self.clear(slot, true);
        }
        true
    }

    fn clear(&mut self, slot: usize, is_worth_saving: bool) {
        if is_worth_saving {
            self.save(slot);
        }
        self.truncate(slot, 0);
        self.contents[slot].last_used = 0;
    }

    fn truncate(&mut self, slot: usize, keep: usize) {
        let content = &mut self.contents[slot];
        if keep < content.tokens.len() {
            content.tokens.truncate(self.backend.truncate(slot, keep));
            content.last_checkpoint = content.last_checkpoint.min(content.tokens.len());
        }
    }

    /// Copies to the store what it lacks of a slot's tokens, as far as it has room.
    pub fn save(&mut self, slot: usize) {
        let is_whole = self.is_whole();
        let Content { tokens, claim, last_checkpoint, .. } = &mut self.contents[slot];
        *last_checkpoint = tokens.len();
        let stored = self.store.find(claim, tokens, is_whole);
        let is_done = stored.length == tokens.len();
        // Each checkpoint has a state of its own, and only the last of a chain can be evicted. So a
        // chain that is long, or has no room to grow, is replaced by one segment.
        let may_grow = is_whole || is_done || self.store.parts(stored).len() < LONGEST_CHAIN;
        let has_grown = may_grow && self.save_after(stored, slot);
        if !has_grown && !is_whole && stored.length > 0 {
            self.save_after(Prefix::default(), slot);
        }
    }

    /// Returns whether the store had room for all.
    fn save_after(&mut self, mut stored: Prefix, slot: usize) -> bool {
        let (is_whole, limit) = (self.is_whole(), self.store_limit());
        let Content { tokens, claim, last_used, is_open, .. } = &self.contents[slot];
        let last_used = if *is_open { self.clock } else { *last_used };
        self.store.mark_used(stored, last_used);
        while stored.length < tokens.len() {
            let most = if is_whole { stored.length + SEGMENT_TOKENS } else { usize::MAX };
            let positions = stored.length..tokens.len().min(most);
            let has_room = |bytes| self.store.make_room(stored, claim, bytes, limit);
            let Some(saved) = self.backend.save(slot, positions.clone(), has_room) else {
                return false;
            };
            stored = self.store.extend(stored, claim, &tokens[positions], saved, last_used);
        }
        true
    }

    /// Adds to a slot what the store has beyond it of `context`, and plans the checkpoints in the rest.
    fn restore(&mut self, slot: usize, context: &[Token]) {
        let is_whole = self.is_whole();
        let stored = self.store.find(&self.contents[slot].claim, context, is_whole);
        self.store.mark_used(stored, self.clock);
        if !is_whole && stored.length > self.length(slot) {
            self.truncate(slot, 0);
        }
        let content = &mut self.contents[slot];
        for (saved, part) in self.store.parts(stored) {
            let missing = part.start.max(content.tokens.len())..part.end;
            if missing.is_empty() {
                continue;
            }
            if !self.backend.restore(slot, saved, missing.clone()) {
                break;
            }
            content.tokens.extend(&context[missing]);
        }
        let length = content.tokens.len();
        content.last_checkpoint = if is_whole { 0 } else { stored.length.min(length) };
        // Where others may part from it: after a system prompt, before the opening of the reply,
        // which a chat's next turn can spell differently, and before the first draw.
        let partings = [stored.known, context.len().saturating_sub(PROMPT_ENDING)];
        let partings = partings.into_iter().filter(|&stop| stop >= stored.length + WORTH_A_PASS);
        content.stops =
            partings.chain([context.len()]).filter(|&stop| !is_whole && stop > length).collect();
    }
}
