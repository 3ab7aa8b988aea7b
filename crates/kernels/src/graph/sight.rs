//! Which cells each token of a pass attends to, in order of position.
//!
//! Sequences share one cache, so their cells lie anywhere in it, in any order. Reading the mask once
//! for all layers and heads also keeps the cells of other sequences from costing time.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::node::View;

/// Negative infinity as an `f16`. Every other value of a mask is 0.
const MASKED: u16 = 0xFC00;

const BLOCK: usize = 32;

#[derive(Default)]
pub(super) struct Sight {
    /// The address of the mask that it was read from, or 0.
    mask: usize,
    /// Consecutive tokens of a sequence are a *bundle*, and share one stretch of these.
    pub cells: Vec<u32>,
    /// Each token's part of them.
    seen: Vec<Range<usize>>,
    /// Each bundle's tokens.
    bundles: Vec<Range<usize>>,
    /// Whether each token's cells are known to hold consecutive positions.
    pub is_in_order: bool,
    was_used: AtomicBool,
}

/// Those of the graph that is about to be computed. A model can have several masks.
#[derive(Default)]
pub(super) struct Sights {
    #[expect(clippy::vec_box, reason = "nodes point to them")]
    all: Vec<Box<Sight>>,
}

impl Sight {
    pub fn seen_by(&self, token: usize) -> Range<usize> {
        self.seen[token].clone()
    }

    pub fn bundles(&self) -> impl Iterator<Item = Range<usize>> {
        self.bundles.iter().cloned()
    }

    pub fn mark_used(&self) {
        self.was_used.store(true, Ordering::Relaxed);
    }

    unsafe fn read(&mut self, mask: &View, tokens: usize, positions: &[u32]) {
        self.cells.clear();
        self.seen.clear();
        self.bundles.clear();
        self.is_in_order = true;
        let (position, mut seen) =
            (|cell: &u32| positions.get(*cell as usize).copied(), Vec::new());
        for token in 0..tokens {
            // SAFETY: the caller's promise.
            let row: &[u16] =
                unsafe { std::slice::from_raw_parts(mask.row([token, 0, 0]), mask.sizes[0]) };
            seen.clear();
            let blocks = (0..).step_by(BLOCK).zip(row.chunks(BLOCK));
            for (first, block) in blocks.filter(|(_, block)| **block != [MASKED; BLOCK]) {
                let cells = (first..).zip(block).filter(|(_, value)| **value != MASKED);
                seen.extend(cells.map(|(cell, _): (u32, _)| cell));
            }
            seen.sort_by_key(position);
            let follows = |pair: &[u32]| {
                position(&pair[0]).map(|at| Some(at + 1)) == Some(position(&pair[1]))
            };
            self.is_in_order &= seen.windows(2).all(follows);
            self.add(token, &seen);
        }
    }

    fn add(&mut self, token: usize, seen: &[u32]) {
        // In its sequence a token sees one cell more than the last did, and in an encoder the same ones.
        let lengths = [seen.len(), seen.len().saturating_sub(1)];
        let shared =
            lengths.into_iter().find(|&length| length > 0 && self.cells.ends_with(&seen[..length]));
        self.cells.extend(&seen[shared.unwrap_or(0)..]);
        self.seen.push(self.cells.len() - seen.len()..self.cells.len());
        match self.bundles.last_mut().filter(|_| shared.is_some()) {
            Some(bundle) => bundle.end += 1,
            None => self.bundles.push(token..token + 1),
        }
    }
}

impl Sights {
    /// `positions` has that of each cell's token, as far as they are known.
    ///
    /// # Safety
    /// The mask must be filled, with a row of `f16` for each token, and no thread may be computing.
    pub unsafe fn of(&mut self, mask: &View, tokens: usize, positions: &[u32]) -> &Sight {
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
        if std::mem::replace(&mut sight.mask, address) == 0 {
            // SAFETY: the caller's promise.
            unsafe { sight.read(mask, tokens, positions) };
        }
        sight
    }

    pub fn forget(&mut self) {
        for sight in &mut self.all {
            (sight.mask, *sight.was_used.get_mut()) = (0, false);
        }
    }
}
