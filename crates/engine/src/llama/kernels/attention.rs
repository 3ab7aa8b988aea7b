//! Masked attention over an F16 cache, one query and head at a time.
//!
//! It takes only the cells that a query sees, in the order of its `Sight`. So a result depends on
//! neither the other queries nor where in the cache its keys lie.

use std::arch::x86_64::*;
use std::cell::RefCell;

use llama_cpp_sys_2 as sys;

use super::tensor::{Node, View, Worker};
use crate::sampling::distribution::{highest, weight};

const LANES: usize = 8;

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
        && (mask.is_input && mask.is_matrix() && queries.sizes[3] == 1)
}

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) unsafe fn attend(node: &Node, worker: Worker) {
    thread_local!(static SCORES: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
    let [queries, keys, values, _] = node.inputs().expect("`takes` checked");
    let (output, scale) = (node.output(), f32::from_bits(node.param(0) as u32));
    // SAFETY: nothing changes a sight while a graph is computed.
    let sight = unsafe { &*node.sight().expect("`take_over` stored it") };
    sight.mark_used();
    let [_, tokens, heads, _] = queries.sizes;
    let mut scores = SCORES.take();
    // Tokens innermost: they share a head's keys, and each worker gets early and late ones alike.
    for job in worker.share(heads * tokens) {
        let (head, token) = (job / tokens, job % tokens);
        let (cells, shared_head) = (sight.of(token), head / (heads / keys.sizes[2]));
        let [keys, values] = [&keys, &values].map(|view| Rows::new(view, shared_head, cells));
        // SAFETY: all indices are within the sizes, and no other worker has this output row.
        unsafe {
            score(queries.row([token, head, 0]), keys, scale, &mut scores);
            let total = exponentiate(&mut scores);
            mix(&scores[..cells.len()], total, values, output.row([head, token, 0]));
        }
    }
    SCORES.replace(scores);
}

/// One head's keys or values, in the cells that a query sees.
#[derive(Clone, Copy)]
struct Rows<'a> {
    first: *const u16,
    stride: usize,
    length: usize,
    cells: &'a [u32],
}

impl<'a> Rows<'a> {
    fn new(view: &View, head: usize, cells: &'a [u32]) -> Self {
        Self {
            first: view.row([0, head, 0]),
            stride: view.strides[1],
            length: view.sizes[0],
            cells,
        }
    }

    /// An index past the end stands for the last.
    #[inline]
    fn row(self, index: usize) -> *const u16 {
        let cell = self.cells[index.min(self.cells.len() - 1)];
        self.first.wrapping_byte_add(cell as usize * self.stride)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    fn prefetch_after(self, index: usize) {
        let ahead = self.row(index + PREFETCH_KEYS);
        for offset in (0..self.length).step_by(32) {
            _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(offset).cast());
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
unsafe fn load(row: *const u16, offset: usize) -> __m256 {
    // SAFETY: the caller stays within the row.
    _mm256_cvtph_ps(unsafe { _mm_loadu_si128(row.add(offset).cast()) })
}

/// The scores fill whole registers, and those past the last key are negative infinity.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn score(query: *const f32, keys: Rows, scale: f32, scores: &mut Vec<f32>) {
    scores.resize(keys.cells.len().next_multiple_of(LANES), 0.0);
    for (first, scores) in (0..).step_by(LANES).zip(scores.as_chunks_mut::<LANES>().0) {
        let rows: [_; LANES] = std::array::from_fn(|lane| keys.row(first + lane));
        let mut sums = [_mm256_setzero_ps(); LANES];
        (first..first + LANES).for_each(|key| keys.prefetch_after(key));
        // SAFETY: the query is as long as a key.
        unsafe {
            for offset in (0..keys.length).step_by(LANES) {
                let query = _mm256_loadu_ps(query.add(offset));
                for (&row, sum) in rows.iter().zip(&mut sums) {
                    *sum = _mm256_fmadd_ps(query, load(row, offset), *sum);
                }
            }
            let scaled = _mm256_mul_ps(sum_each(sums), _mm256_set1_ps(scale));
            _mm256_storeu_ps(scores.as_mut_ptr(), scaled);
        }
    }
    scores[keys.cells.len()..].fill(f32::NEG_INFINITY);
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
        for (key, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            values.prefetch_after(key);
            let row = values.row(key);
            for (index, sum) in sums.iter_mut().enumerate() {
                let value = load(row, offset + index * LANES);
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
