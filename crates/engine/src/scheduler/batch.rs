//! What goes into the next forward pass.

use std::ops::Range;
use std::sync::Arc;

use super::slot::{Allowance, Slot};
use crate::backend::{Backend, BatchEntry, Memory, PassTaps};
use crate::cache::Cache;
use crate::limits::{
    BATCH_DRAFT_TOKENS, BATCH_EXTRA_OUTPUTS, MAX_DRAFT, SHARED_PROMPT_TOKENS, SHARED_STRANDS,
    WORTH_A_PASS,
};

#[derive(Default)]
pub(super) struct Batch {
    /// Each lane's are together, in order of position.
    pub entries: Vec<BatchEntry>,
    pub taps: PassTaps,
    pub members: Vec<Member>,
    /// Prompt tokens in a pass that no stream waits for.
    prompt_tokens: usize,
    /// The slot of the last batch that one strand had to itself, and whether that was the last of all.
    last_solo: (usize, bool),
    /// Strands that are one token from their logits, after how many of those their sequence has before them.
    streams: Vec<(usize, Runner)>,
    /// Those further behind, after how far that is.
    prompts: Vec<(usize, Runner)>,
}

/// A strand that is due.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Runner {
    pub slot: usize,
    /// In its sequence's list.
    pub strand: usize,
    pub lane: usize,
}

pub(super) struct Member {
    pub runner: Runner,
    pub rows: Range<usize>,
}

impl Batch {
    pub fn new(prompt_tokens: usize) -> Self {
        Self { prompt_tokens, ..Self::default() }
    }

    /// Every stream gets its token and its guess. Prompts share the rest equally, and get little
    /// while others stream. The guesses may take `spare_cells`.
    pub fn fill(&mut self, slots: &mut [Slot], cache: &Cache<impl Backend>, spare_cells: usize) {
        self.entries.clear();
        self.members.clear();
        self.taps = PassTaps::default();
        let solo = self.sort_out(slots, cache);
        let is_shared = !self.streams.is_empty() || slots.iter().any(Slot::is_away);
        let mut left = if is_shared { SHARED_PROMPT_TOKENS } else { self.prompt_tokens };
        let guesses = BATCH_DRAFT_TOKENS.min(spare_cells);
        let mut budget = Allowance { tokens: 0, guesses, outputs: BATCH_EXTRA_OUTPUTS };

        let others_wait = !(self.streams.is_empty() && self.prompts.is_empty());
        let solo = solo.filter(|_| !(self.last_solo.1 && others_wait));
        self.last_solo = solo.map_or((self.last_solo.0, false), |runner| (runner.slot, true));

        let mut add = |runner @ Runner { slot, strand, lane }, most: usize| {
            let (start, earlier) = (cache.length(lane), self.entries.len());
            budget.tokens = most.min(cache.next_stop(lane) - start);
            slots[slot].add_to(&mut self.entries, (strand, lane), start, &mut budget);
            let rows = earlier..self.entries.len();
            self.members.extend((!rows.is_empty()).then(|| Member { runner, rows: rows.clone() }));
            rows.len()
        };
        if let Some(runner) = solo {
            add(runner, left);
        } else {
            for &(_, runner) in &self.streams {
                add(runner, 1 + MAX_DRAFT);
            }
            // None gets more than the shortest needs, whose first token would wait for all of that.
            self.prompts.sort_unstable();
            let most = self.prompts.first().map_or(0, |&(behind, _)| behind.max(WORTH_A_PASS));
            for (place, &(_, runner)) in self.prompts.iter().enumerate() {
                left -= add(runner, left.div_ceil(self.prompts.len() - place).min(most));
            }
        }
        self.add_taps(slots);
        slots.iter_mut().filter(|slot| self.has(slot.index)).for_each(Slot::count_pass);
    }

    pub fn has(&self, slot: usize) -> bool {
        self.members.iter().any(|member| member.runner.slot == slot)
    }

    /// Those that have logits.
    pub fn output_rows(&self, member: &Member) -> Vec<usize> {
        member.rows.clone().filter(|&row| self.entries[row].wants_logits).collect()
    }

    fn add_taps(&mut self, slots: &[Slot]) {
        for Member { runner, rows } in &self.members {
            let taps = &slots[runner.slot].strands()[runner.strand].taps;
            if self.entries[rows.end - 1].wants_logits {
                self.taps.layers.extend(taps.read_layers());
            }
            if !taps.steering.is_empty() {
                self.taps.steering.push((rows.clone(), Arc::clone(&taps.steering)));
            }
        }
    }

    /// Lists the streams and the prompts, and returns the strand whose turn it is of those that need
    /// a pass to themselves. They get every other one.
    fn sort_out(&mut self, slots: &[Slot], cache: &Cache<impl Backend>) -> Option<Runner> {
        self.streams.clear();
        self.prompts.clear();
        // llama.cpp reorders such a model's batch, and its layers' outputs don't say how.
        let is_reordered = cache.backend.memory() == Memory::Recurrent;
        let (mut solo, mut sequences) = (None, 0);
        for slot in slots {
            sequences += usize::from(slot.is_away());
            if !slot.sequence().is_some_and(|own| own.can_send() && !own.is_waiting()) {
                continue;
            }
            sequences += 1;
            let earlier = self.streams.len();
            for (place, lane, strand) in slot.due() {
                let runner = Runner { slot: slot.index, strand: place, lane };
                match strand.tokens.len() - cache.length(lane) {
                    _ if is_reordered && !strand.taps.is_empty() => {
                        let has_had_its_turn = |own: &Runner| own.slot <= self.last_solo.0;
                        solo = solo.into_iter().chain([runner]).min_by_key(has_had_its_turn);
                    }
                    1 => self.streams.push((self.streams.len() - earlier, runner)),
                    behind => self.prompts.push((behind, runner)),
                }
            }
        }
        if sequences > 1 {
            // A wide search takes several passes for a step, and doesn't make each long for the others.
            self.streams.sort_unstable();
            let firsts = self.streams.partition_point(|&(before, _)| before == 0);
            self.streams.truncate(firsts + SHARED_STRANDS);
        }
        solo
    }
}
