//! The nodes of attention.

use llama_cpp_sys_2 as sys;

use super::node::{Node, View, Worker};
use crate::attention::{Attention, Cache, LENGTH_STEP, Query};
use crate::simd::InstructionSet;

const SCALE: usize = 0;
const SOFT_CAP: usize = 2;
/// The others ask for sums in `f32`, and bound how many cells the mask leaves. ALiBi's is not among them.
const KNOWN_PARAMS: [usize; 4] = [SCALE, SOFT_CAP, 3, 4];

/// The most queries that are computed together, and the most scores that a thread keeps for them.
const TILE_QUERIES: usize = 64;
const TILE_SCORES: usize = 1 << 20;

pub(super) fn takes(node: &Node) -> bool {
    let Some([queries, keys, values, mask]) = node.sources() else {
        return false;
    };
    node.has_only(&KNOWN_PARAMS, 5)
        && (queries.has_rows_of(sys::GGML_TYPE_F32) && queries.sizes[3] == 1)
        && [keys, values, mask].iter().all(|view| view.has_rows_of(sys::GGML_TYPE_F16))
        && [keys, values].iter().all(|view| view.sizes[0].is_multiple_of(LENGTH_STEP))
        && keys.sizes[1..] == values.sizes[1..]
        && (mask.is_input && mask.is_matrix() && mask.sizes[0] == keys.sizes[1])
        && node.source(4).is_none_or(|sinks| sinks.has_rows_of(sys::GGML_TYPE_F32))
}

pub(super) unsafe fn attend(node: &Node, worker: Worker, instructions: InstructionSet) {
    let ([queries, keys, values], output) =
        (node.sources().expect("`takes` checked"), node.output());
    let [scale, soft_cap] = [SCALE, SOFT_CAP].map(|index| f32::from_bits(node.param(index) as u32));
    let (soft_cap, sinks) = ((soft_cap != 0.0).then_some(soft_cap), node.source(4));
    // SAFETY: nothing changes a sight while a graph is computed.
    let sight = unsafe { &*node.sight().expect("`take_over` stored it") };
    sight.mark_used();
    let (heads, group) = (queries.sizes[2], queries.sizes[2] / keys.sizes[2]);
    let [keys, values] = [keys, values].map(|view: View| Cache {
        start: view.row([0; 3]),
        cell_stride: view.strides[1],
        head_stride: view.strides[2],
        length: view.sizes[0],
    });
    for tokens in sight.bundles() {
        let query = |(head, token)| Query {
            values: queries.row([token, head, 0]),
            output: output.row([head, token, 0]),
            head: head / group,
            seen: sight.seen_by(token),
            // SAFETY: there is a sink for each head.
            sink: sinks
                .map_or(f32::NEG_INFINITY, |all| unsafe { *all.row::<f32>([0; 3]).add(head) }),
        };
        let pair = |at: usize| (at / tokens.len(), tokens.start + at % tokens.len());
        let own = Vec::from_iter(worker.share(heads * tokens.len()).map(pair).map(query));
        let cells = sight.seen_by(tokens.end - 1).len().max(1);
        // SAFETY: the mask has a value for each cell, and no other worker has these outputs.
        unsafe {
            for tile in own.chunks((TILE_SCORES / cells).clamp(1, TILE_QUERIES)) {
                let attention =
                    Attention { keys, values, cells: &sight.cells, queries: tile, scale, soft_cap };
                instructions.run(&attention);
                // A value that only another token sees has the weight 0, which doesn't cancel an infinity.
                for query in tile.iter().filter(|query| has_nan(query.output, values.length)) {
                    instructions
                        .run(&Attention { queries: std::slice::from_ref(query), ..attention });
                }
            }
        }
    }
}

unsafe fn has_nan(values: *const f32, length: usize) -> bool {
    // SAFETY: the caller's promise.
    let values = unsafe { std::slice::from_raw_parts(values, length) };
    values.iter().fold(false, |found, value| found | value.is_nan())
}
