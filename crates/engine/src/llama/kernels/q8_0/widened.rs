//! The product for a batch in AVX2, with the same bits as for one token.
//!
//! AVX2 multiplies signed bytes only after moving their signs. With several tokens it pays to widen a
//! tile's weights to 16 bits first, once for all of them.

use std::arch::x86_64::*;
use std::cell::RefCell;

use super::{BLOCK_VALUES, Block, PREFETCH, PREFETCH_BYTES, TILE_ROWS, fold, matmul, quantised};
use crate::llama::kernels::tensor::{Node, Worker};

/// Below this, widening costs more than it saves.
const FEWEST_TOKENS: usize = 4;

/// A tile of longer rows, once widened, doesn't stay in a first-level cache of 32 KB.
const LONGEST_ROW: usize = 2560;

const CACHE_LINE: usize = 64;

/// A block's values in even places and in odd ones, so that a lane still sums four neighbours.
type Halves = [__m256i; 2];

#[derive(Clone, Copy)]
struct Activations {
    values: Halves,
    scale: f32,
}

/// One block of each row of a tile.
#[derive(Clone, Copy)]
struct Weights {
    /// Times 256, which saves a shift. The scales make up for it, and neither rounds.
    values: [Halves; TILE_ROWS],
    scales: __m256,
}

pub(super) fn is_quicker_for(node: &Node) -> bool {
    node.inputs().is_some_and(|[weights, activations]| {
        activations.sizes[1] >= FEWEST_TOKENS && weights.sizes[0] <= LONGEST_ROW
    })
}

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) unsafe fn multiply(node: &Node, worker: Worker) {
    thread_local!(static BUFFERS: RefCell<(Vec<Activations>, Vec<Weights>)> = RefCell::default());
    let ([weights, activations], output) = (node.inputs().expect("`takes` checked"), node.output());
    let blocks = weights.sizes[0] / BLOCK_VALUES;
    let (tokens, worker) = matmul::split(worker, activations.sizes[1], matmul::PANEL_TOKENS);
    let (prefetch, (mut panel, mut tile)) = (*PREFETCH, BUFFERS.take());
    for tokens in matmul::panels(tokens) {
        panel.clear();
        for token in tokens.clone() {
            let row = activations.row([token, 0, 0]);
            // SAFETY: a row of the activations is as long as one of the weights.
            panel.extend(unsafe { quantised(row, blocks) }.map(|block| widen_activations(&block)));
        }
        // Each token fetches its part of a later tile, so that memory works while the processor does.
        let lines = (TILE_ROWS * blocks * size_of::<Block>()).div_ceil(CACHE_LINE * tokens.len());
        for row in worker.share(weights.sizes[1] / TILE_ROWS).map(|tile| tile * TILE_ROWS) {
            let rows = [0, 1, 2, 3].map(|next| weights.row::<Block>([row + next, 0, 0]));
            tile.clear();
            // SAFETY: each row has this many blocks.
            tile.extend(
                (0..blocks).map(|at| widen_weights(rows.map(|row| unsafe { &*row.add(at) }))),
            );
            let mut ahead = rows[3].wrapping_add(blocks).cast::<i8>().wrapping_add(PREFETCH_BYTES);
            for (token, activations) in tokens.clone().zip(panel.chunks_exact(blocks)) {
                for _ in 0..lines {
                    prefetch.line(ahead);
                    ahead = ahead.wrapping_add(CACHE_LINE);
                }
                // SAFETY: the token has an output for each row, and no other worker has these.
                unsafe {
                    let target = output.row::<f32>([token, 0, 0]).add(row);
                    _mm_storeu_ps(target, products(&tile, activations));
                }
            }
        }
    }
    BUFFERS.replace((panel, tile));
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn widen_activations(block: &Block) -> Activations {
    let bytes = block.load();
    let values = [_mm256_slli_epi16::<8>(bytes), bytes].map(|high| _mm256_srai_epi16::<8>(high));
    Activations { values, scale: block.scale() }
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn widen_weights(blocks: [&Block; TILE_ROWS]) -> Weights {
    let widen = |v| [_mm256_slli_epi16::<8>(v), _mm256_and_si256(v, _mm256_set1_epi16(!0xFF))];
    let [a, b, c, d] = blocks.map(|block| block.scale);
    let scales = _mm256_cvtph_ps(_mm_setr_epi16(a, b, c, d, a, b, c, d));
    Weights {
        values: blocks.map(|block| widen(block.load())),
        scales: _mm256_mul_ps(scales, _mm256_set1_ps(1.0 / 256.0)),
    }
}

/// Of each row of the tile with one token.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn products(tile: &[Weights], token: &[Activations]) -> __m128 {
    let mut sums = [_mm256_setzero_ps(); TILE_ROWS];
    for (weights, activations) in tile.iter().zip(token) {
        let scales = _mm256_mul_ps(weights.scales, _mm256_set1_ps(activations.scale));
        for (row, sum) in sums.iter_mut().enumerate() {
            let half =
                |at: usize| _mm256_madd_epi16(weights.values[row][at], activations.values[at]);
            let products = _mm256_cvtepi32_ps(_mm256_add_epi32(half(0), half(1)));
            let scale = _mm256_permutevar_ps(scales, _mm256_set1_epi32(row as i32));
            *sum = _mm256_fmadd_ps(scale, products, *sum);
        }
    }
    fold(sums)
}
