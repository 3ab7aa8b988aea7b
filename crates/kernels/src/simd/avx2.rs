use std::arch::x86_64::*;

use super::{Simd, Task, intrinsics};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let runs_here = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        runs_here.then_some(Self(()))
    }

    #[target_feature(enable = "avx2,fma,f16c")]
    pub(super) unsafe fn run(self, task: &impl Task) {
        // SAFETY: the caller's promise.
        unsafe { task.run(self) }
    }
}

/// The same value, which the compiler can't see through.
#[inline]
#[target_feature(enable = "avx2")]
fn hidden(mut sum: __m256i) -> __m256i {
    // SAFETY: it has no instructions.
    unsafe {
        std::arch::asm!("/* {} */", inout(ymm_reg) sum, options(pure, nomem, nostack, preserves_flags))
    };
    sum
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const IS_NARROW: bool = true;
    type Int = __m256i;
    type Float = __m256;

    #[inline(always)]
    unsafe fn columns(self, row: impl Fn(usize) -> *const u8) -> [__m256i; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let a = _mm256_loadu2_m128i(row(4).cast(), row(0).cast());
            let b = _mm256_loadu2_m128i(row(5).cast(), row(1).cast());
            let c = _mm256_loadu2_m128i(row(6).cast(), row(2).cast());
            let d = _mm256_loadu2_m128i(row(7).cast(), row(3).cast());
            let (low_ab, high_ab) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let (low_cd, high_cd) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(low_ab, low_cd),
                _mm256_unpackhi_epi64(low_ab, low_cd),
                _mm256_unpacklo_epi64(high_ab, high_cd),
                _mm256_unpackhi_epi64(high_ab, high_cd),
            ]
        }
    }

    #[inline(always)]
    unsafe fn load(self, values: *const f32) -> __m256 {
        // SAFETY: the caller's promise.
        unsafe { _mm256_loadu_ps(values) }
    }

    #[inline(always)]
    unsafe fn load_halves(self, values: *const u16) -> __m256 {
        // SAFETY: the caller's promise.
        unsafe { _mm256_cvtph_ps(_mm_loadu_si128(values.cast())) }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, values: __m256) {
        // SAFETY: the caller's promise.
        unsafe { _mm256_storeu_ps(target, values) }
    }

    intrinsics! {
        fn int(value: i32) -> __m256i { _mm256_set1_epi32(value) }
        fn and(a: __m256i, b: __m256i) -> __m256i { _mm256_and_si256(a, b) }
        fn or(a: __m256i, b: __m256i) -> __m256i { _mm256_or_si256(a, b) }
        fn xor(a: __m256i, b: __m256i) -> __m256i { _mm256_xor_si256(a, b) }
        fn left(a: __m256i, bits: u32) -> __m256i {
            _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits as i32))
        }
        fn right(a: __m256i, bits: u32) -> __m256i {
            _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits as i32))
        }
        fn right_signed(a: __m256i, bits: u32) -> __m256i {
            _mm256_sra_epi32(a, _mm_cvtsi32_si128(bits as i32))
        }
        fn look_up(table: [u8; 16], bytes: __m256i) -> __m256i {
            let table = _mm256_broadcastsi128_si256(_mm_loadu_si128(table.as_ptr().cast()));
            _mm256_shuffle_epi8(table, bytes)
        }

        fn add_products(sum: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            _mm256_add_epi16(sum, _mm256_maddubs_epi16(unsigned, signed))
        }
        fn settle(sum: __m256i) -> __m256i { hidden(sum) }
        fn multiplier(scale: __m256i) -> __m256i {
            _mm256_blend_epi16::<0xAA>(scale, _mm256_slli_epi32::<16>(scale))
        }
        fn add_scaled(total: __m256i, sum: __m256i, multiplier: __m256i) -> __m256i {
            _mm256_add_epi32(total, _mm256_madd_epi16(sum, multiplier))
        }
        fn add_pair_products(total: __m256i, a: __m256i, b: __m256i) -> __m256i {
            _mm256_add_epi32(total, _mm256_madd_epi16(a, b))
        }

        fn float(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn convert(a: __m256i) -> __m256 { _mm256_cvtepi32_ps(a) }
        fn with_bits(a: __m256i) -> __m256 { _mm256_castsi256_ps(a) }
        fn halves(a: __m256i) -> [__m256; 2] {
            let lows_first = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
            let sorted = _mm256_shuffle_epi8(a, _mm256_broadcastsi128_si256(lows_first));
            let sorted = _mm256_permute4x64_epi64::<0b11_01_10_00>(sorted);
            let (lows, highs) = (_mm256_castsi256_si128(sorted), _mm256_extracti128_si256::<1>(sorted));
            [_mm256_cvtph_ps(lows), _mm256_cvtph_ps(highs)]
        }
        fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
    }
}
