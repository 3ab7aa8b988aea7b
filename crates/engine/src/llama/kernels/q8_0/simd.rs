//! One block of a tile's rows times one block of a token, in each instruction set.

use std::arch::x86_64::*;

use super::{Activations, Block, TILE_ROWS};

pub(super) trait Simd {
    type Weights;
    /// Eight lanes for each row.
    type Sums: Copy;
    unsafe fn zero() -> Self::Sums;
    unsafe fn load(blocks: [&Block; TILE_ROWS]) -> Self::Weights;
    unsafe fn add(sums: &mut Self::Sums, weights: &Self::Weights, activations: &Activations);
    unsafe fn lanes(sums: Self::Sums) -> [__m256; TILE_ROWS];
}

/// A row per register.
pub(super) struct Avx2;

impl Simd for Avx2 {
    type Weights = [(__m256i, __m256); TILE_ROWS];
    type Sums = [__m256; TILE_ROWS];

    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn zero() -> Self::Sums {
        [_mm256_setzero_ps(); TILE_ROWS]
    }

    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    unsafe fn load([a, b, c, d]: [&Block; TILE_ROWS]) -> Self::Weights {
        let load = |block: &Block| (block.load(), _mm256_cvtph_ps(_mm_set1_epi16(block.scale)));
        [load(a), load(b), load(c), load(d)]
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    unsafe fn add(sums: &mut Self::Sums, weights: &Self::Weights, activations: &Activations) {
        for (sum, &(values, scale)) in sums.iter_mut().zip(weights) {
            // The first factor must be unsigned, so the weights' signs move to the activations.
            let signed = _mm256_sign_epi8(activations.values, values);
            let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(values), signed);
            let products = _mm256_cvtepi32_ps(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
            let scale = _mm256_mul_ps(scale, _mm256_set1_ps(activations.scale));
            *sum = _mm256_fmadd_ps(scale, products, *sum);
        }
    }

    #[inline]
    unsafe fn lanes(sums: Self::Sums) -> [__m256; TILE_ROWS] {
        sums
    }
}

/// The values and scales of two rows.
#[inline]
#[target_feature(enable = "avx512f")]
fn pair(low: &Block, high: &Block) -> (__m512i, __m512) {
    let values = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low.load()), high.load());
    let scales = _mm256_set_m128i(_mm_set1_epi16(high.scale), _mm_set1_epi16(low.scale));
    (values, _mm512_cvtph_ps(scales))
}

/// Two rows per register.
pub(super) struct Avx512;

impl Simd for Avx512 {
    /// Magnitudes, signs and scales.
    type Weights = [(__m512i, __mmask64, __m512); 2];
    type Sums = [__m512; 2];

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn zero() -> Self::Sums {
        [_mm512_setzero_ps(); 2]
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    unsafe fn load([a, b, c, d]: [&Block; TILE_ROWS]) -> Self::Weights {
        let split = |(values, scale)| (_mm512_abs_epi8(values), _mm512_movepi8_mask(values), scale);
        [split(pair(a, b)), split(pair(c, d))]
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    unsafe fn add(sums: &mut Self::Sums, weights: &Self::Weights, activations: &Activations) {
        let both = _mm512_broadcast_i64x4(activations.values);
        for (sum, &(magnitudes, signs, scale)) in sums.iter_mut().zip(weights) {
            let signed = _mm512_mask_sub_epi8(both, signs, _mm512_setzero_si512(), both);
            let pairs = _mm512_maddubs_epi16(magnitudes, signed);
            let products = _mm512_cvtepi32_ps(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
            let scale = _mm512_mul_ps(scale, _mm512_set1_ps(activations.scale));
            *sum = _mm512_fmadd_ps(scale, products, *sum);
        }
    }

    #[inline]
    #[target_feature(enable = "avx512dq")]
    unsafe fn lanes([ab, cd]: Self::Sums) -> [__m256; TILE_ROWS] {
        let (low, high) = (_mm512_castps512_ps256, _mm512_extractf32x8_ps::<1>);
        [low(ab), high(ab), low(cd), high(cd)]
    }
}

/// As `Avx512`, with one instruction for four products and their sum.
pub(super) struct Vnni;

impl Simd for Vnni {
    type Weights = [(__m512i, __m512); 2];
    type Sums = <Avx512 as Simd>::Sums;

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn zero() -> Self::Sums {
        [_mm512_setzero_ps(); 2]
    }

    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn load([a, b, c, d]: [&Block; TILE_ROWS]) -> Self::Weights {
        // The first factor must be unsigned, so the weights move up by 128.
        let shift = |(values, scale)| (_mm512_xor_si512(values, _mm512_set1_epi8(-128)), scale);
        [shift(pair(a, b)), shift(pair(c, d))]
    }

    #[inline]
    #[target_feature(enable = "avx512vnni")]
    unsafe fn add(sums: &mut Self::Sums, weights: &Self::Weights, activations: &Activations) {
        let correction = _mm512_broadcast_i64x4(activations.correction);
        let signed = _mm512_broadcast_i64x4(activations.values);
        for (sum, &(values, scale)) in sums.iter_mut().zip(weights) {
            let products = _mm512_cvtepi32_ps(_mm512_dpbusd_epi32(correction, values, signed));
            let scale = _mm512_mul_ps(scale, _mm512_set1_ps(activations.scale));
            *sum = _mm512_fmadd_ps(scale, products, *sum);
        }
    }

    #[inline]
    #[target_feature(enable = "avx512dq")]
    unsafe fn lanes(sums: Self::Sums) -> [__m256; TILE_ROWS] {
        // SAFETY: it needs the same instructions.
        unsafe { Avx512::lanes(sums) }
    }
}
