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
    /// Null for a tensor that has its data in its context.
    pub buffer: sys::ggml_backend_buffer_t,
    /// Filled before the graph runs, and not computed by it.
    pub is_input: bool,
    /// In a layout of a back end's own, which only that back end can read.
    is_repacked: bool,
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

    /// Whether a node that isn't replaced yet sets no param but these, and has no more sources.
    pub fn has_only(&self, params: &[usize], sources: usize) -> bool {
        let is_known = |(index, value): (usize, &i32)| *value == 0 || params.contains(&index);
        self.0.op_params.iter().enumerate().all(is_known)
            && self.0.src[sources..].iter().all(|source| source.is_null())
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

    pub fn source(&self, index: usize) -> Option<View> {
        // SAFETY: a source is alive, as `new` requires.
        unsafe { self.0.src[index].as_ref() }.map(View::new)
    }

    /// The first `N`, if it has that many.
    pub fn sources<const N: usize>(&self) -> Option<[View; N]> {
        let all: [_; N] = std::array::from_fn(|index| self.source(index));
        all.iter().all(Option::is_some).then(|| all.map(|view| view.expect("just checked")))
    }
}

impl View {
    fn new(tensor: &sys::ggml_tensor) -> Self {
        Self {
            kind: tensor.type_,
            sizes: tensor.ne.map(|size| size as usize),
            strides: tensor.nb,
            buffer: tensor.buffer,
            is_input: tensor.flags & sys::GGML_TENSOR_FLAG_INPUT as i32 != 0,
            is_repacked: !tensor.extra.is_null(),
            data: tensor.data.cast(),
        }
    }

    /// Whether it is of this type, with each row's values side by side in the processor's memory.
    pub fn has_rows_of(&self, kind: sys::ggml_type) -> bool {
        // SAFETY: looks a valid type up in a table, and a tensor's buffer is alive.
        unsafe {
            (self.kind == kind && self.strides[0] == sys::ggml_type_size(kind) && !self.is_repacked)
                && (self.buffer.is_null() || sys::ggml_backend_buffer_is_host(self.buffer))
        }
    }

    /// Otherwise it is computed, or a part of the cache.
    pub fn is_weight(&self) -> bool {
        // SAFETY: a tensor's buffer is alive.
        self.buffer.is_null()
            || unsafe { sys::ggml_backend_buffer_get_usage(self.buffer) }
                == sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS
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
