//! Changes to ggml's buffers in the processor's memory.
//!
//! llama.cpp writes zeros over its whole KV cache at the start, which would take all of its memory, so
//! clearing a buffer gives its pages back instead. And copies to and from a cache can be recorded.
//!
//! ggml has no public way to change a buffer, so this follows `ggml-backend-impl.h` of the pinned version.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::OnceLock;

use llama_cpp_sys_2 as sys;

type Buffer = sys::ggml_backend_buffer_t;
type Allocate = unsafe extern "C" fn(sys::ggml_backend_buffer_type_t, usize) -> Buffer;
type Copy = unsafe extern "C" fn(Buffer, *const sys::ggml_tensor, *mut u8, usize, usize);

/// The address of a buffer, and a row of its tensors.
pub(super) type CopiedCell = (usize, usize);

/// The start of `ggml_backend_buffer_type`.
#[repr(C)]
struct TypeMethods {
    get_name: *const c_void,
    allocate: Allocate,
}

/// The start of `ggml_backend_buffer`.
#[repr(C)]
struct BufferMethods {
    before: [*const c_void; 4],
    set_tensor: Copy,
    get_tensor: Copy,
    between: [*const c_void; 3],
    clear: unsafe extern "C" fn(Buffer, u8),
}

/// Every tensor of a cache has the same cells, so only the first of each buffer counts.
#[derive(Default)]
struct Recording {
    first: Option<(Buffer, *const sys::ggml_tensor)>,
    cells: Vec<CopiedCell>,
}

static OWN_ALLOCATE: OnceLock<Allocate> = OnceLock::new();

thread_local!(static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) });

/// # Safety
/// No other thread may be using llama.cpp.
pub unsafe fn hook_buffers() {
    // SAFETY: the type is a mutable static of ggml's, which nothing is reading.
    let cpu = unsafe { &mut *sys::ggml_backend_cpu_buffer_type().cast::<TypeMethods>() };
    OWN_ALLOCATE.get_or_init(|| std::mem::replace(&mut cpu.allocate, allocate));
}

/// Runs `copy`, and returns the cells that it read or wrote, in their order.
pub(super) fn record<T>(copy: impl FnOnce() -> T) -> (T, Vec<CopiedCell>) {
    RECORDING.set(Some(Recording::default()));
    (copy(), RECORDING.take().unwrap_or_default().cells)
}

unsafe extern "C" fn allocate(kind: sys::ggml_backend_buffer_type_t, size: usize) -> Buffer {
    // SAFETY: the arguments are ggml's own, and nothing else has the new buffer yet.
    unsafe {
        let buffer = OWN_ALLOCATE.wait()(kind, size);
        if let Some(methods) = buffer.cast::<BufferMethods>().as_mut() {
            (methods.set_tensor, methods.get_tensor) = (set_tensor, get_tensor);
            #[cfg(target_os = "linux")]
            pages::manage(buffer, methods);
        }
        buffer
    }
}

unsafe extern "C" fn set_tensor(
    buffer: Buffer,
    tensor: *const sys::ggml_tensor,
    data: *mut u8,
    offset: usize,
    size: usize,
) {
    // SAFETY: ggml has checked that the range lies within the tensor.
    unsafe { touch(buffer, tensor, offset, size).copy_from_nonoverlapping(data, size) }
}

unsafe extern "C" fn get_tensor(
    buffer: Buffer,
    tensor: *const sys::ggml_tensor,
    data: *mut u8,
    offset: usize,
    size: usize,
) {
    // SAFETY: ggml has checked that the range lies within the tensor.
    unsafe { touch(buffer, tensor, offset, size).copy_to_nonoverlapping(data, size) }
}

/// Returns where the range begins.
unsafe fn touch(
    buffer: Buffer,
    tensor: *const sys::ggml_tensor,
    offset: usize,
    size: usize,
) -> *mut u8 {
    // SAFETY: the caller's promise.
    let (data, row) = unsafe { ((*tensor).data.cast::<u8>(), (*tensor).nb[1].max(1)) };
    RECORDING.with_borrow_mut(|recording| {
        let Some(Recording { first, cells }) = recording else { return };
        first.take_if(|(earlier, _)| *earlier != buffer);
        if first.get_or_insert((buffer, tensor)).1 == tensor {
            cells.extend((offset / row..(offset + size) / row).map(|cell| (buffer.addr(), cell)));
        }
    });
    data.wrapping_add(offset)
}

#[cfg(target_os = "linux")]
mod pages {
    use rustix::mm::{Advice, madvise};

    use super::{Buffer, BufferMethods, sys};

    /// Weights load sooner into large pages, and are read faster from them.
    pub unsafe fn manage(buffer: Buffer, methods: &mut BufferMethods) {
        methods.clear = clear;
        // SAFETY: this advice changes no contents.
        unsafe {
            let (start, [head, pages, _]) = parts(buffer);
            _ = madvise(start.add(head).cast(), pages, Advice::LinuxHugepage);
        }
    }

    /// A cache fills a little at a time in each layer, so it goes back to small pages.
    unsafe extern "C" fn clear(buffer: Buffer, value: u8) {
        // SAFETY: the buffer is private memory from `malloc`, and only its own whole pages are given back.
        unsafe {
            let (start, [head, pages, tail]) = parts(buffer);
            _ = madvise(start.add(head).cast(), pages, Advice::LinuxNoHugepage);
            if value != 0 || madvise(start.add(head).cast(), pages, Advice::LinuxDontNeed).is_err()
            {
                return start.write_bytes(value, head + pages + tail);
            }
            start.write_bytes(0, head);
            start.add(head + pages).write_bytes(0, tail);
        }
    }

    /// Its start, and its bytes before, in and after its whole pages.
    unsafe fn parts(buffer: Buffer) -> (*mut u8, [usize; 3]) {
        // SAFETY: the caller's promise.
        let (start, size) = unsafe {
            (
                sys::ggml_backend_buffer_get_base(buffer).cast::<u8>(),
                sys::ggml_backend_buffer_get_size(buffer),
            )
        };
        let page = rustix::param::page_size();
        let head = start.align_offset(page).min(size);
        (start, [head, (size - head) / page * page, (size - head) % page])
    }
}
