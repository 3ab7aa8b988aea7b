//! Attention over a cache of `f16` keys and values.
//!
//! A score is summed over a key's values from the first to the last, and an output over the keys in
//! order of position. A block of keys is converted once, for all the tokens and heads that share it.

mod softmax;

use std::cell::RefCell;
use std::ops::Range;

use crate::simd::{MOST_LANES, Simd, Task, prefetch};

/// A key's and a value's length must be a multiple of this.
pub(crate) const LENGTH_STEP: usize = 8;

/// Registers in a row of a tile. With three queries, the sums fill 12.
const REGISTERS: usize = 4;

/// To compute it, each cell must be in both caches, and each query and output as long as their rows.
#[derive(Clone, Copy)]
pub(crate) struct Attention<'a> {
    pub keys: Cache,
    pub values: Cache,
    /// In order of position.
    pub cells: &'a [u32],
    /// At least one, in order of their heads.
    pub queries: &'a [Query],
    pub scale: f32,
    pub soft_cap: Option<f32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Cache {
    pub start: *const u8,
    pub cell_stride: usize,
    pub head_stride: usize,
    /// Of one head's row, in values.
    pub length: usize,
}

pub(crate) struct Query {
    pub values: *const f32,
    pub output: *mut f32,
    /// Of the cache.
    pub head: usize,
    /// Of `Attention::cells`.
    pub seen: Range<usize>,
    /// Negative infinity for none.
    pub sink: f32,
}

#[derive(Default)]
struct Scratch {
    /// These two have a row for each query.
    scores: Vec<f32>,
    outputs: Vec<f32>,
    /// Keys or values as floats.
    block: Vec<f32>,
}

/// Rows that are needed soon. They are used a head at a time, but memory is quickest read a cell at a time.
struct Ahead<'a> {
    cache: Cache,
    cells: &'a [u32],
    heads: Range<usize>,
    head: usize,
}

/// Rows of floats.
#[derive(Clone, Copy)]
struct Matrix {
    start: *mut f32,
    stride: usize,
}

impl Cache {
    #[inline(always)]
    fn row(self, cell: u32, head: usize) -> *const u8 {
        self.start.wrapping_add(cell as usize * self.cell_stride + head * self.head_stride)
    }
}

impl Ahead<'_> {
    #[inline(always)]
    fn fetch_a_row(&mut self) {
        let Some((&cell, rest)) = self.cells.split_first() else {
            return;
        };
        prefetch(self.cache.row(cell, self.head), self.cache.length * size_of::<u16>());
        self.head += 1;
        if self.head == self.heads.end {
            (self.cells, self.head) = (rest, self.heads.start);
        }
    }
}

impl Matrix {
    /// Filled with zeros, and with each row at the start of a cache line.
    #[inline(always)]
    fn within(buffer: &mut Vec<f32>, rows: usize, length: usize) -> Self {
        // An odd number of lines, so that the rows don't all compete for one set of the cache.
        let stride = (length.div_ceil(MOST_LANES) | 1) * MOST_LANES;
        buffer.clear();
        buffer.resize(rows * stride + MOST_LANES, 0.0);
        let start = buffer.as_mut_ptr();
        Self { start: start.wrapping_add(start.align_offset(64)), stride }
    }

    #[inline(always)]
    fn from(self, row: usize, column: usize) -> Self {
        Self { start: self.start.wrapping_add(row * self.stride + column), ..self }
    }
}

