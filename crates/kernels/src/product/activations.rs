//! Tokens' activations as signed bytes, with one scale for each block of the weights' format.

use crate::formats::{Format, MOST_VALUES};

/// Adding this to a small float leaves the nearest whole number in its low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// All tokens' first blocks, then their second ones, and so on.
#[derive(Default)]
pub(super) struct Activations(Vec<i32>);

/// One token's block: its values, four to a word, the sums of its groups, and its scale.
#[derive(Clone, Copy)]
pub(super) struct Block<'a>(&'a [i32]);

const fn words<F: Format>() -> usize {
    F::VALUES / 4 + F::GROUPS.div_ceil(2) + 1
}

impl Activations {
    /// # Safety
    /// Each input must have the values of this many blocks.
    #[inline(always)]
    pub unsafe fn quantise<F: Format>(&mut self, inputs: &[*const f32], blocks: usize) {
        self.0.resize(blocks * inputs.len() * words::<F>(), 0);
        for (token, &input) in inputs.iter().enumerate() {
            // SAFETY: the caller's promise.
            let values = unsafe { std::slice::from_raw_parts(input, blocks * F::VALUES) };
            for (block, values) in values.chunks_exact(F::VALUES).enumerate() {
                let start = (block * inputs.len() + token) * words::<F>();
                quantise_block::<F>(values, &mut self.0[start..][..words::<F>()]);
            }
        }
    }

    /// `N` blocks from this place in the order above.
    #[inline(always)]
    pub fn blocks<F: Format, const N: usize>(&self, first: usize) -> [Block<'_>; N] {
        let all = &self.0[first * words::<F>()..][..N * words::<F>()];
        std::array::from_fn(|index| Block(&all[index * words::<F>()..][..words::<F>()]))
    }
}

impl Block<'_> {
    #[inline(always)]
    pub fn four_values(self, index: usize) -> i32 {
        self.0[index]
    }

    /// The sums of two groups. With only one, it is what the weights' offset adds to the product.
    #[inline(always)]
    pub fn sums<F: Format>(self, pair: usize) -> i32 {
        self.0[F::VALUES / 4 + pair]
    }

    #[inline(always)]
    pub fn scale(self) -> f32 {
        f32::from_bits(self.0[self.0.len() - 1] as u32)
    }
}

#[inline(always)]
fn quantise_block<F: Format>(values: &[f32], target: &mut [i32]) {
    // By their bits, so that a NaN is the largest, and reaches the output through the scale.
    let largest =
        f32::from_bits(values.iter().fold(0, |most, value| most.max(value.abs().to_bits())));
    let factor = (127.0 / largest).min(f32::MAX);
    let mut bytes = [0_u8; MOST_VALUES];
    for (byte, value) in bytes.iter_mut().zip(values) {
        *byte = (value * factor + ROUNDER).to_bits() as u8;
    }
    let (quants, rest) = target.split_at_mut(F::VALUES / 4);
    for (word, &four) in quants.iter_mut().zip(bytes.as_chunks().0) {
        *word = i32::from_le_bytes(four);
    }
    let size = F::VALUES / F::GROUPS;
    let sum = |group: usize| {
        bytes[group * size..][..size].iter().map(|&b| i32::from(b as i8)).sum::<i32>()
    };
    for (pair, word) in rest[..F::GROUPS.div_ceil(2)].iter_mut().enumerate() {
        *word = match F::GROUPS {
            1 => -F::OFFSET * sum(0),
            _ => sum(2 * pair) & 0xFFFF | sum(2 * pair + 1) << 16,
        };
    }
    rest[rest.len() - 1] = (largest / 127.0).to_bits() as i32;
}
