//! As Q4_K, with 32 bytes after the header. Their bit `g` is the fifth bit of group `g`.

use super::q4_k::unpack_header;
use super::{Blocks, Format, Unpacked};
use crate::simd::Simd;

pub(super) struct Q5K;

impl Format for Q5K {
    const VALUES: usize = 256;
    const BYTES: usize = 176;
    const GROUPS: usize = 8;
    const BITS: u32 = 5;

    #[inline(always)]
    fn unpack<S: Simd>(simd: S, blocks: Blocks, into: &mut Unpacked<S>) {
        unpack_header(simd, blocks, into);
        for half in 0..2 {
            let high = blocks.read(simd, 16 + 16 * half);
            for pair in 0..4 {
                let low = blocks.read(simd, 48 + 32 * pair + 16 * half);
                for (group, first_bit) in [(2 * pair, 0), (2 * pair + 1, 4)] {
                    for index in 0..4 {
                        let fifth = simd.left(simd.bits(high[index], group as u32, 1), 4);
                        into.quants[8 * group + 4 * half + index] =
                            simd.or(simd.bits(low[index], first_bit, 4), fifth);
                    }
                }
            }
        }
    }
}
