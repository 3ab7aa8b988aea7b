//! On processors other than x86-64, llama.cpp's kernels do all the work.

pub(super) enum Kernels {}

impl Kernels {
    pub fn new(_exact: bool) -> Option<Box<Self>> {
        None
    }

    pub fn attach(&self, _params: &mut llama_cpp_sys_2::llama_context_params) {
        match *self {}
    }

    pub fn took_every_node(&self) -> bool {
        match *self {}
    }
}
