//! llama.cpp shows each node of a graph to one callback. The kernels and the hidden states share it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};

use llama_cpp_sys_2 as sys;

use super::kernels::Kernels;
use crate::scheduler::FINAL_LAYER;

pub(super) struct Observer {
    pub kernels: Option<Kernels>,
    /// The layers to keep in this pass, with their outputs so far.
    pub states: RefCell<BTreeMap<usize, Vec<f32>>>,
}

impl Observer {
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
    let mut states = observer.states.borrow_mut();
    let layer = (!states.is_empty()).then(|| layer_of(tensor)).flatten();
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

/// The block whose output this is.
fn layer_of(tensor: &sys::ggml_tensor) -> Option<usize> {
    // SAFETY: ggml ends every name with a NUL, and the tensor is alive.
    let (name, is_plain) =
        unsafe { (CStr::from_ptr(tensor.name.as_ptr()), sys::ggml_is_contiguous(tensor)) };
    let layer = match name.to_str().ok()? {
        "result_norm" => FINAL_LAYER,
        name => name.strip_prefix("l_out-")?.parse().ok()?,
    };
    (is_plain && tensor.type_ == sys::GGML_TYPE_F32).then_some(layer)
}
