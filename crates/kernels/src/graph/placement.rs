//! Which position each cell of a KV cache holds. llama.cpp doesn't tell, so this follows its writes.
//!
//! A model with a sliding window has two caches, and each has a buffer of its own.

use std::collections::BTreeMap;

use llama_cpp_sys_2 as sys;

use super::buffers::CopiedCell;
use super::node::Node;

#[derive(Default)]
pub(super) struct Placement {
    /// Of the tokens in this pass.
    batch: Vec<u32>,
    /// By the address of a cache's buffer, and then by cell.
    caches: BTreeMap<usize, Vec<u32>>,
}

impl Placement {
    pub fn begin_pass(&mut self, positions: impl Iterator<Item = u32>) {
        self.batch.clear();
        self.batch.extend(positions);
    }

    pub fn of(&self, buffer: sys::ggml_backend_buffer_t) -> &[u32] {
        self.caches.get(&buffer.addr()).map_or(&[], Vec::as_slice)
    }

    /// For a node that sets rows. It writes to a cache if an input gives it a row for each token.
    ///
    /// # Safety
    /// The graph's inputs must be filled.
    pub unsafe fn note_writes(&mut self, node: &Node) {
        let cells = node.source(1).filter(|cells| {
            cells.is_input
                && cells.has_rows_of(sys::GGML_TYPE_I64)
                && cells.sizes == [self.batch.len(), 1, 1, 1]
        });
        let Some(cells) = cells.map(|cells| cells.row::<u64>([0; 3])) else {
            return;
        };
        let cache = self.caches.entry(node.output().buffer.addr()).or_default();
        for (token, &position) in self.batch.iter().enumerate() {
            // SAFETY: the input has a value for each token.
            set(cache, unsafe { *cells.add(token) } as usize, position);
        }
    }

    pub fn positions_in(&self, cells: &[CopiedCell]) -> Vec<u32> {
        let position = |&(buffer, cell): &CopiedCell| self.caches.get(&buffer)?.get(cell).copied();
        cells.iter().filter_map(position).collect()
    }

    pub fn place(&mut self, cells: &[CopiedCell], positions: &[u32]) {
        let mut positions = positions.iter();
        for &(buffer, cell) in cells {
            if let Some(cache) = self.caches.get_mut(&buffer)
                && let Some(&position) = positions.next()
            {
                set(cache, cell, position);
            }
        }
    }
}

fn set(cache: &mut Vec<u32>, cell: usize, position: u32) {
    cache.resize(cache.len().max(cell + 1), 0);
    cache[cell] = position;
}
