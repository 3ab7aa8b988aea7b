//! Each kernel against a formula in `f64`, in every instruction set and in real ggml graphs.

use llama_cpp_sys_2 as sys;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::product::Product;
use crate::simd::InstructionSet;
use crate::{Kernels, check, formats};

type Tensor = *mut sys::ggml_tensor;

struct Graph {
    context: *mut sys::ggml_context,
    random: ChaCha8Rng,
}

impl Graph {
    fn new() -> Self {
        static READY: std::sync::Once = std::sync::Once::new();
        let params = sys::ggml_init_params {
            mem_size: 256 << 20,
            mem_buffer: std::ptr::null_mut(),
            no_alloc: false,
        };
        // SAFETY: every test begins here, and the rest only allocates.
        let context = unsafe {
            READY.call_once(|| {
                crate::hook_buffers();
                sys::ggml_cpu_init();
            });
            sys::ggml_init(params)
        };
        Self { context, random: ChaCha8Rng::seed_from_u64(3) }
    }

    /// Multiples of 1/256, which an `f16` holds exactly.
    fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.random.random_range(-512..=512) as f32 / 256.0).collect()
    }

    fn tensor(&self, kind: sys::ggml_type, sizes: [usize; 3], values: &[f32]) -> Tensor {
        assert_eq!(values.len(), sizes.iter().product::<usize>());
        let [length, b, c] = sizes.map(|size| size as i64);
        // SAFETY: the values fill the new tensor exactly.
        unsafe {
            let tensor = sys::ggml_new_tensor_3d(self.context, kind, length, b, c);
            let (source, none) = (values.as_ptr(), std::ptr::null());
            sys::ggml_quantize_chunk(kind, source, (*tensor).data, 0, b * c, length, none);
            tensor
        }
    }

    fn input<T>(&self, kind: sys::ggml_type, [a, b]: [usize; 2], values: &[T]) -> Tensor {
        // SAFETY: the values fill the new tensor exactly.
        unsafe {
            let tensor = sys::ggml_new_tensor_2d(self.context, kind, a as i64, b as i64);
            assert_eq!(size_of_val(values), sys::ggml_nbytes(tensor));
            (*tensor).data.cast::<T>().copy_from(values.as_ptr(), values.len());
            sys::ggml_set_input(tensor);
            tensor
        }
    }

    /// Shows `kernels` each node, as llama.cpp does, and they must take all.
    fn compute(&self, node: Tensor, kernels: &Kernels, threads: i32) -> Vec<f32> {
        // SAFETY: the nodes belong to this context, and the last one's output is F32.
        unsafe {
            let graph = sys::ggml_new_graph(self.context);
            sys::ggml_build_forward_expand(graph, node);
            (0..sys::ggml_graph_n_nodes(graph))
                .for_each(|index| kernels.take_over(&mut *sys::ggml_graph_node(graph, index)));
            assert_eq!(kernels.obstacle_to_exactness(), None);
            sys::ggml_graph_compute_with_ctx(self.context, graph, threads);
            std::slice::from_raw_parts((*node).data.cast(), sys::ggml_nelements(node) as usize)
                .to_vec()
        }
    }

    fn multiply(
        &self,
        weights: Tensor,
        sizes: [usize; 3],
        tokens: &[f32],
        threads: i32,
    ) -> Vec<f32> {
        let tokens = self.tensor(sys::GGML_TYPE_F32, sizes, tokens);
        // SAFETY: both tensors belong to this context, and have rows of one length.
        let node = unsafe { sys::ggml_mul_mat(self.context, weights, tokens) };
        self.compute(node, &Kernels::new(true).unwrap(), threads)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the context.
        unsafe { sys::ggml_free(self.context) };
    }
}

