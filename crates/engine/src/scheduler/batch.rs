//! What goes into the next forward pass.

use super::prefix::awaits_prefix;
use super::slot::{Allowance, Slot};
use super::{Backend, BatchEntry};
use crate::limits::{BATCH_DRAFT_TOKENS, BATCH_EXTRA_OUTPUTS, BATCH_TOKENS, SHARED_PROMPT_TOKENS};

/// A filler token costs a fraction of a pass, so a gap of up to this many slots is worth filling.
const WIDEST_FILLED_GAP: usize = 3;

#[derive(Default)]
pub(super) struct Batch {
    /// In order of slot, then of position.
    pub entries: Vec<BatchEntry>,
    /// The layers whose outputs are wanted. Such a batch has one slot.
    pub layers: Vec<usize>,
    /// Slots that take part with a filler token only.
    fillers: Vec<usize>,
    /// Slots that are one token from their logits, and those further behind.
    streams: Vec<usize>,
    prompts: Vec<usize>,
}

impl Batch {
    /// Every stream gets its token. Prompts share what is left, the oldest first, and get little
    /// of it while others stream.
    pub fn fill(&mut self, slots: &mut [Slot], backend: &mut impl Backend) {
        let last_was_solo = !self.layers.is_empty();
        self.entries.clear();
        self.layers.clear();
        self.fillers.clear();
        self.streams.clear();
        self.prompts.clear();
        let mut solo: Option<usize> = None;
        for index in 0..slots.len() {
            if backend.can_truncate() && awaits_prefix(slots, index) {
                continue;
            }
            let wants_states = slots[index].sequence().is_some_and(|s| !s.layers().is_empty());
            match slots[index].catch_up(backend) {
                0 => {}
                _ if wants_states => {
                    solo = solo.into_iter().chain([index]).min_by_key(|&i| slots[i].seating);
                }
                1 => self.streams.push(index),
                _ => self.prompts.push(index),
            }
        }
        let is_shared = !self.streams.is_empty() || slots.iter().any(Slot::is_away);
        let prompt_tokens = if is_shared { SHARED_PROMPT_TOKENS } else { BATCH_TOKENS };
        let mut budget = Allowance {
            tokens: prompt_tokens,
            guesses: BATCH_DRAFT_TOKENS,
            outputs: BATCH_EXTRA_OUTPUTS,
        };

        // llama.cpp reorders a batch of several slots, and its hidden states don't say how. So those
        // get every other pass to themselves.
        let others_wait = !(self.streams.is_empty() && self.prompts.is_empty());
        if let Some(index) = solo.filter(|_| !(last_was_solo && others_wait)) {
            self.layers.extend(slots[index].sequence().into_iter().flat_map(|s| s.layers()));
            return slots[index].add_to(&mut self.entries, &mut budget);
        }

        for &index in &self.streams {
            // Among other streams a guess takes a second pass, in which each of them could have
            // had a token.
            let guessed = slots[index].progress().map_or(0, |progress| progress.draft.len());
            let guessed = guessed.min(budget.guesses);
            budget.tokens = 1 + if guessed >= self.streams.len() { guessed } else { 0 };
            slots[index].add_to(&mut self.entries, &mut budget);
        }
        budget.tokens = prompt_tokens;
        self.prompts.sort_by_key(|&index| slots[index].seating);
        for &index in &self.prompts {
            slots[index].add_to(&mut self.entries, &mut budget);
        }
        if backend.can_truncate() {
            self.fill_gaps(slots, backend.window());
        }
        self.entries.sort_unstable_by_key(|entry| (entry.slot, entry.position));
    }

    /// llama.cpp runs slots together only if their ids are consecutive, and reads all the weights
    /// again after each gap. So a slot between two streams gets a token that is thrown away.
    fn fill_gaps(&mut self, slots: &[Slot], window: usize) {
        for pair in self.streams.windows(2) {
            let gap = &slots[pair[0] + 1..pair[1]];
            if gap.len() > WIDEST_FILLED_GAP
                || gap.iter().any(|slot| slot.evaluated.len() >= window)
            {
                continue;
            }
            for slot in gap {
                if self.entries.iter().all(|entry| entry.slot != slot.index) {
                    let (slot, position) = (slot.index, slot.evaluated.len());
                    self.entries.push(BatchEntry { slot, position, token: 0, wants_logits: false });
                    self.fillers.push(slot);
                }
            }
        }
    }

    /// Takes the filler tokens out of the caches again.
    pub fn drop_fillers(&mut self, slots: &mut [Slot], backend: &mut impl Backend) {
        for &index in &self.fillers {
            let evaluated = &mut slots[index].evaluated;
            evaluated.truncate(backend.truncate(index, evaluated.len()));
        }
    }

    /// Each slot that has a sequence in this batch, with the rows that have its logits.
    pub fn members(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = usize>)> {
        let mut first_row = 0;
        let slots = self.entries.chunk_by(|a, b| a.slot == b.slot).map(move |entries| {
            let rows = (first_row..).zip(entries).filter(|(_, entry)| entry.wants_logits);
            first_row += entries.len();
            (entries[0].slot, rows.map(|(row, _)| row))
        });
        slots.filter(|(slot, _)| !self.fillers.contains(slot))
    }
}
