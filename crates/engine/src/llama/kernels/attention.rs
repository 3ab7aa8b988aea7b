//! Masked attention over an F16 cache, one query and head at a time.
//!
//! Keys are taken in the cache's order from the first that a query sees, and masked ones add nothing.
//! So a result depends on neither the other queries nor the length of the cache, and in an encoder's
//! pass not on where its text begins.

use std::arch::x86_64::*;
use std::cell::RefCell;
use std::ops::Range;

use llama_cpp_sys_2 as sys;

use super::tensor::{Node, View, Worker};
use crate::sampling::distribution::{highest, weight};

const LANES: usize = 8;

/// Negative infinity as an `f16`.
const MASKED: u16 = 0xFC00;

/// A head's rows lie apart in the cache, so they are fetched this many keys ahead.
const PREFETCH_KEYS: usize = 16;

/// Not with ALiBi, a soft cap or sinks.
pub(super) fn takes(node: &Node) -> bool {
    let Some([queries, keys, values, mask]) = node.inputs() else {
        return false;
    };
    let lengths = [keys.sizes[0], values.sizes[0]];
    (node.param(1), node.param(2)) == (0, 0)
        && queries.has_rows_of(sys::GGML_TYPE_F32)
        && [keys, values, mask].iter().all(|view| view.has_rows_of(sys::GGML_TYPE_F16))
        && lengths.iter().all(|length| length.is_multiple_of(LANES))
        && keys.sizes[1..] == values.sizes[1..]
        && mask.sizes[0] == keys.sizes[1]
}

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) unsafe fn attend(node: &Node, worker: Worker) {
    thread_local!(static SCORES: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
    let [queries, keys, values, mask] = node.inputs().expect("`takes` checked");
    let (output, scale) = (node.output(), f32::from_bits(node.param(0) as u32));
    let [_, tokens, heads, slots] = queries.sizes;
    let mut scores = SCORES.take();
    // Tokens innermost: they share a head's keys, and each worker gets early and late ones alike.
    for job in worker.share(slots * heads * tokens) {
        let (slot, head, token) = (job / tokens / heads, job / tokens % heads, job % tokens);
        // SAFETY: all indices are within the sizes, and no other worker has this output row.
        unsafe {
            let mask_row = mask.row([token, head % mask.sizes[2], slot % mask.sizes[3]]);
            let mask = std::slice::from_raw_parts::<u16>(mask_row, mask.sizes[0]);
            let (seen, query) = (unmasked(mask), queries.row([token, head, slot]));
            let cache = [seen.start, head / (heads / keys.sizes[2]), slot];
            score(query, Rows::new(&keys, cache), &mask[seen.clone()], scale, &mut scores);
            let total = exponentiate(&mut scores);
            let weights = &scores[..seen.len()];
            mix(weights, total, Rows::new(&values, cache), output.row([head, token, slot]));
        }
    }
    SCORES.replace(scores);
}

/// From the first key that a query sees to the last.
#[inline]
#[target_feature(enable = "avx2")]
fn unmasked(mask: &[u16]) -> Range<usize> {
    let (is_blank, is_seen) =
        (|block: &&[u16; 16]| **block == [MASKED; 16], |m: &u16| *m != MASKED);
    let mask =
        &mask[..mask.len() - 16 * mask.as_rchunks().1.iter().rev().take_while(is_blank).count()];
    let skipped = 16 * mask.as_chunks().0.iter().take_while(is_blank).count();
    let end = mask.iter().rposition(is_seen).map_or(0, |last| last + 1);
    mask[skipped..].iter().position(is_seen).map_or(0, |first| skipped + first)..end
}

/// One head's keys or values.
#[derive(Clone, Copy)]
struct Rows {
    first: *const u16,
    stride: usize,
    length: usize,
}

impl Rows {
    fn new(view: &View, indices: [usize; 3]) -> Self {
        Self { first: view.row(indices), stride: view.strides[1], length: view.sizes[0] }
    }

    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    unsafe fn load(self, row: usize, offset: usize) -> __m256 {
        // SAFETY: the caller stays within the rows.
        _mm256_cvtph_ps(unsafe {
            _mm_loadu_si128(self.first.byte_add(row * self.stride).add(offset).cast())
        })
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn prefetch_after(self, row: usize) {
        let ahead = self.first.wrapping_byte_add((row + PREFETCH_KEYS) * self.stride);
        for offset in (0..self.length).step_by(32) {
            _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(offset).cast());
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn score(query: *const f32, keys: Rows, mask: &[u16], scale: f32, scores: &mut Vec<f32>) {
    scores.resize(mask.len().next_multiple_of(LANES), 0.0);
    // A last block that isn't full repeats its last key, masked.
    let ((whole, rest), last) = (mask.as_chunks::<LANES>(), mask.len().saturating_sub(1));
    let filled: [_; LANES] = std::array::from_fn(|lane| *rest.get(lane).unwrap_or(&MASKED));
    let blocks = whole.iter().chain([&filled]).zip(scores.as_chunks_mut::<LANES>().0);
    for (first, (mask, scores)) in (0..).step_by(LANES).zip(blocks) {
        let rows: [_; LANES] = std::array::from_fn(|lane| last.min(first + lane));
        let mut sums = [_mm256_setzero_ps(); LANES];
        (first..first + LANES).for_each(|key| keys.prefetch_after(key));
        // SAFETY: the query is as long as a key, and there is a key for each entry of the mask.
        unsafe {
            for offset in (0..keys.length).step_by(LANES) {
                let query = _mm256_loadu_ps(query.add(offset));
                for (&row, sum) in rows.iter().zip(&mut sums) {
                    *sum = _mm256_fmadd_ps(query, keys.load(row, offset), *sum);
                }
            }
            let mask = _mm256_cvtph_ps(_mm_loadu_si128(mask.as_ptr().cast()));
            let biased = _mm256_fmadd_ps(sum_each(sums), _mm256_set1_ps(scale), mask);
            // A masked cell can hold anything that an earlier sequence left, so it is not added to.
            let masked = _mm256_cmp_ps::<_CMP_EQ_OQ>(mask, _mm256_set1_ps(f32::NEG_INFINITY));
            _mm256_storeu_ps(scores.as_mut_ptr(), _mm256_blendv_ps(biased, mask, masked));
        }
    }
}

/// Lane `i` of the result is the sum of register `i`.
#[inline]
#[target_feature(enable = "avx2")]
fn sum_each([a, b, c, d, e, f, g, h]: [__m256; LANES]) -> __m256 {
    let first = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    let second = _mm256_hadd_ps(_mm256_hadd_ps(e, f), _mm256_hadd_ps(g, h));
    let low = _mm256_permute2f128_ps::<0x20>(first, second);
    _mm256_add_ps(low, _mm256_permute2f128_ps::<0x31>(first, second))
}

/// Turns scores into the softmax's weights, and returns their sum.
#[inline]
#[target_feature(enable = "avx2")]
fn exponentiate(scores: &mut [f32]) -> f32 {
    let highest = highest(scores);
    for score in scores.iter_mut() {
        *score = weight(*score - highest);
    }
    let mut lanes = [0.0; LANES];
    for block in scores.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] += block[lane];
        }
    }
    lanes.iter().sum()
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn mix(weights: &[f32], total: f32, values: Rows, output: *mut f32) {
    let factor = if total == 0.0 { 0.0 } else { 1.0 / total };
    let mut offset = 0;
    while offset < values.length {
        // SAFETY: each part lies within a row, and the output is as long as one.
        offset += unsafe {
            match (values.length - offset) / LANES {
                8.. => mix_part::<8>(weights, factor, values, offset, output),
                4.. => mix_part::<4>(weights, factor, values, offset, output),
                _ => mix_part::<1>(weights, factor, values, offset, output),
            }
        };
    }
}

/// Returns how many values it wrote.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn mix_part<const REGISTERS: usize>(
    weights: &[f32],
    factor: f32,
    values: Rows,
    offset: usize,
    output: *mut f32,
) -> usize {
    let mut sums = [_mm256_setzero_ps(); REGISTERS];
    // SAFETY: there is a row of values for each weight, and the caller keeps the part in range.
    unsafe {
        for (row, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            values.prefetch_after(row);
            for (index, sum) in sums.iter_mut().enumerate() {
                let value = values.load(row, offset + index * LANES);
                *sum = _mm256_fmadd_ps(_mm256_set1_ps(weight), value, *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            let target = output.add(offset + index * LANES);
            _mm256_storeu_ps(target, _mm256_mul_ps(sum, _mm256_set1_ps(factor)));
        }
    }
    REGISTERS * LANES
}
