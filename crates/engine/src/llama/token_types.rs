//! BERT adds one vector to the tokens of a query, and another to those of a document. llama.cpp
//! adds the first to all, so a cross-encoder's scores would be off.

use std::ffi::CStr;

use llama_cpp_sys_2 as sys;

/// The table of those vectors, if this node is the sum that adds one.
///
/// # Safety
/// The node's sources must be alive.
pub(super) unsafe fn table_added_by(node: &sys::ggml_tensor) -> Option<&sys::ggml_tensor> {
    // SAFETY: the caller's promise, and ggml ends every name with a NUL.
    unsafe {
        let table = node.src[1].as_ref()?.view_src.as_ref()?;
        let is_it = node.op == sys::GGML_OP_ADD
            && CStr::from_ptr(table.name.as_ptr()) == c"token_types.weight"
            && [node.type_, table.type_] == [sys::GGML_TYPE_F32; 2]
            && table.ne[0] == node.ne[0]
            && table.ne[1] >= 2;
        is_it.then_some(table)
    }
}

/// Changes these rows of the sum from the table's first vector to its second.
///
/// # Safety
/// The sum must have been computed and have these rows, and the table must be its own.
pub(super) unsafe fn make_second(
    sum: *mut sys::ggml_tensor,
    table: *const sys::ggml_tensor,
    rows: &[usize],
) {
    // SAFETY: the caller's promise. Each copy is one row, and each buffer has room for one.
    unsafe {
        let width = (*table).ne[0] as usize;
        let bytes = width * size_of::<f32>();
        let read = |tensor: *const sys::ggml_tensor, row: usize| {
            let mut values = vec![0f32; width];
            let offset = row * (*tensor).nb[1];
            sys::ggml_backend_tensor_get(tensor, values.as_mut_ptr().cast(), offset, bytes);
            values
        };
        let (first, second) = (read(table, 0), read(table, 1));
        for &row in rows {
            let mut values = read(sum, row);
            for (value, (first, second)) in values.iter_mut().zip(first.iter().zip(&second)) {
                *value += second - first;
            }
            sys::ggml_backend_tensor_set(sum, values.as_ptr().cast(), row * (*sum).nb[1], bytes);
        }
    }
}
