//! Stands in for the two operations of llama.cpp whose results depend on the batch.
//!
//! llama.cpp has several kernels for matrix products and for attention, picks one by the size of the
//! batch and of the cache, and each rounds differently. In exact mode these sum in one fixed order.
//!
//! llama.cpp shows each node of a graph to a callback before it computes the graph. There, the nodes
//! that have a kernel here become custom operations, and the others stay as they are.

mod attention;
mod matmul;
mod q8_0;
mod sight;
mod tensor;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

use llama_cpp_sys_2 as sys;
use sight::{Sight, Sights};
use tensor::{Node, Worker};

/// What a replaced node holds at the start of its `op_params`: `ggml_custom_op_params`, and one more.
#[repr(C)]
struct CustomOperation {
    function: unsafe extern "C" fn(*mut sys::ggml_tensor, c_int, c_int, *mut c_void),
    /// -1 is all threads.
    tasks: c_int,
    kernel: Kernel,
    /// For attention, and otherwise null.
    sight: *const Sight,
}

/// Safe to call only with a node that its module `takes`, while ggml computes that node.
type Kernel = unsafe fn(&Node, Worker);

/// Where a replaced node keeps the first half of its own `op_params`.
const MOVED_PARAMS: usize = 8;
const _: () = assert!(size_of::<CustomOperation>() <= MOVED_PARAMS * size_of::<i32>());

pub(super) struct Kernels {
    /// Give up every faster way whose result depends on the batch.
    exact: bool,
    missed_a_node: AtomicBool,
    sights: RefCell<Sights>,
}

impl Kernels {
    /// `None` if the processor is too old.
    pub fn new(exact: bool) -> Option<Self> {
        let runs_here = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        runs_here.then(|| Self { exact, missed_a_node: false.into(), sights: RefCell::default() })
    }

    /// `positions` has that of each cell's token, or is empty if they aren't known.
    pub fn begin_pass(&self, positions: &[u32]) {
        self.sights.borrow_mut().begin_pass(positions);
    }

    /// # Safety
    /// The node's sources must be alive and on the CPU, the graph's inputs must be filled, and no
    /// thread may be computing.
    pub unsafe fn take_over(&self, tensor: &mut sys::ggml_tensor) {
        // SAFETY: the caller's promise.
        let node = unsafe { Node::new(tensor) };
        let kernel = self.choose(&node);
        // A graph that is used again has its nodes replaced already.
        let attends = node.sight().is_some()
            || (kernel.is_some() && node.operation() == sys::GGML_OP_FLASH_ATTN_EXT);
        let inputs = node.inputs().filter(|_| attends);
        if let Some(kernel) = kernel {
            replace(tensor, kernel);
        }
        if let Some([queries, _, _, mask]) = inputs {
            let mut sights = self.sights.borrow_mut();
            // SAFETY: `takes` checked the mask, and `replace` stored an operation with this field.
            unsafe {
                let operation = tensor.op_params.as_mut_ptr().cast::<CustomOperation>();
                (&raw mut (*operation).sight).write_unaligned(sights.of(&mask, queries.sizes[1]));
            }
        }
    }

    /// Whether the passes so far left llama.cpp nothing that depends on the batch.
    pub fn took_every_node(&self) -> bool {
        !self.missed_a_node.load(Ordering::Relaxed)
    }

    fn choose(&self, node: &Node) -> Option<Kernel> {
        let kernel: Option<Kernel> = match node.operation() {
            sys::GGML_OP_MUL_MAT if q8_0::takes(node) => q8_0::available(self.exact).next(),
            sys::GGML_OP_MUL_MAT if self.exact && matmul::takes(node) => Some(matmul::row_by_row),
            sys::GGML_OP_FLASH_ATTN_EXT if attention::takes(node) => Some(attention::attend),
            sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID | sys::GGML_OP_FLASH_ATTN_EXT => None,
            _ => return None,
        };
        self.missed_a_node.fetch_or(kernel.is_none(), Ordering::Relaxed);
        kernel
    }
}

fn replace(tensor: &mut sys::ggml_tensor, kernel: Kernel) {
    tensor.op = sys::GGML_OP_CUSTOM;
    tensor.op_params.copy_within(..MOVED_PARAMS, MOVED_PARAMS);
    let custom = CustomOperation { function: compute, tasks: -1, kernel, sight: std::ptr::null() };
    // SAFETY: it fits before the moved params, as asserted above.
    unsafe { tensor.op_params.as_mut_ptr().cast::<CustomOperation>().write_unaligned(custom) };
}

unsafe extern "C" fn compute(
    tensor: *mut sys::ggml_tensor,
    index: c_int,
    count: c_int,
    kernel: *mut c_void,
) {
    // SAFETY: ggml passes back the node and the kernel that `replace` stored in it.
    unsafe {
        let kernel = std::mem::transmute::<*mut c_void, Kernel>(kernel);
        kernel(&Node::new(&*tensor), Worker { index: index as usize, count: count as usize });
    }
}
