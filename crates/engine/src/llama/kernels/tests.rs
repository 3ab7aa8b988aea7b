//! Each kernel in a real ggml graph, against llama.cpp's own or a formula.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

struct Graph {
    context: *mut sys::ggml_context,
    random: ChaCha8Rng,
}

type Tensor = *mut sys::ggml_tensor;

impl Graph {
    fn new() -> Self {
        crate::llama::initialise();
        let params = sys::ggml_init_params {
            mem_size: 256 << 20,
            mem_buffer: std::ptr::null_mut(),
            no_alloc: false,
        };
        // SAFETY: only allocates.
        Self { context: unsafe { sys::ggml_init(params) }, random: ChaCha8Rng::seed_from_u64(3) }
    }

    /// Multiples of 1/256, which an `f16` holds exactly.
    fn values(&mut self, count: usize) -> Vec<f32> {
        (0..count).map(|_| self.random.random_range(-512..=512) as f32 / 256.0).collect()
    }

    fn tensor(&self, kind: sys::ggml_type, sizes: [usize; 4], values: &[f32]) -> Tensor {
        assert_eq!(values.len(), sizes.iter().product::<usize>());
        let [length, b, c, d] = sizes.map(|size| size as i64);
        // SAFETY: the values fill the new tensor exactly.
        unsafe {
            let tensor = sys::ggml_new_tensor_4d(self.context, kind, length, b, c, d);
            let (source, none) = (values.as_ptr(), std::ptr::null());
            sys::ggml_quantize_chunk(kind, source, (*tensor).data, 0, b * c * d, length, none);
            tensor
        }
    }

    fn compute(&self, node: Tensor, kernel: Option<Kernel>, threads: i32) -> Vec<f32> {
        // SAFETY: the node belongs to this context, and its output is F32.
        unsafe {
            let graph = sys::ggml_new_graph(self.context);
            sys::ggml_build_forward_expand(graph, node);
            if let Some(kernel) = kernel {
                assert!(Kernels::new(true).unwrap().choose(&Node::new(&*node)).is_some());
                replace(&mut *node, kernel);
            }
            sys::ggml_graph_compute_with_ctx(self.context, graph, threads);
            std::slice::from_raw_parts((*node).data.cast(), sys::ggml_nelements(node) as usize)
                .to_vec()
        }
    }

    fn multiply(
        &self,
        weights: Tensor,
        tokens: &[f32],
        kernel: Option<Kernel>,
        threads: i32,
    ) -> Vec<f32> {
        // SAFETY: both tensors belong to this context, and have rows of one length.
        let node = unsafe {
            let length = (*weights).ne[0] as usize;
            let sizes = [length, tokens.len() / length, 1, 1];
            sys::ggml_mul_mat(self.context, weights, self.tensor(sys::GGML_TYPE_F32, sizes, tokens))
        };
        self.compute(node, kernel, threads)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the context.
        unsafe { sys::ggml_free(self.context) };
    }
}

#[test]
fn a_product_of_any_batch_has_the_bits_that_llama_cpp_gives_one_token() {
    // The longer rows are past those that `widened` takes.
    let own = q8_0::available(true)
        .flat_map(|kernel| [576, 2592].map(|length| (sys::GGML_TYPE_Q8_0, kernel, length)));
    let others: [(_, Kernel, usize); 4] = [
        (sys::GGML_TYPE_Q8_0, matmul::row_by_row, 32),
        (sys::GGML_TYPE_Q4_K, matmul::row_by_row, 512),
        (sys::GGML_TYPE_F16, matmul::row_by_row, 72),
        (sys::GGML_TYPE_F32, matmul::row_by_row, 10),
    ];
    // 44 rows split unevenly among workers, and 64 would reach `floats` if exact mode allowed it.
    let cases = own.chain(others).flat_map(|case| [(case, 44), (case, 64)]);
    for ((kind, kernel, length), rows) in cases {
        let mut graph = Graph::new();
        let (weights, mut tokens) = (graph.values(length * rows), graph.values(length * 100));
        tokens[..length].fill(0.0);
        let weights = graph.tensor(kind, [length, rows, 1, 1], &weights);
        let one_by_one =
            tokens.chunks(length).flat_map(|token| graph.multiply(weights, token, None, 1));
        let expected: Vec<_> = one_by_one.collect();
        for (count, threads) in
            [(1, 1), (2, 2), (3, 3), (4, 2), (7, 1), (13, 2), (33, 4), (100, 1), (100, 2), (100, 3)]
        {
            let found = graph.multiply(weights, &tokens[..count * length], Some(kernel), threads);
            assert!(found == expected[..count * rows], "type {kind}, {count} tokens");
        }
    }
}

