//! llama.cpp writes zeros over its whole KV cache at the start, which would take all of its memory.
//! Linux gives zeros for pages that it has taken back, so the buffers are cleared that way instead.
//!
//! ggml has no public way to change a buffer, so this follows `ggml-backend-impl.h` of the pinned version.

use std::ffi::c_void;
use std::sync::OnceLock;

use llama_cpp_sys_2 as sys;
use rustix::mm::{Advice, madvise};

type Allocate =
    unsafe extern "C" fn(sys::ggml_backend_buffer_type_t, usize) -> sys::ggml_backend_buffer_t;

/// The start of `ggml_backend_buffer_type`.
#[repr(C)]
struct BufferType {
    get_name: *const c_void,
    allocate: Allocate,
}

/// The start of `ggml_backend_buffer`.
#[repr(C)]
struct Buffer {
    other_methods: [*const c_void; 9],
    clear: unsafe extern "C" fn(sys::ggml_backend_buffer_t, u8),
}

static OWN_ALLOCATE: OnceLock<Allocate> = OnceLock::new();

/// # Safety
/// No other thread may be using llama.cpp.
pub(super) unsafe fn clear_lazily() {
    // SAFETY: the type is a mutable static of ggml's, which nothing is reading.
    let cpu = unsafe { &mut *sys::ggml_backend_cpu_buffer_type().cast::<BufferType>() };
    OWN_ALLOCATE.get_or_init(|| std::mem::replace(&mut cpu.allocate, allocate));
}

unsafe extern "C" fn allocate(
    kind: sys::ggml_backend_buffer_type_t,
    size: usize,
) -> sys::ggml_backend_buffer_t {
    // SAFETY: the arguments are ggml's own, and nothing else has the new buffer yet.
    unsafe {
        let buffer = OWN_ALLOCATE.wait()(kind, size);
        buffer.cast::<Buffer>().as_mut().into_iter().for_each(|buffer| buffer.clear = clear);
        buffer
    }
}

unsafe extern "C" fn clear(buffer: sys::ggml_backend_buffer_t, value: u8) {
    let page = rustix::param::page_size();
    // SAFETY: the buffer is private memory from `malloc`, and only its own whole pages are given back.
    unsafe {
        let start = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
        let size = sys::ggml_backend_buffer_get_size(buffer);
        let head = start.align_offset(page).min(size);
        let pages = (size - head) / page * page;
        if value != 0 || madvise(start.add(head).cast(), pages, Advice::LinuxDontNeed).is_err() {
            return start.write_bytes(value, size);
        }
        start.write_bytes(0, head);
        start.add(head + pages).write_bytes(0, size - head - pages);
    }
}

#[test]
fn a_cleared_buffer_has_the_value_everywhere() {
    super::initialise();
    for size in [1, 5000, (3 << 20) + 7] {
        // SAFETY: the buffer has `size` bytes, and outlives each look at them.
        unsafe {
            let kind = sys::ggml_backend_cpu_buffer_type();
            let buffer = sys::ggml_backend_buft_alloc_buffer(kind, size);
            let start = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
            for value in [7, 0] {
                sys::ggml_backend_buffer_clear(buffer, value);
                assert!(std::slice::from_raw_parts(start, size).iter().all(|&byte| byte == value));
            }
            sys::ggml_backend_buffer_free(buffer);
        }
    }
}