/// By llama.cpp's own reading of the format.
fn dequantised(tensor: Tensor) -> Vec<f32> {
    // SAFETY: the tensor is alive and contiguous, and the target has room for its values.
    unsafe {
        let mut values = vec![0.0; sys::ggml_nelements(tensor) as usize];
        let convert = (*sys::ggml_get_type_traits((*tensor).type_)).to_float.unwrap();
        convert((*tensor).data, values.as_mut_ptr(), values.len() as i64);
        values
    }
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

fn every_instruction_set() -> impl Iterator<Item = InstructionSet> {
    InstructionSet::available().into_iter().chain([InstructionSet::Plain])
}

#[test]
fn every_instruction_set_gives_the_plain_bits_and_the_fastest_is_chosen() {
    let expected = check::results(InstructionSet::Plain);
    assert!(expected.iter().flatten().count() > expected.len() / 2);
    for instructions in InstructionSet::available() {
        assert!(check::results(instructions) == expected, "{instructions:?}");
    }
    assert_eq!(crate::instruction_set(), Some(InstructionSet::available()[0].name()));
}

#[test]
fn a_product_follows_its_formula_and_no_sum_overflows() {
    const LENGTH: usize = 768;
    const ROWS: usize = 45;
    let mut graph = Graph::new();
    let (mut weights, mut tokens) = (graph.values(LENGTH * ROWS), graph.values(LENGTH * 7));
    // The largest quants times the largest activations of both signs, and then nothing.
    for (row, value) in weights.chunks_mut(LENGTH).zip([2.0, -2.0]) {
        row.iter_mut()
            .enumerate()
            .for_each(|(at, own)| *own = if at % 32 == 0 { -value } else { value });
    }
    tokens.chunks_mut(LENGTH).zip([1.0, -1.0, 0.0]).for_each(|(token, value)| token.fill(value));
    // Whole numbers with 127 in each block, which quantising leaves as they are.
    for block in tokens[3 * LENGTH..5 * LENGTH].chunks_mut(32) {
        block.iter_mut().for_each(|value| *value = (*value * 63.0).round());
        block[5] = 127.0;
    }
    for (kernel, instructions) in
        formats::ALL.into_iter().flat_map(|k| every_instruction_set().map(move |i| (k, i)))
    {
        let tensor = graph.tensor(kernel.kind, [LENGTH, ROWS, 1], &weights);
        let (weights, mut found) = (dequantised(tensor), vec![0.0; 7 * ROWS]);
        let inputs = &Vec::from_iter(tokens.chunks(LENGTH).map(<[f32]>::as_ptr));
        let outputs = &Vec::from_iter(found.chunks_mut(ROWS).map(<[f32]>::as_mut_ptr));
        // SAFETY: the tensor has these rows, and there is an output for each token.
        unsafe {
            let (weights, row_stride) = ((*tensor).data.cast_const().cast(), (*tensor).nb[1]);
            let product =
                Product { weights, row_stride, rows: ROWS, length: LENGTH, inputs, outputs };
            (kernel.multiply)(&product, instructions);
        }
        for (index, (token, found)) in tokens.chunks(LENGTH).zip(found.chunks(ROWS)).enumerate() {
            for (row, &found) in weights.chunks(LENGTH).zip(found) {
                // Rounding moves an activation of up to 2 by 1/127 at most, and such errors mostly cancel.
                let rounding = if index < 5 { 0.0 } else { 3.0 / 127.0 * dot(row, row).sqrt() };
                let allowed = rounding + 2e-6 * (dot(row, row) * dot(token, token)).sqrt();
                let error = (f64::from(found) - dot(row, token)).abs();
                assert!(
                    error <= allowed,
                    "type {}, {instructions:?}, token {index}: {error}",
                    kernel.kind
                );
            }
        }
    }
}

#[test]
fn a_product_has_the_same_bits_in_any_batch_on_any_threads_and_keeps_a_nan() {
    const ROWS: usize = 75;
    let slow = [sys::GGML_TYPE_Q5_0, sys::GGML_TYPE_F16, sys::GGML_TYPE_F32];
    for kind in formats::ALL.map(|kernel| kernel.kind).into_iter().chain(slow) {
        let (mut graph, length) = (Graph::new(), 512);
        let (weights, mut tokens) = (graph.values(length * ROWS), graph.values(length * 150));
        let weights = graph.tensor(kind, [length, ROWS, 1], &weights);
        let alone = |token| graph.multiply(weights, [length, 1, 1], token, 1);
        let expected = Vec::from_iter(tokens.chunks(length).flat_map(alone));
        for (count, sequences, threads) in
            [(2, 1, 2), (3, 1, 5), (7, 1, 1), (4, 3, 2), (70, 1, 3), (150, 1, 2), (75, 2, 4)]
        {
            let (sizes, total) = ([length, count, sequences], count * sequences);
            let found = graph.multiply(weights, sizes, &tokens[..total * length], threads);
            assert!(found == expected[..total * ROWS], "type {kind}, {sizes:?}");
        }
        tokens[300] = f32::NAN;
        let spoiled = graph.multiply(weights, [length, 1, 1], &tokens[..length], 1);
        assert!(slow.contains(&kind) || spoiled.iter().all(|value| value.is_nan()), "type {kind}");
    }
}

#[test]
fn each_token_gets_the_products_of_its_own_experts() {
    const SIZES: [usize; 3] = [256, 40, 5];
    let [length, rows, experts] = SIZES;
    for (kind, inputs_per_token) in
        [(sys::GGML_TYPE_Q4_K, 1), (sys::GGML_TYPE_MXFP4, 2), (sys::GGML_TYPE_F16, 2)]
    {
        let mut graph = Graph::new();
        let (weights, inputs) =
            (graph.values(length * rows * experts), graph.values(length * inputs_per_token * 9));
        let choices = Vec::from_iter((0..18).map(|at| (at * at / 3) % experts as i32));
        let expected = choices.iter().enumerate().flat_map(|(at, &expert)| {
            let own = &weights[expert as usize * length * rows..][..length * rows];
            let input = &inputs[at * inputs_per_token / 2 * length..][..length];
            graph.multiply(graph.tensor(kind, [length, rows, 1], own), [length, 1, 1], input, 1)
        });
        let weights = graph.tensor(kind, SIZES, &weights);
        let inputs = graph.tensor(sys::GGML_TYPE_F32, [length, inputs_per_token, 9], &inputs);
        let chosen = graph.input(sys::GGML_TYPE_I32, [2, 9], &choices);
        // SAFETY: the tensors belong to the context, and their shapes fit.
        let node = unsafe { sys::ggml_mul_mat_id(graph.context, weights, inputs, chosen) };
        assert!(expected.eq(graph.compute(node, &Kernels::new(true).unwrap(), 2)), "type {kind}");
    }
}

#[test]
fn each_token_can_have_a_small_matrix_of_its_own() {
    let mut graph = Graph::new();
    let (matrices, rows) = (graph.values(4 * 3 * 5), graph.values(4 * 6 * 5));
    let tensor = graph.tensor(sys::GGML_TYPE_F32, [4, 3, 5], &matrices);
    let expected = rows.chunks(4).enumerate().flat_map(|(at, row)| {
        matrices[at / 6 * 12..][..12].chunks(4).map(move |own| dot(own, row) as f32)
    });
    assert!(expected.eq(graph.multiply(tensor, [4, 6, 5], &rows, 2)));
}

/// Four heads that share two of keys and values, which are given by position.
struct Heads {
    length: usize,
    /// A cell has its key, and then its value, for each head.
    cells: Vec<f32>,
    queries: Vec<f32>,
    soft_cap: f32,
    sinks: Option<[f32; 4]>,
}

const CELLS: usize = 90;
const SCALE: f32 = 0.125;

impl Heads {
    /// An output for each token and head. Position `p` lies in the cell `p × step`, and those that no
    /// token sees hold NaN.
    fn attend(&self, seen: &[std::ops::Range<usize>], step: usize, threads: i32) -> Vec<f32> {
        let (graph, length, kernels) = (Graph::new(), self.length, Kernels::new(true).unwrap());
        let cell_of = |position: usize| position * step % CELLS;
        let mut cells = self.cells.clone();
        for (position, cell) in cells.chunks_mut(4 * length).enumerate() {
            if !seen.iter().any(|range| range.contains(&position)) {
                cell.fill(f32::NAN);
            }
        }
        let mut mask = vec![0xFC00_u16; CELLS * seen.len()];
        for (row, range) in mask.chunks_mut(CELLS).zip(seen) {
            range.clone().for_each(|position| row[cell_of(position)] = 0);
        }
        let mask = graph.input(sys::GGML_TYPE_F16, [CELLS, seen.len()], &mask);
        let places = Vec::from_iter((0..CELLS).map(|position| cell_of(position) as i64));
        let places = graph.input(sys::GGML_TYPE_I64, [CELLS, 1], &places);
        let per_token =
            Vec::from_iter(self.queries.chunks(length).flat_map(|q| q.repeat(seen.len())));
        let queries = graph.tensor(sys::GGML_TYPE_F32, [length, seen.len(), 4], &per_token);
        let [cache, written] = [sys::GGML_TYPE_F16, sys::GGML_TYPE_F32]
            .map(|kind| graph.tensor(kind, [4 * length, CELLS, 1], &cells));
        let sinks = self.sinks.map(|sinks| graph.input(sys::GGML_TYPE_F32, [4, 1], &sinks));
        kernels.begin_pass(0..CELLS as u32);
        // SAFETY: the tensors belong to the context, and their shapes fit.
        let node = unsafe {
            let (context, cache) =
                (graph.context, sys::ggml_set_rows(graph.context, cache, written, places));
            let [keys, values] = [0, 2 * length].map(|offset| {
                sys::ggml_view_3d(
                    context,
                    cache,
                    length as i64,
                    CELLS as i64,
                    2,
                    8 * length,
                    4 * length,
                    offset,
                )
            });
            let node = sys::ggml_flash_attn_ext(
                context,
                queries,
                keys,
                values,
                mask,
                SCALE,
                0.0,
                self.soft_cap,
            );
            sys::ggml_flash_attn_ext_add_sinks(node, sinks.unwrap_or_default());
            node
        };
        graph.compute(node, &kernels, threads)
    }

    fn by_formula(&self, seen: std::ops::Range<usize>, head: usize) -> Vec<f64> {
        let (length, cap) = (self.length, f64::from(self.soft_cap));
        let row = |position: usize, part: usize| {
            &self.cells[(4 * position + head / 2 * 2 + part) * length..][..length]
        };
        let weight = |position| {
            let score = dot(row(position, 0), &self.queries[head * length..]) * f64::from(SCALE);
            if cap > 0.0 { cap * (score / cap).tanh() } else { score }.exp()
        };
        let total = seen.clone().map(weight).sum::<f64>()
            + self.sinks.map_or(0.0, |all| f64::from(all[head]).exp());
        let mixed =
            |at: usize| seen.clone().map(|p| weight(p) * f64::from(row(p, 1)[at])).sum::<f64>();
        (0..length).map(|at| mixed(at) / total).collect()
    }
}

#[test]
fn attention_follows_its_formula_wherever_its_cells_lie_and_whatever_else_is_in_the_batch() {
    for (length, soft_cap, sinks) in
        [(64, 0.0, None), (80, 1.5, None), (24, 0.0, Some([-1.0, 0.0, 3.0, 9.0]))]
    {
        let mut graph = Graph::new();
        let (cells, queries) = (graph.values(length * CELLS * 4), graph.values(length * 4));
        let mut heads = Heads { length, cells, queries, soft_cap, sinks };
        // The token below doesn't see this position, and others in its batch do.
        heads.cells[(4 * 62 + 1) * length] = f32::INFINITY;
        let alone = heads.attend(std::slice::from_ref(&(9..60)), 1, 1);
        for (head, found) in alone.chunks(length).enumerate() {
            let errors = heads.by_formula(9..60, head).into_iter().zip(found);
            assert!(
                errors
                    .into_iter()
                    .all(|(expected, &found)| (f64::from(found) - expected).abs() < 3e-6)
            );
        }
        // Among the tokens of a sliding window, of a prompt, and of other sequences.
        let sliding = Vec::from_iter((0..35).map(|start| start..start + 51));
        let growing = Vec::from_iter((10..90).map(|end| 9..end));
        for (seen, step, threads) in
            [(sliding, 7, 2), (growing, 29, 1), (vec![0..1, 9..60, 70..90], 11, 3)]
        {
            let place = seen.iter().position(|range| *range == (9..60)).unwrap();
            assert!(
                heads.attend(&seen, step, threads)[place * 4 * length..][..4 * length] == alone
            );
        }
    }
}

#[test]
fn a_node_with_a_param_that_is_not_known_is_left_to_llama_cpp() {
    let mut graph = Graph::new();
    let (values, kernels) = (graph.values(64), Kernels::new(true).unwrap());
    let [weights, token] = [sys::GGML_TYPE_Q8_0, sys::GGML_TYPE_F32]
        .map(|kind| graph.tensor(kind, [64, 1, 1], &values));
    // SAFETY: the tensors belong to the context, and their shapes fit.
    unsafe {
        let node = &mut *sys::ggml_mul_mat(graph.context, weights, token);
        sys::ggml_build_forward_expand(sys::ggml_new_graph(graph.context), node);
        node.op_params[9] = 1;
        kernels.take_over(node);
        assert!(node.op == sys::GGML_OP_MUL_MAT && kernels.obstacle_to_exactness().is_some());
    }
}

#[test]
fn a_cleared_buffer_has_the_value_everywhere() {
    drop(Graph::new());
    for size in [1, 5000, (3 << 20) + 7] {
        // SAFETY: the buffer has `size` bytes, and outlives each look at them.
        unsafe {
            let buffer =
                sys::ggml_backend_buft_alloc_buffer(sys::ggml_backend_cpu_buffer_type(), size);
            let start = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
            for value in [7, 0] {
                sys::ggml_backend_buffer_clear(buffer, value);
                assert!(std::slice::from_raw_parts(start, size).iter().all(|&byte| byte == value));
            }
            sys::ggml_backend_buffer_free(buffer);
        }
    }
}