#[test]
fn outside_exact_mode_a_product_of_whole_numbers_is_their_sum() {
    const LENGTH: usize = 96;
    // Each block's scale is 1 or 2, so neither quantising nor summing rounds anything.
    let whole_numbers = |graph: &mut Graph, rows: usize| {
        let mut values = vec![0.0f32; rows * LENGTH];
        for block in values.chunks_mut(32) {
            let scale = graph.random.random_range(1..=2);
            block.fill_with(|| (scale * graph.random.random_range(-127..=127)) as f32);
            block[graph.random.random_range(0..32)] = (scale * 127) as f32;
        }
        values
    };
    for kernel in q8_0::available(false) {
        for (rows, count, threads) in [
            (64, 64, 1),
            (192, 131, 2),
            (128, 200, 3),
            (192, 131, 4),
            (128, 70, 3),
            (128, 9, 2),
            (44, 70, 1),
        ] {
            let mut graph = Graph::new();
            let (weights, tokens) =
                (whole_numbers(&mut graph, rows), whole_numbers(&mut graph, count));
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            let outputs = |token| weights.chunks(LENGTH).map(move |row| dot(row, token));
            let expected: Vec<_> = tokens.chunks(LENGTH).flat_map(outputs).collect();
            let weights = graph.tensor(sys::GGML_TYPE_Q8_0, [LENGTH, rows, 1, 1], &weights);
            let found = graph.multiply(weights, &tokens, Some(kernel), threads);
            assert!(found == expected, "{rows} rows, {count} tokens");
        }
    }
}

#[test]
fn attention_follows_its_formula_wherever_its_cells_lie_and_ignores_the_others() {
    const CELLS: usize = 48;
    const SCALE: f32 = 0.125;
    for length in [64, 80] {
        let mut graph = Graph::new();
        // Four heads share two of keys and values, which are given by position.
        let (keys, values) = (graph.values(length * CELLS * 2), graph.values(length * CELLS * 2));
        let queries = graph.values(length * 4);
        // One output row per token and head. Token `t` sees `seen[t]` positions, and cell `c` holds
        // the position `c × step`.
        let attend = |seen: &[usize], spoil_from: usize, step: usize, threads| {
            let positions = Vec::from_iter((0..CELLS).map(|cell| (cell * step % CELLS) as u32));
            let cache = |data: &[f32]| {
                let mut cells = Vec::new();
                for head in data.chunks(length * CELLS) {
                    for position in positions.iter().map(|&position| position as usize) {
                        let spoil = |&value| if position < spoil_from { value } else { f32::NAN };
                        cells.extend(head[position * length..][..length].iter().map(spoil));
                    }
                }
                graph.tensor(sys::GGML_TYPE_F16, [length, CELLS, 2, 1], &cells)
            };
            let per_token: Vec<_> =
                queries.chunks(length).flat_map(|q| q.repeat(seen.len())).collect();
            let queries = graph.tensor(sys::GGML_TYPE_F32, [length, seen.len(), 4, 1], &per_token);
            let bias = |is_seen| if is_seen { 0.0 } else { -f32::INFINITY };
            let row = |&seen| positions.iter().map(move |&at| bias((at as usize) < seen));
            let mask = Vec::from_iter(seen.iter().flat_map(row));
            let mask = graph.tensor(sys::GGML_TYPE_F16, [CELLS, seen.len(), 1, 1], &mask);
            let (keys, values, kernels) =
                (cache(&keys), cache(&values), Kernels::new(true).unwrap());
            kernels.begin_pass(&positions);
            // SAFETY: the tensors belong to the context, and their shapes fit.
            let node = unsafe {
                sys::ggml_set_input(mask);
                let context = graph.context;
                let node =
                    sys::ggml_flash_attn_ext(context, queries, keys, values, mask, SCALE, 0.0, 0.0);
                kernels.take_over(&mut *node);
                node
            };
            assert!(kernels.took_every_node());
            graph.compute(node, None, threads)
        };

        let alone = attend(&[21], CELLS, 1, 1);
        for (head, found) in alone.chunks(length).enumerate() {
            let rows = |data: &[f32]| data[head / 2 * length * CELLS..][..21 * length].to_vec();
            let dot = |key: &[f32]| {
                key.iter().zip(&queries[head * length..]).map(|(k, q)| k * q).sum::<f32>()
            };
            let weights: Vec<_> =
                rows(&keys).chunks(length).map(|key| (dot(key) * SCALE).exp()).collect();
            for (index, found) in found.iter().enumerate() {
                let column = rows(&values).into_iter().skip(index).step_by(length);
                let mixed: f32 = column.zip(&weights).map(|(value, weight)| value * weight).sum();
                assert!((found - mixed / weights.iter().sum::<f32>()).abs() < 1e-5);
            }
        }
        assert!(attend(&[21], 21, 29, 3) == alone);
        let among_others = attend(&[1, 21, 48], CELLS, 7, 2);
        assert!(among_others[4 * length..][..4 * length] == alone);
    }
}
