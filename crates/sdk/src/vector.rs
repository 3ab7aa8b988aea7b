//! Loops over a logit vector, in shapes that the compiler turns into SIMD.

use crate::{BANNED, Token};

/// Several vectors a round, because the sandbox checks its clock in each round of a loop.
const LANES: usize = 16;

/// Values summed in `f32` before their sum joins an `f64` total.
const BLOCK: usize = 1024;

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
    // Four rows a round, because the check of the clock keeps the lanes in memory between rounds.
    let (rounds, rest) = values.as_chunks::<{ 4 * LANES }>();
    let mut lanes = [BANNED; LANES];
    for round in rounds {
        for lane in 0..LANES {
            // One after another, so that a NaN is only ever the second of a pair, and is skipped.
            let column = [0, 1, 2, 3].map(|row| round[row * LANES + lane]);
            lanes[lane] = column.into_iter().fold(lanes[lane], higher);
        }
    }
    lanes.iter().chain(rest).copied().fold(BANNED, higher)
}

/// The sums of two terms over the values. Both must be as good as 0 for a banned one.
#[inline(always)]
pub(crate) fn sums(values: &[f32], terms: impl Fn(f32) -> (f32, f32)) -> (f64, f64) {
    let mut totals = (0.0, 0.0);
    for block in values.chunks(BLOCK) {
        // After a cut, most blocks are banned throughout.
        if block[0] == BANNED && highest(block) == BANNED {
            continue;
        }
        let (rows, rest) = block.as_chunks::<LANES>();
        let mut lanes = [[0.0f32; LANES]; 2];
        for row in rows {
            for lane in 0..LANES {
                let (first, second) = terms(row[lane]);
                lanes[0][lane] += first;
                lanes[1][lane] += second;
            }
        }
        totals = (totals.0 + sum(&lanes[0]), totals.1 + sum(&lanes[1]));
        for (first, second) in rest.iter().map(|&value| terms(value)) {
            totals = (totals.0 + f64::from(first), totals.1 + f64::from(second));
        }
    }
    totals
}

/// Apart, so that the lanes are stored side by side, which is what makes their loop vectorise.
#[inline(never)]
fn sum(lanes: &[f32; LANES]) -> f64 {
    lanes.iter().sum::<f32>().into()
}

#[inline(always)]
pub(crate) fn map(values: &mut [f32], change: impl Fn(Token, f32) -> f32) {
    let (rows, rest) = values.as_chunks_mut::<LANES>();
    let mut first = 0;
    for row in rows {
        for (lane, value) in row.iter_mut().enumerate() {
            *value = change(first + lane as Token, *value);
        }
        first += LANES as Token;
    }
    (first..).zip(rest).for_each(|(token, value)| *value = change(token, *value));
}

/// One bit for each value, set where `test` holds.
#[inline]
pub(crate) fn bits(values: &[f32], test: impl Fn(f32) -> bool) -> Vec<u32> {
    let (blocks, rest) = values.as_chunks::<32>();
    let mut words = vec![0; blocks.len()];
    for (word, block) in words.iter_mut().zip(blocks) {
        *word = whole_word(block, &test);
    }
    words.extend((!rest.is_empty()).then(|| word(rest, &test)));
    words
}

fn word(block: &[f32], test: &impl Fn(f32) -> bool) -> u32 {
    block.iter().zip(&BITS).filter(|&(&value, _)| test(value)).map(|(_, bit)| bit).sum()
}

#[cfg(not(target_feature = "simd128"))]
use word as whole_word;

/// The compiler doesn't find the instruction that gathers the lanes' signs.
#[cfg(target_feature = "simd128")]
#[inline(always)]
fn whole_word(block: &[f32; 32], test: &impl Fn(f32) -> bool) -> u32 {
    use std::arch::wasm32::{i32x4, i32x4_bitmask};

    let mut word = 0;
    for (index, four) in block.as_chunks::<4>().0.iter().enumerate() {
        let sign = |lane: usize| -i32::from(test(four[lane]));
        word |= u32::from(i32x4_bitmask(i32x4(sign(0), sign(1), sign(2), sign(3)))) << (4 * index);
    }
    word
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

#[test]
fn the_highest_is_found_in_any_place() {
    assert_eq!(highest(&[]), BANNED);
    for length in [1, 15, 63, 64, 65, 200] {
        for place in 0..length {
            let others = [-2.0, BANNED, f32::NAN].into_iter().cycle();
            let mut values: Vec<_> = others.take(length).collect();
            values[place] = -1.0;
            assert_eq!(highest(&values), -1.0, "{place} of {length}");
        }
    }
}