impl Task for Attention<'_> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        let (mut scratch, count, width) = (SCRATCH.take(), self.queries.len(), self.values.length);
        let first = self.queries.iter().map(|query| query.seen.start).min().unwrap_or(0);
        let end = self.queries.iter().map(|query| query.seen.end).max().unwrap_or(0);
        let cells = &self.cells[first..end];
        let padded = cells.len().next_multiple_of(REGISTERS * S::LANES);
        let scores = Matrix::within(&mut scratch.scores, count, padded);
        let outputs = Matrix::within(&mut scratch.outputs, count, width);
        let mut factors = Vec::with_capacity(count);
        // SAFETY: the caller's promise, and each matrix has a row for each query.
        unsafe {
            self.score(simd, cells, scores, &mut scratch.block);
            for (index, query) in self.queries.iter().enumerate() {
                let row = std::slice::from_raw_parts_mut(scores.from(index, 0).start, cells.len());
                let (before, rest) = row.split_at_mut(query.seen.start - first);
                let (seen, after) = rest.split_at_mut(query.seen.len());
                before.fill(0.0);
                after.fill(0.0);
                factors.push(softmax::exponentiate(seen, self.scale, self.soft_cap, query.sink));
            }
            self.mix(simd, cells, scores, outputs, &mut scratch.block);
            for (index, (query, factor)) in self.queries.iter().zip(factors).enumerate() {
                let sums = outputs.from(index, 0).start;
                (0..width).for_each(|at| *query.output.add(at) = *sums.add(at) * factor);
            }
        }
        SCRATCH.replace(scratch);
    }
}

impl Attention<'_> {
    /// Each run of queries that share a head, after the index of its first.
    #[inline(always)]
    fn by_head(&self) -> impl Iterator<Item = (usize, &[Query])> {
        self.queries
            .chunk_by(|a, b| a.head == b.head)
            .scan(0, |next, run| Some((std::mem::replace(next, *next + run.len()), run)))
    }

    #[inline(always)]
    fn ahead<'a>(&self, cache: Cache, cells: &'a [u32], skipped: usize) -> Ahead<'a> {
        let heads = self.queries[0].head..self.queries[self.queries.len() - 1].head + 1;
        Ahead { cache, cells: cells.get(skipped..).unwrap_or(&[]), head: heads.start, heads }
    }

    /// Each lane has a key. Heads are the inner loop, because a cell's heads lie side by side.
    #[inline(always)]
    unsafe fn score<S: Simd>(&self, simd: S, cells: &[u32], scores: Matrix, buffer: &mut Vec<f32>) {
        let (size, length) = (REGISTERS * S::LANES, self.keys.length);
        let (block, mut ahead) =
            (Matrix::within(buffer, length, size), self.ahead(self.keys, cells, size));
        for first in (0..cells.len()).step_by(size) {
            for (index, queries) in self.by_head() {
                let head = queries[0].head;
                for lane in (0..size).step_by(S::LANES) {
                    // Lanes past the last key repeat it.
                    let mut rows = [self.keys.start; MOST_LANES];
                    for (at, row) in (first + lane..).zip(&mut rows[..S::LANES]) {
                        *row = self.keys.row(cells[at.min(cells.len() - 1)], head);
                        ahead.fetch_a_row();
                    }
                    // SAFETY: the rows are the cache's, and the block has a row for each of their values.
                    unsafe { transpose(simd, &rows, length, block.from(0, lane)) };
                }
                let (factors, sums) = (|at: usize| queries[at].values, scores.from(index, first));
                // SAFETY: a query has a value for each row of the block.
                unsafe {
                    add_rows::<S, REGISTERS>(simd, queries.len(), factors, block, length, sums)
                };
            }
        }
    }

    /// Each lane has a value of the output.
    #[inline(always)]
    unsafe fn mix<S: Simd>(
        &self,
        simd: S,
        cells: &[u32],
        weights: Matrix,
        outputs: Matrix,
        buffer: &mut Vec<f32>,
    ) {
        const KEYS: usize = 32;
        let (size, length) = (REGISTERS * S::LANES, self.values.length);
        let (block, mut ahead) =
            (Matrix::within(buffer, KEYS, length), self.ahead(self.values, cells, KEYS));
        for (first, part) in (0..).step_by(KEYS).zip(cells.chunks(KEYS)) {
            for (index, queries) in self.by_head() {
                let (head, count) = (queries[0].head, queries.len());
                let factors = |at: usize| weights.from(index + at, first).start.cast_const();
                // SAFETY: each row of a matrix is a whole number of registers, and each query has a
                // weight for each row of the block.
                unsafe {
                    for (key, &cell) in part.iter().enumerate() {
                        ahead.fetch_a_row();
                        widen(
                            simd,
                            self.values.row(cell, head).cast(),
                            length,
                            block.from(key, 0).start,
                        );
                    }
                    let whole = length / size * size;
                    for at in (0..whole).step_by(size) {
                        let (block, sums) = (block.from(0, at), outputs.from(index, at));
                        add_rows::<S, REGISTERS>(simd, count, factors, block, part.len(), sums);
                    }
                    for at in (whole..length).step_by(S::LANES) {
                        let (block, sums) = (block.from(0, at), outputs.from(index, at));
                        add_rows::<S, 1>(simd, count, factors, block, part.len(), sums);
                    }
                }
            }
        }
    }
}

