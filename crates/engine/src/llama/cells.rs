//! Counts the cells of llama.cpp's KV cache that are in use, which it doesn't tell.

use crate::limits::SEGMENT_TOKENS;

pub(super) struct Cells {
    /// For each slot and position, an index into `holders`.
    by_slot: Vec<Vec<u32>>,
    /// How many slots have each cell.
    holders: Vec<u16>,
    freed: Vec<u32>,
    most_in_use: usize,
}

impl Cells {
    pub fn new(slots: usize) -> Self {
        let (holders, freed, most_in_use) = Default::default();
        Self { by_slot: vec![Vec::new(); slots], holders, freed, most_in_use }
    }

    pub fn in_use(&self) -> usize {
        self.holders.len() - self.freed.len()
    }

    /// llama.cpp gives out its lowest free cell, so only this many have ever taken memory.
    pub fn most_in_use(&self) -> usize {
        self.most_in_use
    }

    pub fn push(&mut self, slot: usize) {
        let cell = self.freed.pop().unwrap_or_else(|| {
            self.holders.push(0);
            self.holders.len() as u32 - 1
        });
        self.holders[cell as usize] = 1;
        self.by_slot[slot].push(cell);
        self.most_in_use = self.most_in_use.max(self.in_use());
    }

    /// A whole segment passes through the cells, even if the slot keeps fewer.
    pub fn restore(&mut self, slot: usize, count: usize) {
        self.most_in_use = self.most_in_use.max(self.in_use() + SEGMENT_TOKENS);
        (0..count).for_each(|_| self.push(slot));
    }

    pub fn truncate(&mut self, slot: usize, keep: usize) {
        for cell in self.by_slot[slot].drain(keep..) {
            self.holders[cell as usize] -= 1;
            self.freed.extend((self.holders[cell as usize] == 0).then_some(cell));
        }
    }

    pub fn fork(&mut self, from: usize, to: usize, length: usize) {
        self.by_slot[to] = self.by_slot[from][..length].to_vec();
        self.by_slot[to].iter().for_each(|&cell| self.holders[cell as usize] += 1);
    }
}
