//! Quantised weights times a batch of activations.
//!
//! Each lane has a row of the weights. Within a block all sums are whole numbers, and so exact. The
//! blocks' results are then added as floats, from the first to the last.

mod activations;

use std::cell::RefCell;
use std::marker::PhantomData;

use activations::{Activations, Block};

use crate::formats::{Blocks, Format, Unpacked};
use crate::simd::{InstructionSet, MOST_LANES, Simd, Task};

/// Registers of rows that are multiplied together, so that each load of activations serves both.
const REGISTERS: usize = 2;

/// A number of rows that fills the lanes of every instruction set.
pub(crate) const TILE_ROWS: usize = REGISTERS * MOST_LANES;

/// Tokens that a block is unpacked once for. Their activations should stay in the second-level cache.
pub(crate) const PANEL_TOKENS: usize = 64;

/// To compute it, the weights and each input must be readable, and each output must have room for a
/// value for each row.
pub(crate) struct Product<'a> {
    pub weights: *const u8,
    pub row_stride: usize,
    pub rows: usize,
    /// Of a row, in values. It is a whole number of blocks.
    pub length: usize,
    /// One of each for each token.
    pub inputs: &'a [*const f32],
    pub outputs: &'a [*mut f32],
}

struct InFormat<'a, F>(&'a Product<'a>, PhantomData<F>);

/// For each register of rows.
type Tile<T> = [T; REGISTERS];

impl Product<'_> {
    pub unsafe fn compute<F: Format>(product: &Product, instructions: InstructionSet) {
        // SAFETY: the caller's promise.
        unsafe { instructions.run(&InFormat::<F>(product, PhantomData)) }
    }
}

impl<F: Format> Task for InFormat<'_, F> {
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S) {
        thread_local!(static PANEL: RefCell<Activations> = RefCell::default());
        let (product, mut panel) = (self.0, PANEL.take());
        let tokens = product.inputs.chunks(PANEL_TOKENS).zip(product.outputs.chunks(PANEL_TOKENS));
        for (inputs, outputs) in tokens {
            // SAFETY: the caller's promise.
            unsafe {
                panel.quantise::<F>(inputs, product.length / F::VALUES);
                match outputs {
                    // A copy of its own, in which the compiler can drop the loops over tokens.
                    &[only] => self.multiply_panel(simd, &panel, &[only]),
                    _ => self.multiply_panel(simd, &panel, outputs),
                }
            }
        }
        PANEL.replace(panel);
    }
}

impl<F: Format> InFormat<'_, F> {
    #[inline(always)]
    unsafe fn multiply_panel<S: Simd>(&self, simd: S, panel: &Activations, outputs: &[*mut f32]) {
        let &Product { weights, row_stride, rows, .. } = self.0;
        let mut unpacked = [Unpacked::new(simd), Unpacked::new(simd)];
        let mut sums = [[simd.float(0.0); REGISTERS]; PANEL_TOKENS];
        let (sums, mut values) = (&mut sums[..outputs.len()], [0.0; TILE_ROWS]);
        let tile_rows = REGISTERS * S::LANES;
        for first in (0..rows).step_by(tile_rows) {
            // Lanes past the last row repeat it.
            let lanes: Tile<[_; MOST_LANES]> = std::array::from_fn(|register| {
                std::array::from_fn(|lane| {
                    let row = (first + register * S::LANES + lane).min(rows - 1);
                    weights.wrapping_add(row * row_stride)
                })
            });
            // SAFETY: each of these rows is among the product's, and has its place in every output.
            unsafe {
                self.multiply_tile(simd, &lanes, panel, &mut unpacked, sums);
                for (&output, sums) in outputs.iter().zip(&*sums) {
                    let is_whole = first + tile_rows <= rows;
                    let target = if is_whole { output.add(first) } else { values.as_mut_ptr() };
                    for (register, &sums) in sums.iter().enumerate() {
                        simd.store(target.add(register * S::LANES), sums);
                    }
                    if !is_whole {
                        output.add(first).copy_from_nonoverlapping(target, rows - first);
                    }
                }
            }
        }
    }

    /// Each lane's row times all tokens of the panel.
    #[inline(always)]
    unsafe fn multiply_tile<S: Simd>(
        &self,
        simd: S,
        lanes: &Tile<[*const u8; MOST_LANES]>,
        panel: &Activations,
        weights: &mut Tile<Unpacked<S>>,
        sums: &mut [Tile<S::Float>],
    ) {
        let tokens = sums.len();
        sums.fill([simd.float(0.0); REGISTERS]);
        // The processor can't foresee reads from so many rows, but a tile is one run of bytes. So the
        // next tile is fetched from its start to its end, at the pace at which this one is read.
        let mut ahead = lanes[0][0].wrapping_add(REGISTERS * S::LANES * self.0.row_stride);
        for block in 0..self.0.length / F::VALUES {
            for (lanes, into) in lanes.iter().zip(&mut *weights) {
                // SAFETY: each of the rows has this block.
                F::unpack(simd, unsafe { Blocks::new::<F>(lanes, block, ahead) }, into);
                ahead = ahead.wrapping_add(S::LANES * F::BYTES);
                split_if_too_wide::<S, F>(simd, into);
            }
            let (fours, rest) = sums.as_chunks_mut::<4>();
            let mut next = block * tokens;
            for sums in fours {
                add_block::<S, F, 4>(simd, weights, panel.blocks::<F, 4>(next), sums);
                next += 4;
            }
            let (twos, rest) = rest.as_chunks_mut::<2>();
            if let [sums] = twos {
                add_block::<S, F, 2>(simd, weights, panel.blocks::<F, 2>(next), sums);
                next += 2;
            }
            if let [sums] = rest.as_chunks_mut::<1>().0 {
                add_block::<S, F, 1>(simd, weights, panel.blocks::<F, 1>(next), sums);
            }
        }
    }
}