/// Each lane's row of `f16` becomes a column of `target`.
#[inline(always)]
unsafe fn transpose<S: Simd>(
    simd: S,
    rows: &[*const u8; MOST_LANES],
    length: usize,
    target: Matrix,
) {
    for first in (0..length).step_by(LENGTH_STEP) {
        // SAFETY: the caller's promise.
        unsafe {
            let pairs = simd.columns(|lane| rows[lane].add(first * size_of::<u16>()));
            for (index, &pair) in pairs.iter().enumerate() {
                let [even, odd] = simd.halves(pair);
                simd.store(target.from(first + 2 * index, 0).start, even);
                simd.store(target.from(first + 2 * index + 1, 0).start, odd);
            }
        }
    }
}

#[inline(always)]
unsafe fn widen<S: Simd>(simd: S, halves: *const u16, length: usize, target: *mut f32) {
    let (whole, mut rest) = (length / S::LANES * S::LANES, [0; MOST_LANES]);
    // SAFETY: the source has `length` values, and the target has room for whole registers.
    unsafe {
        for at in (0..whole).step_by(S::LANES) {
            simd.store(target.add(at), simd.load_halves(halves.add(at)));
        }
        if whole < length {
            rest.as_mut_ptr().copy_from_nonoverlapping(halves.add(whole), length - whole);
            simd.store(target.add(whole), simd.load_halves(rest.as_ptr()));
        }
    }
}

/// To each query's row of `sums`, adds each of the block's `rows` times the query's factor for it.
#[inline(always)]
unsafe fn add_rows<S: Simd, const WIDTH: usize>(
    simd: S,
    queries: usize,
    factors: impl Fn(usize) -> *const f32,
    block: Matrix,
    rows: usize,
    sums: Matrix,
) {
    let mut done = 0;
    while done < queries {
        let (at, sums) = (|next: usize| factors(done + next), sums.from(done, 0));
        // SAFETY: the caller's promise.
        done += unsafe {
            match queries - done {
                1 => add_tile::<S, WIDTH, 1>(simd, [at(0)], block, rows, sums),
                2 | 4 => add_tile::<S, WIDTH, 2>(simd, [at(0), at(1)], block, rows, sums),
                _ => add_tile::<S, WIDTH, 3>(simd, [at(0), at(1), at(2)], block, rows, sums),
            }
        };
    }
}

/// Returns `QUERIES`.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "the indices name registers")]
unsafe fn add_tile<S: Simd, const WIDTH: usize, const QUERIES: usize>(
    simd: S,
    factors: [*const f32; QUERIES],
    block: Matrix,
    rows: usize,
    target: Matrix,
) -> usize {
    let mut sums = [[simd.float(0.0); WIDTH]; QUERIES];
    // SAFETY: the caller's promise.
    unsafe {
        for query in 0..QUERIES {
            for at in 0..WIDTH {
                sums[query][at] = simd.load(target.from(query, at * S::LANES).start);
            }
        }
        for row in 0..rows {
            for at in 0..WIDTH {
                let values = simd.load(block.from(row, at * S::LANES).start);
                for query in 0..QUERIES {
                    let factor = simd.float(*factors[query].add(row));
                    sums[query][at] = simd.mul_add(factor, values, sums[query][at]);
                }
            }
        }
        for query in 0..QUERIES {
            for at in 0..WIDTH {
                simd.store(target.from(query, at * S::LANES).start, sums[query][at]);
            }
        }
    }
    QUERIES
}
