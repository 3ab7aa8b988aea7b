//! The product for a long prompt outside exact mode, with AVX-512 and no VNNI.
//!
//! It multiplies as floats: four instructions for 64 products, where the exact kernel needs over six.
//! The activations aren't quantised, so the result differs a little from a short batch's.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::cell::RefCell;

use super::super::matmul;
use super::super::tensor::{Node, Worker};
use super::{BLOCK_VALUES, Block, with_avx512};

const LANES: usize = 16;

/// A tile's sums fill 24 registers.
const REGISTERS: usize = 4;
const ROWS: usize = REGISTERS * LANES;
const TOKENS: usize = 6;

/// For fewer in a worker's share, converting the weights doesn't pay.
const FEWEST_TOKENS: usize = 64;

/// One value of each row of a tile.
type Column = [__m512; REGISTERS];

#[target_feature(enable = "avx2,fma,f16c,avx512bw,avx512dq,avx512vl")]
pub(super) unsafe fn multiply(node: &Node, worker: Worker) {
    thread_local!(static TILE: RefCell<Vec<Column>> = const { RefCell::new(Vec::new()) });
    let ([weights, activations], output) = (node.inputs().expect("`takes` checked"), node.output());
    let ([length, rows, ..], count) = (weights.sizes, activations.sizes[1]);
    if count < FEWEST_TOKENS || !rows.is_multiple_of(ROWS) {
        // SAFETY: it has the same requirements.
        return unsafe { with_avx512(node, worker) };
    }
    let (tokens, worker) = matmul::split(worker, count, FEWEST_TOKENS);
    let mut tile = TILE.take();
    tile.resize(length, [_mm512_setzero_ps(); REGISTERS]);
    for row in worker.share(rows / ROWS).map(|tile| tile * ROWS) {
        for register in 0..REGISTERS {
            let rows = from_fn(|lane| weights.row([row + register * LANES + lane, 0, 0]));
            // SAFETY: these rows exist, with a value for each column.
            unsafe { convert(rows, register, &mut tile) };
        }
        for first in tokens.clone().step_by(TOKENS) {
            // A short group repeats its last token.
            let group: [_; TOKENS] = from_fn(|index| (first + index).min(tokens.end - 1));
            // SAFETY: a token has a value for each column, and no other worker has its outputs.
            unsafe {
                let sums = compute(&tile, group.map(|token| activations.row([token, 0, 0])));
                for (token, sums) in group.into_iter().zip(sums) {
                    output
                        .row::<f32>([token, 0, 0])
                        .add(row)
                        .cast::<Column>()
                        .write_unaligned(sums);
                }
            }
        }
    }
    TILE.replace(tile);
}

/// Fills one register of each column, with a row in each lane.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn convert(rows: [*mut Block; LANES], register: usize, tile: &mut [Column]) {
    for (index, columns) in tile.as_chunks_mut::<BLOCK_VALUES>().0.iter_mut().enumerate() {
        // SAFETY: each row has this block, and each load reads one whole array.
        unsafe {
            let blocks = rows.map(|row| &*row.add(index));
            let scales =
                _mm512_cvtph_ps(_mm256_loadu_si256(blocks.map(|b| b.scale).as_ptr().cast()));
            for (offset, columns) in (0..).step_by(4).zip(columns.as_chunks_mut::<4>().0) {
                let four = |block: &Block| {
                    block.values.as_ptr().add(offset).cast::<i32>().read_unaligned()
                };
                let mut fours = _mm512_loadu_si512(blocks.map(four).as_ptr().cast());
                for column in columns.iter_mut().rev() {
                    let values = _mm512_cvtepi32_ps(_mm512_srai_epi32::<24>(fours));
                    column[register] = _mm512_mul_ps(scales, values);
                    fours = _mm512_slli_epi32::<8>(fours);
                }
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn compute(tile: &[Column], tokens: [*mut f32; TOKENS]) -> [Column; TOKENS] {
    let mut sums = [[_mm512_setzero_ps(); REGISTERS]; TOKENS];
    for (index, column) in tile.iter().enumerate() {
        for (sums, token) in sums.iter_mut().zip(tokens) {
            // SAFETY: the token has this value.
            let value = _mm512_set1_ps(unsafe { *token.add(index) });
            for (sum, &weights) in sums.iter_mut().zip(column) {
                *sum = _mm512_fmadd_ps(weights, value, *sum);
            }
        }
    }
    sums
}
