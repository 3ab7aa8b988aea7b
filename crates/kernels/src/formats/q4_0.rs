//! An `f16` scale, then 16 bytes whose low halves come first.

use super::{Blocks, Format, Unpacked};
use crate::simd::Simd;

pub(super) struct Q4_0;

impl Format for Q4_0 {
    const VALUES: usize = 32;
    const BYTES: usize = 18;
    const BITS: u32 = 4;
    const OFFSET: i32 = 8;

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
        [into.scale, _] = simd.halves(blocks.read(simd, 0)[0]);
        for (index, &bytes) in blocks.read(simd, 2).iter().enumerate() {
            into.quants[index] = simd.bits(bytes, 0, 4);
            into.quants[index + 4] = simd.bits(bytes, 4, 4);
        }
    }
}
