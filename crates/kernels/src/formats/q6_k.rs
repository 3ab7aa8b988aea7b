//! 128 bytes of low bits, 64 of high bits, 16 signed multipliers and an `f16` scale. A quant counts from 32.

use super::{Blocks, Format, Unpacked};
use crate::simd::Simd;

pub(super) struct Q6K;

impl Format for Q6K {
    const VALUES: usize = 256;
    const BYTES: usize = 210;
    const GROUPS: usize = 16;
    const BITS: u32 = 6;

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
        [_, into.scale] = simd.halves(blocks.read(simd, Self::BYTES - 16)[3]);
        into.min_scale = simd.mul(into.scale, simd.float(-32.0));
        let multipliers = blocks.read(simd, 192);
        for pair in 0..8 {
            let mut both = [simd.int(0); 2];
            for (group, multiplier) in (2 * pair..).zip(&mut both) {
                let on_top = simd.left(multipliers[group / 4], 24 - 8 * (group % 4) as u32);
                *multiplier = simd.right_signed(on_top, 24);
                into.multipliers[group] = simd.multiplier(*multiplier);
            }
            into.mins[pair] = simd.or(simd.and(both[0], simd.int(0xFFFF)), simd.left(both[1], 16));
        }
        // In each 128 values, 32 bytes of high bits serve four runs of 32, and 32 of low bits serve two.
        for part in 0..4 {
            let (half, side) = (part / 2, part % 2);
            let high = blocks.read(simd, 128 + 16 * part);
            for source in 0..2 {
                let low = blocks.read(simd, 64 * half + 32 * source + 16 * side);
                for (run, first_bit) in [(source, 0), (source + 2, 4)] {
                    for index in 0..4 {
                        let top = simd.left(simd.bits(high[index], 2 * run as u32, 2), 4);
                        into.quants[32 * half + 8 * run + 4 * side + index] =
                            simd.or(simd.bits(low[index], first_bit, 4), top);
                    }
                }
            }
        }
    }
}
