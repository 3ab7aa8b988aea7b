//! Loops over a logit vector, in shapes that the compiler turns into SIMD.

use crate::{BANNED, Token};

/// Several vectors side by side, so that no operation waits for the one before it.
const LANES: usize = 16;

/// Values summed in `f32` before their sum joins an `f64` total.
const BLOCK: usize = 512;

/// A table, because wasm has no vector shift by a different count in each lane.
const BITS: [u32; 32] = {
    let (mut bits, mut index) = ([0; 32], 0);
    while index < 32 {
        bits[index] = 1 << index;
        index += 1;
    }
    bits
};

pub(crate) fn highest(values: &[f32]) -> f32 {
    let higher = |a: f32, b: f32| if a < b { b } else { a };
    let (rows, rest) = values.as_chunks::<LANES>();
    let mut lanes = [BANNED; LANES];
    for row in rows {
        for lane in 0..LANES {
            lanes[lane] = higher(lanes[lane], row[lane]);
        }
    }
    lanes.iter().chain(rest).copied().fold(BANNED, higher)
}

/// The sums of two terms over the values. Both must be 0 for a banned one.
#[inline]
pub(crate) fn sums(values: &[f32], terms: impl Fn(f32) -> (f32, f32)) -> (f64, f64) {
    let mut totals = (0.0, 0.0);
    let (mut firsts, mut seconds) = ([0.0; BLOCK], [0.0; BLOCK]);
    for block in values.chunks(BLOCK) {
        // After a cut, most blocks are banned throughout.
        if block[0] == BANNED && highest(block) == BANNED {
            continue;
        }
        for ((first, second), &value) in firsts.iter_mut().zip(&mut seconds).zip(block) {
            (*first, *second) = terms(value);
        }
        firsts[block.len()..].fill(0.0);
        seconds[block.len()..].fill(0.0);
        totals = (totals.0 + sum(&firsts), totals.1 + sum(&seconds));
    }
    totals
}

#[inline(never)]
fn sum(block: &[f32; BLOCK]) -> f64 {
    let mut lanes = [0.0f32; LANES];
    for row in block.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] += row[lane];
        }
    }
    lanes.iter().sum::<f32>().into()
}

/// One bit for each value, set where `test` holds.
#[inline]
pub(crate) fn bits(values: &[f32], test: impl Fn(f32) -> bool) -> Vec<u32> {
    let word = |block: &[f32]| {
        let chosen =
            block.iter().zip(&BITS).map(|(&value, &bit)| if test(value) { bit } else { 0 });
        chosen.fold(0, |word, bit| word | bit)
    };
    let (blocks, rest) = values.as_chunks::<32>();
    let mut words = Vec::with_capacity(blocks.len() + 1);
    words.extend(blocks.iter().map(|block| word(block)));
    words.extend((!rest.is_empty()).then(|| word(rest)));
    words
}

/// The indexes of the bits that are set, in order.
pub(crate) fn ones(words: &[u32]) -> Vec<Token> {
    let mut tokens = Vec::new();
    for (index, mut word) in (0..).zip(words.iter().copied()) {
        while word != 0 {
            tokens.push(32 * index + word.trailing_zeros());
            word &= word - 1;
        }
    }
    tokens
}

/// Bans each value whose bit is clear.
pub(crate) fn mask(values: &mut [f32], words: &[u32]) {
    let mask_block = |block: &mut [f32], word: u32| {
        for (value, bit) in block.iter_mut().zip(&BITS) {
            *value = if word & bit == 0 { BANNED } else { *value };
        }
    };
    let (blocks, rest) = values.as_chunks_mut::<32>();
    for (block, &word) in blocks.iter_mut().zip(words) {
        match word {
            0 => *block = [BANNED; 32],
            u32::MAX => {}
            _ => mask_block(block, word),
        }
    }
    mask_block(rest, words.last().copied().unwrap_or(0));
}
