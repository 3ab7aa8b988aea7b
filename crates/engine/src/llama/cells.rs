//! Which cells of llama.cpp's KV cache hold which positions of each slot.
//!
//! llama.cpp doesn't tell, but a cache without a sliding window always gives out its lowest free cell,
//! and so does this. For other caches only the counts are right.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

pub(super) struct Cells {
    /// Each in order of position.
    by_slot: Vec<Vec<u32>>,
    /// For each cell that was ever used, its token's position and how many slots have it.
    positions: Vec<u32>,
    holders: Vec<u16>,
    freed: BinaryHeap<Reverse<u32>>,
}

impl Cells {
    pub fn new(slots: usize) -> Self {
        let (positions, holders, freed) = Default::default();
        Self { by_slot: vec![Vec::new(); slots], positions, holders, freed }
    }

    pub fn length(&self, slot: usize) -> usize {
        self.by_slot[slot].len()
    }

    pub fn in_use(&self) -> usize {
        self.positions.len() - self.freed.len()
    }

    /// By cell, up to the last that was ever used.
    pub fn positions(&self) -> &[u32] {
        &self.positions
    }

    pub fn push(&mut self, slot: usize) {
        let cell = self.take(self.length(slot) as u32);
        self.by_slot[slot].push(cell);
    }

    pub fn truncate(&mut self, slot: usize, keep: usize) {
        self.by_slot[slot].split_off(keep).into_iter().for_each(|cell| self.release(cell));
    }

    pub fn fork(&mut self, from: usize, to: usize, length: usize) {
        self.by_slot[to] = self.by_slot[from][..length].to_vec();
        self.by_slot[to].iter().for_each(|&cell| self.holders[cell as usize] += 1);
    }

    /// These positions of a slot in the order of their cells, which is how llama.cpp saves them.
    pub fn in_order_of_cell(&self, slot: usize, positions: Range<usize>) -> Vec<u32> {
        let mut positions = Vec::from_iter(positions.map(|position| position as u32));
        positions.sort_by_key(|&position| self.by_slot[slot][position as usize]);
        positions
    }

    /// Each of the `saved` positions takes a cell in turn, and the slot keeps those that are `wanted`.
    pub fn restore(&mut self, slot: usize, saved: &[u32], wanted: Range<usize>) {
        let cells = Vec::from_iter(saved.iter().map(|&position| self.take(position)));
        self.by_slot[slot].resize(wanted.end, 0);
        for (cell, position) in cells.into_iter().zip(saved.iter().map(|&at| at as usize)) {
            match wanted.contains(&position) {
                true => self.by_slot[slot][position] = cell,
                false => self.release(cell),
            }
        }
    }

    fn take(&mut self, position: u32) -> u32 {
        let Some(Reverse(cell)) = self.freed.pop() else {
            self.positions.push(position);
            self.holders.push(1);
            return self.positions.len() as u32 - 1;
        };
        (self.positions[cell as usize], self.holders[cell as usize]) = (position, 1);
        cell
    }

    fn release(&mut self, cell: u32) {
        self.holders[cell as usize] -= 1;
        if self.holders[cell as usize] == 0 {
            self.freed.push(Reverse(cell));
        }
    }
}
