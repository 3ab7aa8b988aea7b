use std::arch::x86_64::*;

use super::{Simd, Task, intrinsics};

/// With `VNNI`, one instruction gives four products and their sum.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub(super) fn detect() -> Option<Self> {
        let runs_here = is_x86_feature_detected!("avx512bw")
            && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        runs_here.then_some(Self(()))
    }
}

impl Avx512<false> {
    #[target_feature(enable = "avx512bw")]
    pub(super) unsafe fn run(self, task: &impl Task) {
        // SAFETY: the caller's promise.
        unsafe { task.run(self) }
    }
}

impl Avx512<true> {
    #[target_feature(enable = "avx512bw,avx512vnni")]
    pub(super) unsafe fn run(self, task: &impl Task) {
        // SAFETY: the caller's promise.
        unsafe { task.run(self) }
    }
}

/// 16 bytes from each, side by side.
#[inline(always)]
unsafe fn load_four([a, b, c, d]: [*const u8; 4]) -> __m512i {
    // SAFETY: the caller's promise.
    unsafe {
        let first = _mm512_castsi128_si512(_mm_loadu_si128(a.cast()));
        let two = _mm512_inserti32x4::<1>(first, _mm_loadu_si128(b.cast()));
        let three = _mm512_inserti32x4::<2>(two, _mm_loadu_si128(c.cast()));
        _mm512_inserti32x4::<3>(three, _mm_loadu_si128(d.cast()))
    }
}

impl<const VNNI: bool> Simd for Avx512<VNNI> {
    const LANES: usize = 16;
    const IS_NARROW: bool = !VNNI;
    type Int = __m512i;
    type Float = __m512;

    #[inline(always)]
    unsafe fn columns(self, row: impl Fn(usize) -> *const u8) -> [__m512i; 4] {
        // SAFETY: the caller's promise.
        unsafe {
            let a = load_four([row(0), row(4), row(8), row(12)]);
            let b = load_four([row(1), row(5), row(9), row(13)]);
            let c = load_four([row(2), row(6), row(10), row(14)]);
            let d = load_four([row(3), row(7), row(11), row(15)]);
            let (low_ab, high_ab) = (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
            let (low_cd, high_cd) = (_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
            [
                _mm512_unpacklo_epi64(low_ab, low_cd),
                _mm512_unpackhi_epi64(low_ab, low_cd),
                _mm512_unpacklo_epi64(high_ab, high_cd),
                _mm512_unpackhi_epi64(high_ab, high_cd),
            ]
        }
    }

    #[inline(always)]
    unsafe fn load(self, values: *const f32) -> __m512 {
        // SAFETY: the caller's promise.
        unsafe { _mm512_loadu_ps(values) }
    }

    #[inline(always)]
    unsafe fn load_halves(self, values: *const u16) -> __m512 {
        // SAFETY: the caller's promise.
        unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(values.cast())) }
    }

    #[inline(always)]
    unsafe fn store(self, target: *mut f32, values: __m512) {
        // SAFETY: the caller's promise.
        unsafe { _mm512_storeu_ps(target, values) }
    }

    intrinsics! {
        fn int(value: i32) -> __m512i { _mm512_set1_epi32(value) }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn or(a: __m512i, b: __m512i) -> __m512i { _mm512_or_si512(a, b) }
        fn xor(a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
        fn left(a: __m512i, bits: u32) -> __m512i {
            _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits as i32))
        }
        fn right(a: __m512i, bits: u32) -> __m512i {
            _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits as i32))
        }
        fn right_signed(a: __m512i, bits: u32) -> __m512i {
            _mm512_sra_epi32(a, _mm_cvtsi32_si128(bits as i32))
        }
        fn look_up(table: [u8; 16], bytes: __m512i) -> __m512i {
            let table = _mm512_broadcast_i32x4(_mm_loadu_si128(table.as_ptr().cast()));
            _mm512_shuffle_epi8(table, bytes)
        }

        fn add_products(sum: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            match VNNI {
                true => _mm512_dpbusd_epi32(sum, unsigned, signed),
                // It never saturates, but the compiler may not reorder such sums.
                false => _mm512_adds_epi16(sum, _mm512_maddubs_epi16(unsigned, signed)),
            }
        }
        fn multiplier(scale: __m512i) -> __m512i {
            let low = _mm512_and_si512(scale, _mm512_set1_epi32(0xFFFF));
            if VNNI { scale } else { _mm512_or_si512(low, _mm512_slli_epi32::<16>(scale)) }
        }
        fn add_scaled(total: __m512i, sum: __m512i, multiplier: __m512i) -> __m512i {
            match VNNI {
                true => _mm512_add_epi32(total, _mm512_mullo_epi32(sum, multiplier)),
                false => _mm512_add_epi32(total, _mm512_madd_epi16(sum, multiplier)),
            }
        }
        fn add_pair_products(total: __m512i, a: __m512i, b: __m512i) -> __m512i {
            _mm512_add_epi32(total, _mm512_madd_epi16(a, b))
        }

        fn float(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn convert(a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
        fn with_bits(a: __m512i) -> __m512 { _mm512_castsi512_ps(a) }
        fn halves(a: __m512i) -> [__m512; 2] {
            let highs = _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(a));
            [_mm512_cvtph_ps(_mm512_cvtepi32_epi16(a)), _mm512_cvtph_ps(highs)]
        }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
    }
}
