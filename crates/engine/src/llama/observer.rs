//! llama.cpp shows each node of a graph to one callback. The kernels, the hidden states and the
//! token types share it.

use std::cell::RefCell;
use std::ffi::c_void;

use llama_cpp_sys_2 as sys;
use logitbox_kernels::Kernels;

use super::layers::LayerTaps;
use super::token_types;

pub(super) struct Observer {
    pub kernels: Option<Kernels>,
    pub layers: RefCell<LayerTaps>,
    /// The rows of this pass that are the second part of a pair of texts.
    pub second_parts: RefCell<Vec<usize>>,
}

impl Observer {
    pub fn new(kernels: Option<Kernels>) -> Self {
        let (layers, second_parts) = Default::default();
        Self { kernels, layers, second_parts }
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
    let mut layers = observer.layers.borrow_mut();
    if asks {
        return layers.wants(tensor);
    }
    // SAFETY: it is shown only a node that it asked for, once that is computed.
    unsafe { layers.visit(tensor) };
    true
}