/// Two products of whole bytes can overflow 16 bits, so such quants are multiplied in two halves.
const fn planes<S: Simd, F: Format>() -> usize {
    if S::IS_NARROW && F::BITS == 8 { 2 } else { 1 }
}

/// How many registers of quants have one multiplier, and can be summed without an overflow.
const fn run_length<S: Simd, F: Format>() -> usize {
    let (group, bits) = (F::VALUES / F::GROUPS / 4, F::BITS as usize / planes::<S, F>());
    let most = if S::IS_NARROW { 128 >> bits } else { group };
    if most < group { most } else { group }
}

/// The high halves go after the low ones.
#[inline(always)]
fn split_if_too_wide<S: Simd, F: Format>(simd: S, block: &mut Unpacked<S>) {
    for index in 0..F::VALUES / 4 * (planes::<S, F>() - 1) {
        block.quants[F::VALUES / 4 + index] = simd.bits(block.quants[index], 4, 4);
        block.quants[index] = simd.bits(block.quants[index], 0, 4);
    }
}

#[inline(always)]
fn add_block<S: Simd, F: Format, const TOKENS: usize>(
    simd: S,
    weights: &Tile<Unpacked<S>>,
    tokens: [Block; TOKENS],
    sums: &mut [Tile<S::Float>; TOKENS],
) {
    let (words, run_length) = (F::VALUES / 4, run_length::<S, F>());
    let mut totals = [[simd.int(0); REGISTERS]; TOKENS];
    for token in 0..if F::GROUPS == 1 { TOKENS } else { 0 } {
        totals[token] = [simd.int(tokens[token].sums::<F>(0)); REGISTERS];
    }
    for run in 0..planes::<S, F>() * words / run_length {
        let (start, mut products) = (run * run_length, [[simd.int(0); REGISTERS]; TOKENS]);
        for step in 0..run_length {
            for token in 0..TOKENS {
                let values = simd.int(tokens[token].four_values(start % words + step));
                for row in 0..REGISTERS {
                    let quants = weights[row].quants[start + step];
                    let sum = simd.add_products(products[token][row], quants, values);
                    products[token][row] = if run_length > 2 { simd.settle(sum) } else { sum };
                }
            }
        }
        for row in 0..REGISTERS {
            let multiplier = match F::GROUPS {
                1 => simd.multiplier(simd.int(1 << (4 * (start / words)))),
                _ => weights[row].multipliers[start * F::GROUPS / words],
            };
            for token in 0..TOKENS {
                totals[token][row] =
                    simd.add_scaled(totals[token][row], products[token][row], multiplier);
            }
        }
    }
    for token in 0..TOKENS {
        let scale = simd.float(tokens[token].scale());
        for row in 0..REGISTERS {
            let mut result = simd.mul(simd.convert(totals[token][row]), weights[row].scale);
            if F::GROUPS > 1 {
                let mut mins = simd.int(0);
                for pair in 0..F::GROUPS / 2 {
                    let sums = simd.int(tokens[token].sums::<F>(pair));
                    mins = simd.add_pair_products(mins, weights[row].mins[pair], sums);
                }
                result = simd.mul_add(simd.convert(mins), weights[row].min_scale, result);
            }
            sums[token][row] = simd.mul_add(result, scale, sums[token][row]);
        }
    }
}
