//! An `f16` scale, then 32 signed bytes.

use super::{Blocks, Format, Unpacked};
use crate::simd::Simd;

pub(super) struct Q8_0;

impl Format for Q8_0 {
    const VALUES: usize = 32;
    const BYTES: usize = 34;
    const BITS: u32 = 8;
    const OFFSET: i32 = 128;

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
        [into.scale, _] = simd.halves(blocks.read(simd, 0)[0]);
        for half in 0..2 {
            for (index, &bytes) in blocks.read(simd, 2 + 16 * half).iter().enumerate() {
                into.quants[4 * half + index] =
                    simd.xor(bytes, simd.int(i32::from_le_bytes([128; 4])));
            }
        }
    }
}
