use std::ops::Range;

use llama_cpp_sys_2 as sys;

use super::{CustomOperation, MOVED_PARAMS, Sight};

/// A node of a ggml graph.
pub(super) struct Node<'a>(&'a sys::ggml_tensor);

/// A tensor's data, with its sizes and its strides in bytes from the innermost dimension out.
#[derive(Clone, Copy)]
pub(super) struct View {
    pub kind: sys::ggml_type,
    pub sizes: [usize; 4],
    pub strides: [usize; 4],
    /// In a layout of a back end's own, which only that back end can read.
    pub is_repacked: bool,
    /// Filled before the graph runs, and not computed by it.
    pub is_input: bool,
    data: *mut u8,
}

/// One of the threads that compute a node. They don't wait for each other until it is done.
#[derive(Clone, Copy)]
pub(super) struct Worker {
    pub index: usize,
    pub count: usize,
}

impl<'a> Node<'a> {
    /// # Safety
    /// The tensor's sources must be alive.
    pub unsafe fn new(tensor: &'a sys::ggml_tensor) -> Self {
        Self(tensor)
    }

    pub fn operation(&self) -> sys::ggml_op {
        self.0.op
    }

    /// One of the params of the operation that the node was built as.
    pub fn param(&self, index: usize) -> i32 {
        let moved = if self.0.op == sys::GGML_OP_CUSTOM { MOVED_PARAMS } else { 0 };
        self.0.op_params[moved + index]
    }

    /// For attention that was replaced. It is valid from `take_over` until the next pass.
    pub fn sight(&self) -> Option<*const Sight> {
        let operation = self.0.op_params.as_ptr().cast::<CustomOperation>();
        // SAFETY: the field lies within the params, where ggml's own custom nodes have zeros.
        let sight = unsafe { (&raw const (*operation).sight).read_unaligned() };
        (self.0.op == sys::GGML_OP_CUSTOM && !sight.is_null()).then_some(sight)
    }

    pub fn output(&self) -> View {
        View::new(self.0)
    }

    /// The first `N` sources, if the node has exactly that many.
    pub fn inputs<const N: usize>(&self) -> Option<[View; N]> {
        let (present, absent) = self.0.src.split_at(N);
        let fits = present.iter().all(|s| !s.is_null()) && absent.iter().all(|s| s.is_null());
        // SAFETY: these sources exist, and are alive as `new` requires.
        fits.then(|| std::array::from_fn(|index| View::new(unsafe { &*present[index] })))
    }
}

impl View {
    fn new(tensor: &sys::ggml_tensor) -> Self {
        Self {
            kind: tensor.type_,
            sizes: tensor.ne.map(|size| size as usize),
            strides: tensor.nb,
            is_repacked: !tensor.extra.is_null(),
            is_input: tensor.flags & sys::GGML_TENSOR_FLAG_INPUT as i32 != 0,
            data: tensor.data.cast(),
        }
    }

    /// Whether it is of this type, with each row's values side by side.
    pub fn has_rows_of(&self, kind: sys::ggml_type) -> bool {
        // SAFETY: looks a valid type up in a table.
        self.kind == kind && self.strides[0] == unsafe { sys::ggml_type_size(kind) }
    }

    pub fn is_matrix(&self) -> bool {
        self.sizes[2..] == [1, 1]
    }

    /// The start of the row at these indices of the three outer dimensions.
    pub fn row<T>(&self, [first, second, third]: [usize; 3]) -> *mut T {
        let offset = first * self.strides[1] + second * self.strides[2] + third * self.strides[3];
        self.data.wrapping_add(offset).cast()
    }
}

impl Worker {
    /// This worker's part of `0..total`.
    pub fn share(self, total: usize) -> Range<usize> {
        total * self.index / self.count..total * (self.index + 1) / self.count
    }
}
