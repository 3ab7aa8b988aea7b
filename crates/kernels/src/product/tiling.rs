//! Which rows of the weights are multiplied together.

use super::TILE_ROWS;

/// Up to so many tokens, a product waits for memory more than it computes.
const FEW_TOKENS: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub tiles: usize,
    rows: usize,
    /// In a tile.
    lanes: usize,
    /// Whether each lane has a stretch of rows to itself, which the processor then reads ahead in.
    /// Otherwise a tile's rows are neighbours, so that many tokens' results are cheap to store.
    is_spread: bool,
}

impl Tiling {
    #[inline(always)]
    pub fn new(rows: usize, lanes: usize, tokens: usize) -> Self {
        Self { tiles: rows.div_ceil(lanes), rows, lanes, is_spread: tokens <= FEW_TOKENS }
    }

    /// Lanes past the last row repeat it.
    #[inline(always)]
    pub fn rows_of(self, tile: usize) -> [usize; TILE_ROWS] {
        let (mut rows, mut place) = ([0; TILE_ROWS], tile);
        for (lane, row) in rows[..self.lanes].iter_mut().enumerate() {
            *row =
                if self.is_spread { lane * self.tiles + place } else { tile * self.lanes + lane };
            *row = (*row).min(self.rows - 1);
            // Lanes at the same place of their stretches would compete for the same sets of the cache.
            place = if place + 1 == self.tiles { 0 } else { place + 1 };
        }
        rows
    }

    /// # Safety
    /// The output must have room for a value for each row.
    #[inline(always)]
    pub unsafe fn store(
        self,
        rows: &[usize; TILE_ROWS],
        values: &[f32; TILE_ROWS],
        output: *mut f32,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if !self.is_spread && rows[0] + self.lanes <= self.rows {
                return output.add(rows[0]).copy_from_nonoverlapping(values.as_ptr(), self.lanes);
            }
            (0..self.lanes).for_each(|lane| *output.add(rows[lane]) = values[lane]);
        }
    }
}
