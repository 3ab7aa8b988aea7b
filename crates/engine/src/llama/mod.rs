//! All contact with llama.cpp. It aborts the process on bad input, so these wrappers check first.
#![allow(unsafe_code)]

mod backend;
mod cells;
mod context;
mod encoder_context;
mod head;
mod layers;
mod log;
mod model;
mod neighbours;
mod observer;
mod probe;
mod repacking;
mod token_types;

use std::ffi::{CStr, CString};
use std::ptr::NonNull;
use std::sync::{Once, OnceLock};

pub(crate) use backend::LlamaBackend;
pub(crate) use encoder_context::EncoderContext;
use llama_cpp_sys_2 as sys;
pub(crate) use model::ModelHandle;
pub(crate) use probe::Probe;

/// Starts llama.cpp, and sends its log to `tracing`. Loading a model does this too.
pub fn initialise() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        log::route_to_tracing();
        // SAFETY: this runs once, before any other use of llama.cpp.
        unsafe {
            logitbox_kernels::hook_buffers();
            sys::llama_backend_init();
        }
    });
}

/// Adds the GPU back end that ggml's own variable names, which a statically linked ggml doesn't read.
fn load_named_backend() -> Result<(), String> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let Some(path) = std::env::var_os("GGML_BACKEND_PATH").filter(|path| !path.is_empty()) else {
        return Ok(());
    };
    let path = CString::new(path.into_encoded_bytes()).expect("a variable holds no NUL");
    // SAFETY: the operator vouches for the library, and no model has been loaded yet.
    let open = || NonNull::new(unsafe { sys::ggml_backend_load(path.as_ptr()) });
    let load = || {
        log::with_reason(open)?;
        // Another kind would be given nodes that our kernels have replaced.
        model::free_gpu_memory().map(drop).ok_or("it finds no GPU".into())
    };
    let outcome = OUTCOME.get_or_init(load).clone();
    outcome.map_err(|reason| format!("the back end in GGML_BACKEND_PATH can't be used: {reason}"))
}

/// The processor features that this build of llama.cpp uses.
pub fn cpu_features() -> &'static str {
    static FEATURES: OnceLock<String> = OnceLock::new();
    FEATURES.get_or_init(|| {
        initialise();
        // SAFETY: the result is a C string that lives until the next call, and this is the only one.
        let report = unsafe { CStr::from_ptr(sys::llama_print_system_info()) }.to_string_lossy();
        let enabled = report.split(['|', ':']);
        let enabled = enabled.filter_map(|feature| feature.trim().strip_suffix(" = 1"));
        enabled.collect::<Vec<_>>().join(" ")
    })
}
