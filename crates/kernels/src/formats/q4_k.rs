//! A header of 16 bytes, then 32 bytes for each two groups. The low halves are the first group's.

use super::{Blocks, Format, Unpacked};
use crate::simd::Simd;

pub(super) struct Q4K;

impl Format for Q4K {
    const VALUES: usize = 256;
    const BYTES: usize = 144;
    const GROUPS: usize = 8;
    const BITS: u32 = 4;

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
        unpack_header(simd, blocks, into);
        for part in 0..8 {
            let first = 16 * (part / 2) + 4 * (part % 2);
            for (index, &bytes) in blocks.read(simd, 16 + 16 * part).iter().enumerate() {
                into.quants[first + index] = simd.bits(bytes, 0, 4);
                into.quants[first + index + 8] = simd.bits(bytes, 4, 4);
            }
        }
    }
}

/// Two `f16` scales, then eight multipliers and eight mins of 6 bits. The first four of each have a byte.
/// The others have their low bits in the last four bytes, and their high bits on top of those first ones.
#[inline(always)]
pub(super) fn unpack_header<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
    let [scales, multipliers, mins, low_bits] = blocks.read(simd, 0);
    let [scale, min_scale] = simd.halves(scales);
    (into.scale, into.min_scale) = (scale, simd.mul(min_scale, simd.float(-1.0)));
    let later_multipliers =
        simd.or(simd.bits(low_bits, 0, 4), simd.left(simd.bits(multipliers, 6, 2), 4));
    let later_mins = simd.or(simd.bits(low_bits, 4, 4), simd.left(simd.bits(mins, 6, 2), 4));
    let multipliers = [simd.bits(multipliers, 0, 6), later_multipliers];
    let mins = [simd.bits(mins, 0, 6), later_mins];
    for group in 0..8 {
        into.multipliers[group] = simd.multiplier(simd.byte(multipliers[group / 4], group % 4));
    }
    for pair in 0..4 {
        let (bytes, first) = (mins[pair / 2], 2 * (pair % 2));
        into.mins[pair] =
            simd.or(simd.byte(bytes, first), simd.left(simd.byte(bytes, first + 1), 16));
    }
}
