//! All contact with llama.cpp. It aborts the process on bad input, so these wrappers check first.
#![allow(unsafe_code)]

mod backend;
mod cells;
mod context;
mod encoder_context;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_kernels.rs")]
mod kernels;
mod log;
mod model;
mod neighbours;
mod observer;
mod probe;
mod token_types;
#[cfg(target_os = "linux")]
mod zeroing;

use std::ffi::CStr;
use std::sync::Once;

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
            #[cfg(target_os = "linux")]
            zeroing::clear_lazily();
            sys::llama_backend_init();
        }
    });
}

/// The processor features that this build of llama.cpp uses.
pub fn cpu_features() -> &'static str {
    static FEATURES: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    FEATURES.get_or_init(|| {
        initialise();
        // SAFETY: the result is a C string that lives until the next call, and this is the only one.
        let report = unsafe { CStr::from_ptr(sys::llama_print_system_info()) }.to_string_lossy();
        let enabled = report.split(['|', ':']);
        let enabled = enabled.filter_map(|feature| feature.trim().strip_suffix(" = 1"));
        enabled.collect::<Vec<_>>().join(" ")
    })
}
