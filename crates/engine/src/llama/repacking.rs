//! Whether llama.cpp may rearrange a model's weights for its own kernels, after which ours can't read them.

use std::ffi::CStr;

use llama_cpp_sys_2 as sys;
use logitbox_kernels::{has_fast_kernel, instruction_set};

use crate::ModelOptions;

/// Not in exact mode, since those kernels round a batch differently from one token. Otherwise, if most
/// of the weights have no fast kernel of ours.
pub(super) fn pays(path: &CStr, options: &ModelOptions) -> bool {
    let has_own = options.own_kernels && instruction_set().is_some();
    !has_own || (!options.exact && fast_share(path) < 0.5)
}

fn fast_share(path: &CStr) -> f64 {
    let params = sys::gguf_init_params { no_alloc: true, ctx: std::ptr::null_mut() };
    // SAFETY: a bad file gives null, and each tensor is in range.
    unsafe {
        let header = sys::gguf_init_from_file(path.as_ptr(), params);
        if header.is_null() {
            return 0.0;
        }
        // The first part of a split model can have no tensors, and most such models have fast types.
        let (mut fast, mut all) = (1, 1);
        for tensor in 0..sys::gguf_get_n_tensors(header) {
            let bytes = sys::gguf_get_tensor_size(header, tensor);
            all += bytes;
            fast +=
                if has_fast_kernel(sys::gguf_get_tensor_type(header, tensor)) { bytes } else { 0 };
        }
        sys::gguf_free(header);
        fast as f64 / all as f64
    }
}
