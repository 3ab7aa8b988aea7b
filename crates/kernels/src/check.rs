//! Chooses the instruction set. The project can't be tested on every processor, so each candidate must
//! first give the very bits of the plain code on a small case.

use std::sync::LazyLock;

use crate::attention::{Attention, Cache, Query};
use crate::formats::{self, MOST_VALUES};
use crate::product::Product;
use crate::simd::InstructionSet;

/// Each leaves a tile partly filled.
const ROWS: usize = 35;
const TOKENS: usize = 7;
const CELLS: usize = 70;
const HEAD_LENGTH: usize = 72;

pub(crate) static CHOSEN: LazyLock<Option<InstructionSet>> = LazyLock::new(|| {
    InstructionSet::available().into_iter().find(|&candidate| {
        let agrees = results(candidate) == results(InstructionSet::Plain);
        if !agrees {
            tracing::error!("the kernels for {} give wrong results here", candidate.name());
        }
        agrees
    })
});

/// The name of the one that the kernels use, if this processor has any.
pub fn instruction_set() -> Option<&'static str> {
    CHOSEN.map(InstructionSet::name)
}

/// The bits of every kernel's output. Those of a NaN may differ, so it is `None`.
pub(crate) fn results(instructions: InstructionSet) -> Vec<Option<u32>> {
    const LENGTH: usize = 2 * MOST_VALUES;
    let noise = |index: usize| (index as u32 + 1).wrapping_pow(2).wrapping_mul(0x9E37_79B9) >> 16;
    let bytes = Vec::from_iter((0..2 * ROWS * LENGTH).map(|index| noise(index) as u8));
    let floats = Vec::from_iter((0..TOKENS * LENGTH).map(|at| noise(at) as f32 / 32768.0 - 1.0));
    // Between -2 and 2.
    let halves = Vec::from_iter((0..2 * CELLS * HEAD_LENGTH).map(|at| noise(at) as u16 & 0xBFFF));
    let inputs = Vec::from_iter(floats.chunks(LENGTH).map(<[f32]>::as_ptr));
    let mut results = Vec::new();
    let mut collect = |length: usize, compute: &dyn Fn(&[*mut f32])| {
        let mut values = vec![0.0_f32; TOKENS * length];
        compute(&Vec::from_iter(values.chunks_mut(length).map(<[f32]>::as_mut_ptr)));
        results.extend(values.iter().map(|value| (!value.is_nan()).then_some(value.to_bits())));
    };
    // One token has code of its own.
    for (kernel, tokens) in formats::ALL.into_iter().flat_map(|it| [(it, 1), (it, TOKENS)]) {
        collect(ROWS, &|outputs| {
            let (weights, row_stride) = (bytes.as_ptr(), 2 * LENGTH);
            let product = Product {
                weights,
                row_stride,
                rows: ROWS,
                length: LENGTH,
                inputs: &inputs[..tokens],
                outputs: &outputs[..tokens],
            };
            // SAFETY: no format takes two bytes for a value, and any bytes are a block.
            unsafe { (kernel.multiply)(&product, instructions) };
        });
    }
    for soft_cap in [None, Some(2.0)] {
        collect(HEAD_LENGTH, &|outputs| {
            let cache = |start: &[u16]| Cache {
                start: start.as_ptr().cast(),
                cell_stride: 2 * HEAD_LENGTH,
                head_stride: 0,
                length: HEAD_LENGTH,
            };
            let query = |token: usize| Query {
                values: inputs[token],
                output: outputs[token],
                head: token / 4,
                seen: token..CELLS - 3 * token,
                sink: 1.0,
            };
            let (keys, values) = (cache(&halves), cache(&halves[CELLS * HEAD_LENGTH..]));
            let cells = &Vec::from_iter((0..CELLS as u32).rev());
            let queries = &Vec::from_iter((0..TOKENS).map(query));
            // SAFETY: both caches have these cells, and the inputs are longer than a head.
            unsafe {
                instructions.run(&Attention { keys, values, cells, queries, scale: 0.3, soft_cap })
            };
        });
    }
    results
}
