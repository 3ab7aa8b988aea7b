//! llama.cpp reports why a call failed only through its log.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};

use llama_cpp_sys_2 as sys;

thread_local! {
    static ERRORS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub(super) fn route_to_tracing() {
    // SAFETY: the callback is a plain function, and uses no user data.
    unsafe { sys::llama_log_set(Some(on_log), std::ptr::null_mut()) };
}

/// Runs `call`. If that gives nothing, the error is the first that llama.cpp logged meanwhile.
pub(super) fn with_reason<T>(call: impl FnOnce() -> Option<T>) -> Result<T, String> {
    ERRORS.set(Some(Vec::new()));
    let result = call();
    let first = ERRORS.take().into_iter().flatten().next();
    result.ok_or_else(|| first.unwrap_or_else(|| "llama.cpp gave no reason".into()))
}

pub(super) fn is_lack_of_memory(reason: &str) -> bool {
    ["insufficient memory", "to allocate", "allocate memory", "bad_alloc"]
        .iter()
        .any(|words| reason.contains(words))
}

unsafe extern "C" fn on_log(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    // SAFETY: llama.cpp passes a C string that lives for this call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let text = text.trim();
    if level != sys::GGML_LOG_LEVEL_ERROR {
        tracing::debug!(target: "llama_cpp", "{}", text.escape_debug());
        return;
    }
    ERRORS.with_borrow_mut(|errors| match errors {
        Some(errors) => {
            let (_function, reason) = text.split_once(": ").unwrap_or(("", text));
            errors.push(reason.to_owned());
        }
        None => tracing::error!(target: "llama_cpp", "{}", text.escape_debug()),
    });
}
