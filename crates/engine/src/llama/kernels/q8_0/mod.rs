//! Q8_0 weights times a batch of activations.
//!
//! Except in `floats`, each output has the very bits of llama.cpp's AVX2 dot product: eight lanes
//! summed block by block, then folded. The speed comes from doing several rows and tokens at once, and
//! from fetching the weights ahead, which the processor can't do by itself for interleaved rows.

mod floats;
mod simd;
mod widened;

use std::arch::x86_64::*;
use std::cell::RefCell;
use std::sync::LazyLock;

use llama_cpp_sys_2 as sys;
use simd::{Avx2, Avx512, Simd, Vnni};

use super::tensor::{Node, View, Worker};
use super::{Kernel, matmul};

const BLOCK_VALUES: usize = 32;

/// Rows of weights that are multiplied together.
const TILE_ROWS: usize = 4;

/// How far ahead of its use a weight is fetched.
const PREFETCH_BYTES: usize = 8192;

#[derive(Clone, Copy)]
enum Prefetch {
    /// For weights that an earlier token brought in.
    Nothing,
    Plain,
    /// A weight is used once a pass, so it need not push anything out of the outer caches.
    NonTemporal,
}

impl Prefetch {
    #[inline(always)]
    fn line(self, address: *const i8) {
        // SAFETY: every x86-64 has SSE, and a prefetch may point anywhere.
        unsafe {
            match self {
                Self::Nothing => {}
                Self::Plain => _mm_prefetch::<_MM_HINT_T0>(address),
                Self::NonTemporal => _mm_prefetch::<_MM_HINT_NTA>(address),
            }
        }
    }
}

/// An Intel core drops a non-temporal line before its turn and reads it again, at less than half the speed.
static PREFETCH: LazyLock<Prefetch> = LazyLock::new(|| {
    let vendor = __cpuid(0);
    match [vendor.ebx, vendor.edx, vendor.ecx].map(u32::to_le_bytes).as_flattened() {
        b"AuthenticAMD" => Prefetch::NonTemporal,
        _ => Prefetch::Plain,
    }
});

/// ggml's `block_q8_0`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Block {
    /// An `f16`.
    scale: i16,
    values: [i8; BLOCK_VALUES],
}

impl Block {
    #[inline]
    #[target_feature(enable = "avx2")]
    fn load(&self) -> __m256i {
        // SAFETY: reads the 32 values.
        unsafe { _mm256_loadu_si256(self.values.as_ptr().cast()) }
    }

    #[inline]
    #[target_feature(enable = "f16c")]
    fn scale(&self) -> f32 {
        _mm_cvtss_f32(_mm_cvtph_ps(_mm_set1_epi16(self.scale)))
    }
}

/// A block of activations, with all that its products need worked out once.
#[derive(Clone, Copy)]
#[repr(C)]
struct Activations {
    values: __m256i,
    /// Per lane, what shifting the weights up by 128 adds, negated.
    correction: __m256i,
    scale: f32,
}

pub(super) fn takes(node: &Node) -> bool {
    let fits = |[weights, _]: [View; 2]| {
        weights.kind == sys::GGML_TYPE_Q8_0 && weights.sizes[1].is_multiple_of(TILE_ROWS)
    };
    matmul::takes(node) && node.inputs().is_some_and(fits)
}

/// The variants that this processor can run, the fastest first.
pub(super) fn available(exact: bool) -> impl Iterator<Item = Kernel> {
    let has_avx512 = is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    let has_vnni = has_avx512 && is_x86_feature_detected!("avx512vnni");
    let variants = [
        (has_vnni, with_vnni as Kernel),
        (has_avx512 && !exact, floats::multiply),
        (has_avx512, with_avx512),
        (true, with_avx2),
    ];
    variants.into_iter().filter_map(|(runs_here, kernel)| runs_here.then_some(kernel))
}

#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn with_avx2(node: &Node, worker: Worker) {
    // SAFETY: as for any `Kernel`, and `Kernels::new` found these instructions.
    unsafe {
        match widened::is_quicker_for(node) {
            true => widened::multiply(node, worker),
            false => multiply::<Avx2, 2>(node, worker),
        }
    }
}

#[target_feature(enable = "avx2,fma,f16c,avx512bw,avx512dq,avx512vl")]
unsafe fn with_avx512(node: &Node, worker: Worker) {
    // SAFETY: as for any `Kernel`, and `available` found these instructions.
    unsafe { multiply::<Avx512, 8>(node, worker) }
}

#[target_feature(enable = "avx2,fma,f16c,avx512bw,avx512dq,avx512vl,avx512vnni")]
unsafe fn with_vnni(node: &Node, worker: Worker) {
    // SAFETY: as for any `Kernel`, and `available` found these instructions.
    unsafe { multiply::<Vnni, 8>(node, worker) }
}

