//! On processors other than x86-64, llama.cpp's kernels do all the work.

pub(super) enum Kernels {}

impl Kernels {
    pub fn new(_exact: bool) -> Option<Self> {
        None
    }

    pub fn begin_pass(&self, _positions: &[u32]) {
        match *self {}
    }

    pub unsafe fn take_over(&self, _tensor: &mut llama_cpp_sys_2::ggml_tensor) {
        match *self {}
    }

    pub fn took_every_node(&self) -> bool {
        match *self {}
    }
}
