//! The nodes that multiply by weights: plain ones, and those that choose among experts.

use std::cell::RefCell;

use llama_cpp_sys_2 as sys;

use super::node::{Node, View, Worker};
use crate::formats::Kernel;
use crate::product::{PANEL_TOKENS, Product, TILE_ROWS};
use crate::simd::InstructionSet;

/// They ask for precision in the sums and in the activations, and llama.cpp's own kernels for the
/// processor go by neither.
const KNOWN_PARAMS: [usize; 2] = [0, 3];

/// Gemma 3n mixes a few streams for each token. A longer computed row may run over the cache's cells.
const MOST_STREAMS: usize = 8;

pub(super) fn takes(node: &Node) -> bool {
    let Some([weights, activations]) = node.sources() else {
        return false;
    };
    let traits = traits(weights.kind);
    node.has_only(&KNOWN_PARAMS, 3)
        && weights.has_rows_of(weights.kind)
        && (weights.is_weight() || weights.sizes[0] <= MOST_STREAMS)
        && activations.has_rows_of(sys::GGML_TYPE_F32)
        && node.source(2).is_none_or(|choices| choices.has_rows_of(sys::GGML_TYPE_I32))
        && (traits.vec_dot.is_some() && self::traits(traits.vec_dot_type).from_float.is_some())
}

fn traits(kind: sys::ggml_type) -> &'static sys::ggml_type_traits_cpu {
    // SAFETY: looks a valid type up in a static table.
    unsafe { &*sys::ggml_get_type_traits_cpu(kind) }
}

/// A row of the activations, with the matrix that it is multiplied by and the row for the result.
struct Use {
    matrix: *const u8,
    input: *const f32,
    output: *mut f32,
}

pub(super) unsafe fn multiply(node: &Node, worker: Worker, instructions: InstructionSet) {
    let [weights] = node.sources().expect("`takes` checked");
    let [length, rows, ..] = weights.sizes;
    // SAFETY: ggml has computed the node's sources.
    let mut uses = unsafe { uses(node) };
    uses.sort_by_key(|one| one.matrix);
    for (turn, uses) in uses.chunk_by(|one, next| one.matrix == next.matrix).enumerate() {
        // An expert has few tiles, so the workers take turns at getting one more.
        let worker = Worker { index: (worker.index + turn) % worker.count, ..worker };
        let (group, worker) = split(worker, uses.len());
        let (uses, tiles) =
            (&uses[group.share(uses.len())], worker.share(rows.div_ceil(TILE_ROWS)));
        let (first, end) = (tiles.start * TILE_ROWS, rows.min(tiles.end * TILE_ROWS));
        if first >= end {
            continue;
        }
        let product = Product {
            weights: uses[0].matrix.wrapping_add(first * weights.strides[1]),
            row_stride: weights.strides[1],
            rows: end - first,
            length,
            inputs: &Vec::from_iter(uses.iter().map(|one| one.input)),
            outputs: &Vec::from_iter(uses.iter().map(|one| one.output.wrapping_add(first))),
        };
        // SAFETY: all of these rows exist, and no other worker has these outputs.
        unsafe {
            match Kernel::find(weights.kind) {
                Some(kernel) => (kernel.multiply)(&product, instructions),
                None => row_by_row(&product, weights.kind),
            }
        }
    }
}

unsafe fn uses(node: &Node) -> Vec<Use> {
    let ([weights, inputs], output) = (node.sources().expect("`takes` checked"), node.output());
    let ([_, first, second, third], choices) = (output.sizes, node.source(2));
    let indices = (0..first * second * third)
        .map(|at| [at % first, at / first % second, at / first / second]);
    let one = |at @ [a, b, c]: [usize; 3]| {
        let (matrix, input) = match &choices {
            Some(choices) => {
                // SAFETY: it has an expert for each of a token's outputs.
                let expert = unsafe { expert(choices, a, b, &weights) };
                ([0, expert, 0], [a % inputs.sizes[1], b, 0])
            }
            None => ([0, b / (second / weights.sizes[2]), c / (third / weights.sizes[3])], at),
        };
        Use { matrix: weights.row(matrix), input: inputs.row(input), output: output.row(at) }
    };
    indices.map(one).collect()
}

unsafe fn expert(choices: &View, place: usize, token: usize, weights: &View) -> usize {
    // SAFETY: the caller's promise.
    let chosen = unsafe { *choices.row::<u32>([token, 0, 0]).add(place) };
    // Some models list their experts in a table, which can be damaged.
    (chosen as usize).min(weights.sizes[2] - 1)
}

/// A worker's place among the groups that share the tokens, and in its group, which shares the rows.
/// Each worker quantises the tokens that it needs, so many tokens are split first.
fn split(worker: Worker, tokens: usize) -> (Worker, Worker) {
    let most = (tokens / PANEL_TOKENS).clamp(1, worker.count);
    let groups = (1..=most).rfind(|groups| worker.count.is_multiple_of(*groups)).unwrap_or(1);
    let group = Worker { index: worker.index % groups, count: groups };
    (group, Worker { index: worker.index / groups, count: worker.count / groups })
}

/// For any other type: llama.cpp's own dot product for each output. That is exact, and slow for a batch.
unsafe fn row_by_row(product: &Product, kind: sys::ggml_type) {
    /// Few enough for their converted activations to stay in the second-level cache.
    const TOKENS: usize = 32;
    thread_local!(static CONVERTED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });
    let (operand, length) = (traits(kind).vec_dot_type, product.length);
    let dot = traits(kind).vec_dot.expect("`takes` checked");
    let convert = traits(operand).from_float.expect("`takes` checked");
    // SAFETY: a row of the weights is a whole number of blocks, of the operand's type too.
    let words = unsafe { sys::ggml_row_size(operand, length as i64) }.div_ceil(8);
    CONVERTED.with_borrow_mut(|converted| {
        converted.resize(converted.len().max(words * TOKENS), 0);
        for (inputs, outputs) in product.inputs.chunks(TOKENS).zip(product.outputs.chunks(TOKENS)) {
            for (&input, operand) in inputs.iter().zip(converted.chunks_mut(words)) {
                // SAFETY: the input has `length` values, and the target has room for them.
                unsafe { convert(input, operand.as_mut_ptr().cast(), length as i64) };
            }
            for row in 0..product.rows {
                let weights = product.weights.wrapping_add(row * product.row_stride).cast();
                for (output, operand) in outputs.iter().zip(converted.chunks(words)) {
                    let operand = operand.as_ptr().cast();
                    // SAFETY: both rows have `length` values, and the output has one for each row.
                    unsafe { dot(length as i32, output.add(row), 0, weights, 0, operand, 0, 1) };
                }
            }
        }
    });
}
