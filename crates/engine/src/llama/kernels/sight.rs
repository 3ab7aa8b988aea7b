//! Which cells each token of a pass attends to, in order of position.
//!
//! Slots share one cache, so a sequence's cells lie anywhere in it, in any order. Reading the mask once
//! for all layers and heads also keeps the cells of other sequences from costing time.

use std::sync::atomic::{AtomicBool, Ordering};

use super::tensor::View;

/// Negative infinity as an `f16`. Every other value of a mask is 0.
const MASKED: u16 = 0xFC00;

const BLOCK: usize = 32;

#[derive(Default)]
pub(super) struct Sight {
    /// The address of the mask that it was read from, or 0.
    mask: usize,
    cells: Vec<u32>,
    /// Where each token's cells begin, and where the last one's end.
    bounds: Vec<usize>,
    was_used: AtomicBool,
}

/// Those of the graph that is about to be computed. A model can have several masks.
#[derive(Default)]
pub(super) struct Sights {
    #[expect(clippy::vec_box, reason = "nodes point to them")]
    all: Vec<Box<Sight>>,
    /// By cell. Without them, the order of the cells stands in.
    positions: Vec<u32>,
    has_warned: bool,
}

impl Sight {
    pub fn of(&self, token: usize) -> &[u32] {
        &self.cells[self.bounds[token]..self.bounds[token + 1]]
    }

    pub fn mark_used(&self) {
        self.was_used.store(true, Ordering::Relaxed);
    }

    /// Returns whether each token sees every position from 0 to its own, where those are known.
    unsafe fn read(&mut self, mask: &View, tokens: usize, positions: &[u32]) -> bool {
        self.cells.clear();
        self.bounds.splice(.., [0]);
        let position = |cell: &u32| positions.get(*cell as usize).copied();
        let mut is_consistent = true;
        for token in 0..tokens {
            // SAFETY: the caller's promise.
            let row: &[u16] =
                unsafe { std::slice::from_raw_parts(mask.row([token, 0, 0]), mask.sizes[0]) };
            let blocks = (0..).step_by(BLOCK).zip(row.chunks(BLOCK));
            for (first, block) in blocks.filter(|(_, block)| **block != [MASKED; BLOCK]) {
                let seen = (first..).zip(block).filter(|(_, value)| **value != MASKED);
                self.cells.extend(seen.map(|(cell, _): (u32, _)| cell));
            }
            let seen = &mut self.cells[self.bounds[token]..];
            if !positions.is_empty() {
                seen.sort_by_key(position);
                is_consistent &= seen.iter().map(position).eq((0..seen.len() as u32).map(Some));
            }
            self.bounds.push(self.cells.len());
        }
        is_consistent
    }
}

impl Sights {
    pub fn begin_pass(&mut self, positions: &[u32]) {
        positions.clone_into(&mut self.positions);
        self.forget();
    }

    /// # Safety
    /// The mask must be filled, with a row of `f16` for each token, and no thread may be computing.
    pub unsafe fn of(&mut self, mask: &View, tokens: usize) -> &Sight {
        // A pass can run several graphs, which fill the same mask anew.
        if self.all.iter().any(|sight| sight.was_used.load(Ordering::Relaxed)) {
            self.forget();
        }
        let address = mask.row::<u16>([0; 3]).addr();
        let found = self.all.iter().position(|sight| [address, 0].contains(&sight.mask));
        let index = found.unwrap_or_else(|| {
            self.all.push(Box::default());
            self.all.len() - 1
        });
        let sight = &mut self.all[index];
        let is_new = std::mem::replace(&mut sight.mask, address) == 0;
        // SAFETY: the caller's promise.
        let is_wrong = is_new && !unsafe { sight.read(mask, tokens, &self.positions) };
        if is_wrong && !std::mem::replace(&mut self.has_warned, true) {
            tracing::error!(
                "the cache's cells are not where they were expected: no output is exact"
            );
        }
        sight
    }

    fn forget(&mut self) {
        for sight in &mut self.all {
            (sight.mask, *sight.was_used.get_mut()) = (0, false);
        }
    }
}
