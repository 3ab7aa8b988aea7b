//! Applies a model's final norm and head to any state.
//!
//! Architectures differ in what follows their last block, and llama.cpp has no call for it. So this
//! copies the end of the last pass's graph, with the same weights, and runs the copy.

use std::ptr::{NonNull, null_mut};

use llama_cpp_sys_2 as sys;
use logitbox_kernels::Kernels;

type Tensor = *mut sys::ggml_tensor;

/// Far more than any model has.
const MOST_NODES: usize = 32;

/// Each works on one row at a time. A custom one is a product that the kernels took over.
const OPERATIONS: [sys::ggml_op; 8] = [
    sys::GGML_OP_RMS_NORM,
    sys::GGML_OP_NORM,
    sys::GGML_OP_MUL,
    sys::GGML_OP_ADD,
    sys::GGML_OP_SCALE,
    sys::GGML_OP_UNARY,
    sys::GGML_OP_MUL_MAT,
    sys::GGML_OP_CUSTOM,
];

/// The nodes between the last block's output and the logits, in order.
pub(super) struct Head(Vec<Tensor>);

impl Head {
    /// `None` unless they are a plain chain, whose other operands are weights.
    ///
    /// # Safety
    /// Both must be nodes of a graph that outlives the result.
    pub unsafe fn find(last_state: Tensor, logits: Tensor) -> Option<Self> {
        let (mut chain, mut node) = (Vec::new(), logits);
        while node != last_state {
            // SAFETY: the caller's promise covers the node's sources too.
            unsafe {
                let own = node.as_ref()?;
                // It only picks the rows that want logits.
                if own.op == sys::GGML_OP_GET_ROWS {
                    node = own.src[0];
                    continue;
                }
                let mut computed = own.src.into_iter().filter(|&own| is_computed(own));
                let is_plain = OPERATIONS.contains(&own.op) && own.type_ == sys::GGML_TYPE_F32;
                chain.push(node);
                node = computed.next()?;
                (is_plain && computed.next().is_none() && chain.len() < MOST_NODES).then_some(())?;
            }
        }
        chain.reverse();
        (!chain.is_empty()).then_some(Self(chain))
    }

    /// # Safety
    /// The graph must be alive and at rest, and each state must have the model's width.
    pub unsafe fn apply(
        &self,
        states: &[&[f32]],
        kernels: Option<&Kernels>,
        threads: i32,
    ) -> Option<Vec<Vec<f32>>> {
        // SAFETY: the context has room for these nodes and the graph. Each copy has the sources and the
        // params of a valid node, with another number of rows, and the buffer holds all of them.
        unsafe {
            let mem_size = 2 * MOST_NODES * sys::ggml_tensor_overhead()
                + sys::ggml_graph_overhead_custom(2 * MOST_NODES, false);
            let params = sys::ggml_init_params { mem_size, mem_buffer: null_mut(), no_alloc: true };
            let context = Owned::new(sys::ggml_init(params), sys::ggml_free)?;
            let rows_of = |width| {
                sys::ggml_new_tensor_2d(context.raw(), sys::GGML_TYPE_F32, width, states.len() as _)
            };
            let input = rows_of(states[0].len() as i64);
            let mut output = input;
            for &node in &self.0 {
                let copy = rows_of((*node).ne[0]);
                ((*copy).op, (*copy).op_params) = ((*node).op, (*node).op_params);
                (*copy).src = (*node).src.map(|own| if is_computed(own) { output } else { own });
                output = copy;
            }
            let graph = sys::ggml_new_graph_custom(context.raw(), 2 * MOST_NODES, false);
            sys::ggml_build_forward_expand(graph, output);
            let backend = Owned::new(self.start_backend(threads), sys::ggml_backend_free)?;
            let buffer = sys::ggml_backend_alloc_ctx_tensors(context.raw(), backend.raw());
            let _buffer = Owned::new(buffer, sys::ggml_backend_buffer_free)?;
            for index in 0..sys::ggml_graph_n_nodes(graph) {
                let node = &mut *sys::ggml_graph_node(graph, index);
                kernels.into_iter().for_each(|kernels| kernels.take_over(node));
            }
            let values = states.concat();
            sys::ggml_backend_tensor_set(
                input,
                values.as_ptr().cast(),
                0,
                size_of_val(&values[..]),
            );
            let status = sys::ggml_backend_graph_compute(backend.raw(), graph);
            let read = |row: usize| {
                let mut logits = vec![0.0f32; (*output).ne[0] as usize];
                let bytes = size_of_val(&logits[..]);
                sys::ggml_backend_tensor_get(
                    output,
                    logits.as_mut_ptr().cast(),
                    row * bytes,
                    bytes,
                );
                logits
            };
            (status == sys::GGML_STATUS_SUCCESS).then(|| (0..states.len()).map(read).collect())
        }
    }

    /// Of the device that computed the logits, which has the weights too.
    unsafe fn start_backend(&self, threads: i32) -> sys::ggml_backend_t {
        // SAFETY: the caller's promise. A computed node has a buffer.
        unsafe {
            let weights = self.0.iter().flat_map(|&node| (*node).src);
            let weights = weights.filter(|&own| !own.is_null() && !is_computed(own));
            let device = |own: Tensor| {
                sys::ggml_backend_buft_get_device(sys::ggml_backend_buffer_get_type((*own).buffer))
            };
            let is_gpu = |&device: &sys::ggml_backend_dev_t| {
                !device.is_null()
                    && sys::ggml_backend_dev_type(device) != sys::GGML_BACKEND_DEVICE_TYPE_CPU
            };
            let remote = weights.filter(|&own| !sys::ggml_backend_buffer_is_host((*own).buffer));
            if let Some(gpu) = remote.map(device).find(is_gpu) {
                return sys::ggml_backend_dev_init(gpu, std::ptr::null());
            }
            let backend = sys::ggml_backend_cpu_init();
            if !backend.is_null() {
                sys::ggml_backend_cpu_set_n_threads(backend, threads);
            }
            backend
        }
    }
}

/// False for a weight, and for no operand.
unsafe fn is_computed(operand: Tensor) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        operand.as_ref().is_some_and(|own| {
            own.buffer.is_null()
                || sys::ggml_backend_buffer_get_usage(own.buffer)
                    != sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS
        })
    }
}

/// One of ggml's objects, with the call that frees it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    fn new(raw: *mut T, free: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(raw).map(|raw| Self(raw, free))
    }

    fn raw(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it was made for this owner alone.
        unsafe { (self.1)(self.raw()) }
    }
}