/// `WIDEST` is how many tokens' sums fit in the registers.
#[inline(always)]
unsafe fn multiply<S: Simd, const WIDEST: usize>(node: &Node, worker: Worker) {
    thread_local!(static PANEL: RefCell<Vec<Activations>> = const { RefCell::new(Vec::new()) });
    let ([weights, activations], output) = (node.inputs().expect("`takes` checked"), node.output());
    let blocks = weights.sizes[0] / BLOCK_VALUES;
    let (tokens, worker) = matmul::split(worker, activations.sizes[1], matmul::PANEL_TOKENS);
    let at = |row| weights.row([row, 0, 0]);
    let prefetch = *PREFETCH;
    // Taken out, because a closure would lose this function's instruction set.
    let mut panel = PANEL.take();
    for tokens in matmul::panels(tokens) {
        panel.clear();
        for token in tokens.clone() {
            // SAFETY: a row of the activations is as long as one of the weights.
            unsafe { quantise(activations.row([token, 0, 0]), blocks, &mut panel) };
        }
        for row in worker.share(weights.sizes[1] / TILE_ROWS).map(|tile| tile * TILE_ROWS) {
            let mut done = 0;
            while done < tokens.len() {
                let tile = Tile {
                    weights: [at(row), at(row + 1), at(row + 2), at(row + 3)],
                    activations: &panel[done * blocks..],
                    blocks,
                    output: output.row::<f32>([tokens.start + done, 0, 0]).wrapping_add(row),
                    output_stride: output.strides[1],
                    prefetch: if done == 0 { prefetch } else { Prefetch::Nothing },
                };
                // SAFETY: the tile's rows and tokens exist, and no other worker has its outputs.
                done += unsafe {
                    match (tokens.len() - done).min(WIDEST) {
                        8.. => tile.compute::<S, 8>(),
                        4.. => tile.compute::<S, 4>(),
                        3 => tile.compute::<S, 3>(),
                        2 => tile.compute::<S, 2>(),
                        _ => tile.compute::<S, 1>(),
                    }
                };
            }
        }
    }
    PANEL.replace(panel);
}

/// With llama.cpp's quantiser, so that the products equal its own.
///
/// # Safety
/// `row` must have the values of this many blocks for as long as the result lives.
unsafe fn quantised(row: *const f32, blocks: usize) -> impl Iterator<Item = Block> {
    let convert = matmul::traits(sys::GGML_TYPE_Q8_0).from_float.expect("Q8_0 has one");
    (0..blocks).map(move |index| {
        let (mut block, count) = (Block::default(), BLOCK_VALUES as i64);
        // SAFETY: the row has this block's values, and `block` has room for them.
        unsafe { convert(row.add(index * BLOCK_VALUES), (&raw mut block).cast(), count) };
        block
    })
}

#[target_feature(enable = "avx2,f16c")]
unsafe fn quantise(row: *const f32, blocks: usize, panel: &mut Vec<Activations>) {
    // SAFETY: the caller's promise.
    for block in unsafe { quantised(row, blocks) } {
        let values = block.load();
        let pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), values);
        let correction = _mm256_madd_epi16(pairs, _mm256_set1_epi16(-128));
        panel.push(Activations { values, correction, scale: block.scale() });
    }
}

struct Tile<'a> {
    weights: [*mut Block; TILE_ROWS],
    /// Token after token.
    activations: &'a [Activations],
    blocks: usize,
    output: *mut f32,
    output_stride: usize,
    prefetch: Prefetch,
}

impl Tile<'_> {
    /// Computes the first `TOKENS` tokens, and returns that number.
    #[inline(always)]
    unsafe fn compute<S: Simd, const TOKENS: usize>(&self) -> usize {
        assert!(self.activations.len() >= TOKENS * self.blocks);
        // SAFETY: every row has `blocks` blocks, and the caller has the instructions.
        unsafe {
            let mut sums = [S::zero(); TOKENS];
            for block in 0..self.blocks {
                // Rows follow each other in memory, so this walks ahead at the tile's own pace.
                let ahead = self.weights[0].wrapping_add(block * TILE_ROWS).cast::<i8>();
                for line in [0, 64, 128] {
                    self.prefetch.line(ahead.wrapping_add(PREFETCH_BYTES + line));
                }
                let [a, b, c, d] = self.weights;
                let weights =
                    S::load([&*a.add(block), &*b.add(block), &*c.add(block), &*d.add(block)]);
                for (token, sums) in sums.iter_mut().enumerate() {
                    S::add(
                        sums,
                        &weights,
                        self.activations.get_unchecked(token * self.blocks + block),
                    );
                }
            }
            for (token, sums) in sums.into_iter().enumerate() {
                _mm_storeu_ps(
                    self.output.byte_add(token * self.output_stride),
                    fold(S::lanes(sums)),
                );
            }
        }
        TOKENS
    }
}

/// Each row's eight lanes to one sum, as ((0+4) + (2+6)) + ((1+5) + (3+7)).
#[inline]
#[target_feature(enable = "avx2")]
fn fold([a, b, c, d]: [__m256; TILE_ROWS]) -> __m128 {
    let halves = |x, y| {
        _mm256_add_ps(_mm256_permute2f128_ps::<0x20>(x, y), _mm256_permute2f128_ps::<0x31>(x, y))
    };
    let (ac, bd) = (halves(a, c), halves(b, d));
    let pairs = _mm256_add_ps(_mm256_shuffle_ps::<0x44>(ac, bd), _mm256_shuffle_ps::<0xEE>(ac, bd));
    _mm_hadd_ps(_mm256_castps256_ps128(pairs), _mm256_extractf128_ps::<1>(pairs))
}
