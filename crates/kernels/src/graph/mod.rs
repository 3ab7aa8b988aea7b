//! The hook into ggml.
//!
//! llama.cpp shows each node of a graph to a callback before it computes the graph. There, the nodes
//! that have a kernel here become custom operations, and the others stay as they are.

mod attention;
mod buffers;
mod node;
mod placement;
mod products;
mod sight;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_void};

pub use buffers::hook_buffers;
use llama_cpp_sys_2 as sys;
use node::{Node, View, Worker};
use placement::Placement;
use sight::{Sight, Sights};

use crate::check::CHOSEN;
use crate::formats;
use crate::simd::InstructionSet;

/// What a replaced node holds at the start of its `op_params`: `ggml_custom_op_params`, and one more.
#[repr(C)]
struct CustomOperation {
    function: unsafe extern "C" fn(*mut sys::ggml_tensor, c_int, c_int, *mut c_void),
    /// -1 is all threads.
    tasks: c_int,
    compute: Compute,
    /// For attention, and otherwise null.
    sight: *const Sight,
}

/// Safe to call only with a node that its module `takes`, while ggml computes that node.
type Compute = unsafe fn(&Node, Worker, InstructionSet);

/// Where a replaced node keeps the first half of its own `op_params`.
const MOVED_PARAMS: usize = 8;
const _: () = assert!(size_of::<CustomOperation>() <= MOVED_PARAMS * size_of::<i32>());

/// A smaller one costs little in any kernel.
const LARGE_TENSOR_VALUES: usize = 1 << 18;

/// For one llama.cpp context, whose KV cache is unified.
#[derive(Default)]
pub struct Kernels {
    /// Whether to keep the bits independent of the batch even where that is slow.
    wants_exact: bool,
    obstacle: Cell<Option<&'static str>>,
    slow_types: RefCell<BTreeSet<sys::ggml_type>>,
    placement: RefCell<Placement>,
    sights: RefCell<Sights>,
}

/// Whether weights of this type are multiplied quickly and exactly on this processor.
pub fn has_fast_kernel(kind: sys::ggml_type) -> bool {
    CHOSEN.is_some() && formats::Kernel::find(kind).is_some()
}

impl Kernels {
    /// `None` if the processor has none of the instruction sets.
    pub fn new(wants_exact: bool) -> Option<Self> {
        CHOSEN.map(|_| Self { wants_exact, ..Self::default() })
    }

