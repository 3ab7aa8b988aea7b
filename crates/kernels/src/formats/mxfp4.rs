//! A byte with the scale's exponent, then 16 bytes of 4-bit floats whose low halves come first.

use super::{Blocks, Format, Unpacked};
use crate::simd::Simd;

/// Twice each float, plus the offset.
const QUANTS: [u8; 16] = [12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0];

pub(super) struct Mxfp4;

impl Format for Mxfp4 {
    const VALUES: usize = 32;
    const BYTES: usize = 17;
    const BITS: u32 = 5;
    const OFFSET: i32 = 12;

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
        // The lowest exponent gives 0 in place of 2^-128.
        let exponent = simd.left(simd.byte(blocks.read(simd, 0)[0], 0), 23);
        into.scale = simd.mul(simd.with_bits(exponent), simd.float(0.5));
        for (index, &bytes) in blocks.read(simd, 1).iter().enumerate() {
            into.quants[index] = simd.look_up(QUANTS, simd.bits(bytes, 0, 4));
            into.quants[index + 4] = simd.look_up(QUANTS, simd.bits(bytes, 4, 4));
        }
    }
}
