//! What goes into the next forward pass.

use super::slot::{Allowance, Slot};
use crate::backend::{Backend, BatchEntry};
use crate::cache::Cache;
use crate::limits::{
    BATCH_DRAFT_TOKENS, BATCH_EXTRA_OUTPUTS, MAX_DRAFT, SHARED_PROMPT_TOKENS, WORTH_A_PASS,
};

#[derive(Default)]
pub(super) struct Batch {
    /// Each slot's are together, in order of position.
    pub entries: Vec<BatchEntry>,
    /// The layers whose outputs are wanted. Such a batch has one slot.
    pub layers: Vec<usize>,
    /// Prompt tokens in a pass that no stream waits for.
    prompt_tokens: usize,
    /// The slot of the last batch that had layers.
    last_solo: usize,
    /// Slots that are one token from their logits.
    streams: Vec<usize>,
    /// Those further behind, after how far that is.
    prompts: Vec<(usize, usize)>,
}

impl Batch {
    pub fn new(prompt_tokens: usize) -> Self {
        Self { prompt_tokens, ..Self::default() }
    }

    /// Every stream gets its token and its guess. Prompts share the rest equally, and get little
    /// while others stream. The guesses may take `spare_cells`.
    pub fn fill(&mut self, slots: &mut [Slot], cache: &Cache<impl Backend>, spare_cells: usize) {
        let last_was_solo = !self.layers.is_empty();
        self.entries.clear();
        self.layers.clear();
        let solo = self.sort_out(slots, cache);
        let is_shared = !self.streams.is_empty() || slots.iter().any(Slot::is_away);
        let mut left = if is_shared { SHARED_PROMPT_TOKENS } else { self.prompt_tokens };
        let guesses = BATCH_DRAFT_TOKENS.min(spare_cells);
        let mut budget = Allowance { tokens: 0, guesses, outputs: BATCH_EXTRA_OUTPUTS };

        // llama.cpp can reorder a batch of several slots, and its hidden states don't say how. So
        // those get every other pass to themselves.
        let others_wait = !(self.streams.is_empty() && self.prompts.is_empty());
        let solo = solo.filter(|_| !(last_was_solo && others_wait));
        let layers =
            solo.and_then(|index| slots[index].sequence()).map(|sequence| sequence.layers());
        self.layers.extend(layers.unwrap_or_default());

        let mut add = |index: usize, most: usize| {
            let (start, earlier) = (cache.length(index), self.entries.len());
            budget.tokens = most.min(cache.next_stop(index) - start);
            slots[index].add_to(&mut self.entries, start, &mut budget);
            self.entries.len() - earlier
        };
        if let Some(index) = solo {
            add(index, left);
            self.last_solo = index;
            return;
        }
        for &index in &self.streams {
            add(index, 1 + MAX_DRAFT);
        }
        // None gets more than the shortest needs, whose first token would wait for all of that.
        self.prompts.sort_unstable();
        let most = self.prompts.first().map_or(0, |&(behind, _)| behind.max(WORTH_A_PASS));
        for (place, &(_, index)) in self.prompts.iter().enumerate() {
            left -= add(index, left.div_ceil(self.prompts.len() - place).min(most));
        }
    }

    /// Lists the streams and the prompts, and returns the slot whose turn it is of those that want
    /// hidden states.
    fn sort_out(&mut self, slots: &[Slot], cache: &Cache<impl Backend>) -> Option<usize> {
        self.streams.clear();
        self.prompts.clear();
        let mut solo: Option<&Slot> = None;
        for slot in slots {
            let Some(sequence) = slot.sequence().filter(|sequence| sequence.can_send()) else {
                continue;
            };
            match sequence.progress.tokens.len() - cache.length(slot.index) {
                _ if !sequence.layers().is_empty() => {
                    solo = solo
                        .into_iter()
                        .chain([slot])
                        .min_by_key(|own| own.index <= self.last_solo);
                }
                1 => self.streams.push(slot.index),
                behind => self.prompts.push((behind, slot.index)),
            }
        }
        solo.map(|slot| slot.index)
    }

    /// Each slot that has a sequence in this batch, with the rows that have its logits.
    pub fn members(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = usize>)> {
        let mut first_row = 0;
        self.entries.chunk_by(|a, b| a.slot == b.slot).map(move |entries| {
            let rows = (first_row..).zip(entries).filter(|(_, entry)| entry.wants_logits);
            first_row += entries.len();
            (entries[0].slot, rows.map(|(row, _)| row))
        })
    }
}
