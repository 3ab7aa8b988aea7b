//! Weights of any type times a batch of activations, with llama.cpp's own dot product for each output.

use std::cell::RefCell;
use std::ops::Range;

use llama_cpp_sys_2 as sys;

use super::tensor::{Node, Worker};

/// Tokens whose converted activations are kept at once: few enough to stay in the second-level cache.
pub(super) const PANEL_TOKENS: usize = 32;

pub(super) fn takes(node: &Node) -> bool {
    let Some([weights, activations]) = node.inputs() else {
        return false;
    };
    let traits = traits(weights.kind);
    node.param(1) == sys::GGML_HINT_NONE as i32
        && weights.has_rows_of(weights.kind)
        && activations.has_rows_of(sys::GGML_TYPE_F32)
        && weights.is_matrix()
        && activations.is_matrix()
        && !weights.is_repacked
        && traits.vec_dot.is_some()
        && self::traits(traits.vec_dot_type).from_float.is_some()
}

pub(super) fn traits(kind: sys::ggml_type) -> &'static sys::ggml_type_traits_cpu {
    // SAFETY: looks a valid type up in a static table.
    unsafe { &*sys::ggml_get_type_traits_cpu(kind) }
}

/// A worker's tokens, and its place among the workers that share the weights' rows for them.
///
/// Each worker converts the activations that it needs, so a large batch is split by tokens first, into
/// groups of `fewest` or more.
pub(super) fn split(worker: Worker, tokens: usize, fewest: usize) -> (Range<usize>, Worker) {
    let most = (tokens / fewest).clamp(1, worker.count);
    let groups = (1..=most).rfind(|groups| worker.count.is_multiple_of(*groups)).unwrap_or(1);
    let group = Worker { index: worker.index % groups, count: groups };
    (group.share(tokens), Worker { index: worker.index / groups, count: worker.count / groups })
}

pub(super) fn panels(tokens: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    tokens
        .clone()
        .step_by(PANEL_TOKENS)
        .map(move |first| first..tokens.end.min(first + PANEL_TOKENS))
}

pub(super) unsafe fn row_by_row(node: &Node, worker: Worker) {
    thread_local!(static CONVERTED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });
    let ([weights, activations], output) = (node.inputs().expect("`takes` checked"), node.output());
    let [length, rows, ..] = weights.sizes;
    let operand = traits(weights.kind).vec_dot_type;
    let dot = traits(weights.kind).vec_dot.expect("`takes` checked");
    let convert = traits(operand).from_float.expect("`takes` checked");
    // SAFETY: a row of the weights is a whole number of blocks, of the operand's type too.
    let words = unsafe { sys::ggml_row_size(operand, length as i64) }.div_ceil(8);
    let (tokens, worker) = split(worker, activations.sizes[1], PANEL_TOKENS);

    CONVERTED.with_borrow_mut(|converted| {
        converted.resize(converted.len().max(words * PANEL_TOKENS), 0);
        for panel in panels(tokens) {
            for (token, operand) in panel.clone().zip(converted.chunks_mut(words)) {
                let source = activations.row([token, 0, 0]);
                // SAFETY: the source has `length` values, and the target has room for them.
                unsafe { convert(source, operand.as_mut_ptr().cast(), length as i64) };
            }
            for row in worker.share(rows) {
                for (token, operand) in panel.clone().zip(converted.chunks(words)) {
                    let (weights, operand) = (weights.row([row, 0, 0]), operand.as_ptr().cast());
                    // SAFETY: both rows have `length` values, and no other worker has this output.
                    unsafe {
                        let result = output.row::<f32>([token, 0, 0]).add(row);
                        dot(length as i32, result, 0, weights, 0, operand, 0, 1);
                    }
                }
            }
        }
    });
}