    /// Why the passes so far could depend on the batch or the cache.
    pub fn obstacle_to_exactness(&self) -> Option<&'static str> {
        self.obstacle.get()
    }

    /// The types of weights for which exactness has cost speed so far.
    pub fn slow_types(&self) -> Vec<String> {
        // SAFETY: each is a tensor's type, whose name is a static C string.
        let name = |&kind| unsafe { CStr::from_ptr(sys::ggml_type_name(kind)) }.to_string_lossy();
        self.slow_types.borrow().iter().map(|kind| name(kind).to_uppercase()).collect()
    }

    /// With the position of each token, in the order that the graph has them. Without any, attention
    /// takes the cells in their own order.
    pub fn begin_pass(&self, positions: impl Iterator<Item = u32>) {
        self.placement.borrow_mut().begin_pass(positions);
        self.sights.borrow_mut().forget();
    }

    /// Runs a call that copies cells out of the cache. Returns their positions too, for `restore`.
    pub fn save<T>(&self, copy: impl FnOnce() -> T) -> (T, Vec<u32>) {
        let (result, cells) = buffers::record(copy);
        (result, self.placement.borrow().positions_in(&cells))
    }

    /// Runs a call that copies those cells back in, to wherever llama.cpp has room.
    pub fn restore<T>(&self, positions: &[u32], copy: impl FnOnce() -> T) -> T {
        let (result, cells) = buffers::record(copy);
        self.placement.borrow_mut().place(&cells, positions);
        result
    }

    /// # Safety
    /// The node's sources must be alive, the graph's inputs must be filled, and no thread may be computing.
    pub unsafe fn take_over(&self, tensor: &mut sys::ggml_tensor) {
        // A graph also holds the branches that weren't selected, whose inputs are never filled.
        if tensor.flags & sys::GGML_TENSOR_FLAG_COMPUTE as i32 == 0 {
            return;
        }
        // SAFETY: the caller's promise.
        let node = unsafe { Node::new(tensor) };
        if node.operation() == sys::GGML_OP_SET_ROWS {
            // SAFETY: the caller's promise.
            return unsafe { self.placement.borrow_mut().note_writes(&node) };
        }
        let compute = self.choose(&node);
        // A graph that is used again has its nodes replaced already.
        let attends = node.sight().is_some()
            || (compute.is_some() && node.operation() == sys::GGML_OP_FLASH_ATTN_EXT);
        // SAFETY: the caller's promise, and `takes` has checked the sources.
        let sight = attends.then(|| node.sources()).flatten().map(|all| unsafe { self.sight(all) });
        if let Some(compute) = compute {
            replace(tensor, compute);
        }
        if let Some(sight) = sight {
            let operation = tensor.op_params.as_mut_ptr().cast::<CustomOperation>();
            // SAFETY: `replace` has stored an operation with this field.
            unsafe { (&raw mut (*operation).sight).write_unaligned(sight) };
        }
    }

    fn choose(&self, node: &Node) -> Option<Compute> {
        let (compute, obstacle): (Option<Compute>, _) = match node.operation() {
            sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID => {
                let weights = node.source(0).filter(|_| products::takes(node));
                let weights = weights.filter(|weights| self.is_worth_taking(weights));
                (weights.map(|_| products::multiply as _), "a product has no exact kernel")
            }
            sys::GGML_OP_FLASH_ATTN_EXT => (
                attention::takes(node).then_some(attention::attend),
                "its kind of attention has no exact kernel",
            ),
            _ => return None,
        };
        self.obstacle.update(|earlier| earlier.or(compute.is_none().then_some(obstacle)));
        compute
    }

    fn is_worth_taking(&self, weights: &View) -> bool {
        let is_fast = has_fast_kernel(weights.kind);
        let is_large = weights.sizes.iter().product::<usize>() >= LARGE_TENSOR_VALUES;
        // Routers are F32 in files of any type.
        if !is_fast && self.wants_exact && is_large && weights.kind != sys::GGML_TYPE_F32 {
            self.slow_types.borrow_mut().insert(weights.kind);
        }
        is_fast || self.wants_exact
    }

    unsafe fn sight(&self, [queries, keys, _, mask]: [View; 4]) -> *const Sight {
        let (placement, mut sights) = (self.placement.borrow(), self.sights.borrow_mut());
        // SAFETY: the caller's promise.
        let sight = unsafe { sights.of(&mask, queries.sizes[1], placement.of(keys.buffer)) };
        let obstacle = (!sight.is_in_order).then_some("the order of its cache's cells isn't known");
        self.obstacle.update(|earlier| earlier.or(obstacle));
        sight
    }
}

fn replace(tensor: &mut sys::ggml_tensor, compute: Compute) {
    tensor.op = sys::GGML_OP_CUSTOM;
    tensor.op_params.copy_within(..MOVED_PARAMS, MOVED_PARAMS);
    let custom = CustomOperation { function: run, tasks: -1, compute, sight: std::ptr::null() };
    // SAFETY: it fits before the moved params, as asserted above.
    unsafe { tensor.op_params.as_mut_ptr().cast::<CustomOperation>().write_unaligned(custom) };
}

unsafe extern "C" fn run(
    tensor: *mut sys::ggml_tensor,
    index: c_int,
    count: c_int,
    data: *mut c_void,
) {
    let worker = Worker { index: index as usize, count: count as usize };
    let instructions = CHOSEN.expect("there are no `Kernels` without one");
    // SAFETY: ggml passes back the node and the function that `replace` stored in it.
    unsafe {
        std::mem::transmute::<*mut c_void, Compute>(data)(
            &Node::new(&*tensor),
            worker,
            instructions,
        )
    }
}
