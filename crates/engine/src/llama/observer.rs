//! llama.cpp shows each node of a graph to one callback. The kernels, the hidden states and the
//! token types share it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};

use llama_cpp_sys_2 as sys;
use logitbox_kernels::Kernels;

use super::token_types;
use crate::backend::FINAL_LAYER;

pub(super) struct Observer {
    pub kernels: Option<Kernels>,
    /// The layers to keep in this pass, with their outputs so far.
    pub states: RefCell<BTreeMap<usize, Vec<f32>>>,
    /// Of this pass.
    pub tokens: Cell<usize>,
    /// The rows of this pass that are the second part of a pair of texts.
    pub second_parts: RefCell<Vec<usize>>,
}

impl Observer {
    pub fn new(kernels: Option<Kernels>) -> Self {
        let (states, tokens, second_parts) = Default::default();
        Self { kernels, states, tokens, second_parts }
    }

    /// `self` must not move, and must outlive the context.
    pub fn attach(&self, params: &mut sys::llama_context_params) {
        params.cb_eval = Some(on_node);
        params.cb_eval_user_data = std::ptr::from_ref(self).cast_mut().cast();
    }
}

/// First asked whether it wants to see a node's result, which stops the graph there, then shown it.
unsafe extern "C" fn on_node(
    tensor: *mut sys::ggml_tensor,
    asks: bool,
    observer: *mut c_void,
) -> bool {
    // SAFETY: `attach` passed a live `Observer`, and no thread is computing while this runs.
    let (observer, tensor) = unsafe { (&*observer.cast::<Observer>(), &mut *tensor) };
    if let Some(kernels) = observer.kernels.as_ref().filter(|_| asks) {
        // SAFETY: the node belongs to the graph that is about to be computed.
        unsafe { kernels.take_over(tensor) };
    }
    let rows = observer.second_parts.borrow();
    // SAFETY: the node belongs to the graph of the pass that has these rows.
    unsafe {
        if let Some(table) = rows.first().and_then(|_| token_types::table_added_by(tensor)) {
            if !asks {
                let table = std::ptr::from_ref(table);
                token_types::make_second(tensor, table, &rows);
            }
            return true;
        }
    }
    let mut states = observer.states.borrow_mut();
    let layer = (!states.is_empty()).then(|| layer_of(tensor, observer.tokens.get())).flatten();
    let Some(values) = layer.and_then(|layer| states.get_mut(&layer)) else {
        return !asks;
    };
    if !asks {
        // SAFETY: the node was computed, and `values` gets room for all its bytes.
        unsafe {
            let bytes = sys::ggml_nbytes(tensor);
            values.resize(bytes / size_of::<f32>(), 0.0);
            if bytes > 0 {
                sys::ggml_backend_tensor_get(tensor, values.as_mut_ptr().cast(), 0, bytes);
            }
        }
    }
    true
}

/// The block whose output this is, if it has one state for each of the pass's `tokens` at most.
/// Gemma 3n's blocks put out several.
fn layer_of(tensor: &sys::ggml_tensor, tokens: usize) -> Option<usize> {
    // SAFETY: ggml ends every name with a NUL, and the tensor is alive.
    let (name, is_plain) =
        unsafe { (CStr::from_ptr(tensor.name.as_ptr()), sys::ggml_is_contiguous(tensor)) };
    let layer = match name.to_str().ok()? {
        "result_norm" => FINAL_LAYER,
        name => name.strip_prefix("l_out-")?.parse().ok()?,
    };
    let has_one_stream = tensor.ne[1] as usize <= tokens && tensor.ne[2..] == [1, 1];
    (is_plain && has_one_stream && tensor.type_ == sys::GGML_TYPE_F32).then_some(layer)
}

#[test]
fn an_output_with_several_streams_is_no_layers_state() {
    let params = sys::ggml_init_params {
        mem_size: 1 << 16,
        mem_buffer: std::ptr::null_mut(),
        no_alloc: true,
    };
    // SAFETY: the context has room for these tensors, and outlives them.
    unsafe {
        let context = sys::ggml_init(params);
        let layer = |[rows, streams]: [i64; 2], tokens| {
            let tensor = sys::ggml_new_tensor_3d(context, sys::GGML_TYPE_F32, 8, rows, streams);
            layer_of(&*sys::ggml_set_name(tensor, c"l_out-3".as_ptr()), tokens)
        };
        assert_eq!([layer([5, 1], 5), layer([1, 1], 5)], [Some(3); 2]);
        assert_eq!([layer([5, 4], 5), layer([1, 4], 1), layer([4, 1], 1)], [None; 3]);
        sys::ggml_free(context);
    }
}
