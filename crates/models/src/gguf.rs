//! Writes GGUF files, with llama.cpp's own header writer and quantiser.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::io::{self, Write};
use std::path::Path;
use std::ptr;

use llama_cpp_sys_2 as sys;

/// llama.cpp's default, which a header without `general.alignment` implies.
const ALIGNMENT: usize = 32;

/// The room for a tensor's name and its NUL.
const NAME_BYTES: usize = 64;

/// What llama.cpp's quantiser may hold of a tensor at once.
const QUANTISER_BUFFER_BYTES: usize = 32 << 20;

/// A metadata value.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    Bool(bool),
    U32(u32),
    F32(f32),
    Text(String),
    Bytes(Vec<u8>),
    I32s(Vec<i32>),
    F32s(Vec<f32>),
    Texts(Vec<String>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    F32,
    F16,
    BF16,
    Q8_0,
}

#[derive(Debug, Clone)]
pub struct Tensor {
    pub name: String,
    /// A vector is one row.
    pub rows: usize,
    pub columns: usize,
    /// Among how many matrices the rows are divided, as they are among a layer's experts.
    pub matrices: usize,
    pub encoding: Encoding,
}

impl Encoding {
    fn ggml_type(self) -> sys::ggml_type {
        match self {
            Self::F32 => sys::GGML_TYPE_F32,
            Self::F16 => sys::GGML_TYPE_F16,
            Self::BF16 => sys::GGML_TYPE_BF16,
            Self::Q8_0 => sys::GGML_TYPE_Q8_0,
        }
    }

    /// Whether a row of this length is a whole number of blocks.
    pub fn fits(self, columns: usize) -> bool {
        self != Self::Q8_0 || columns.is_multiple_of(32)
    }
}

/// Writes the header, which lists `tensors`. [`write_tensor`] must follow for each, in order.
pub fn write_header(
    out: &mut impl Write,
    metadata: &[(String, Value)],
    tensors: &[Tensor],
) -> io::Result<()> {
    let header = Header::new(tensors.len());
    for (key, value) in metadata {
        header.set(key, value)?;
    }
    for tensor in tensors {
        header.add(tensor)?;
    }
    out.write_all(&header.bytes())
}

/// Encodes and writes a tensor's values, row after row.
pub fn write_tensor(out: &mut impl Write, tensor: &Tensor, values: &[f32]) -> io::Result<()> {
    write_rows(out, tensor, 0, values)
}

/// Like `write_tensor`, for the whole rows from `first` on. The others must follow in order.
pub(crate) fn write_rows(
    out: &mut impl Write,
    tensor: &Tensor,
    first: usize,
    values: &[f32],
) -> io::Result<()> {
    check_shape(tensor)?;
    let rows = values.len() / tensor.columns;
    if !values.len().is_multiple_of(tensor.columns) || first + rows > tensor.rows {
        return Err(invalid(format!("{} has the wrong size", tensor.name)));
    }
    let (kind, columns) = (tensor.encoding.ggml_type(), tensor.columns as i64);
    // SAFETY: the row is a whole number of blocks.
    let row_size = unsafe { sys::ggml_row_size(kind, columns) };
    let whole = row_size * tensor.rows;
    let is_last = first + rows == tensor.rows;
    let padding = if is_last { whole.next_multiple_of(ALIGNMENT) - whole } else { 0 };
    let mut bytes = vec![0u8; row_size * rows + padding];
    let (source, target) = (values.as_ptr(), bytes.as_mut_ptr().cast());
    // SAFETY: the source has rows × columns values, and the target has room for their encoding.
    // None of these encodings needs an importance matrix.
    unsafe { sys::ggml_quantize_chunk(kind, source, target, 0, rows as i64, columns, ptr::null()) };
    out.write_all(&bytes)
}

/// Writes `source` again in llama.cpp's own mix of encodings for this type. It logs why it fails.
pub(crate) fn quantise(source: &Path, target: &Path, file_type: u32) -> io::Result<()> {
    let c_path = |path: &Path| CString::new(path.as_os_str().as_encoded_bytes());
    let (source, target) = (c_path(source)?, c_path(target)?);
    // SAFETY: returns a plain struct.
    let mut params = unsafe { sys::llama_model_quantize_default_params() };
    params.ftype = file_type as _;
    params.nthread = std::thread::available_parallelism()?.get() as i32;
    params.max_buf_size = QUANTISER_BUFFER_BYTES;
    // SAFETY: all three outlive the call.
    match unsafe { sys::llama_model_quantize(source.as_ptr(), target.as_ptr(), &params) } {
        0 => Ok(()),
        _ => Err(io::Error::other("llama.cpp could not write it; is the disk full?")),
    }
}

fn check_shape(tensor: &Tensor) -> io::Result<()> {
    let size = tensor.rows.checked_mul(tensor.columns);
    let fits = size.is_some_and(|size| size > 0 && size < 1 << 40);
    match fits
        && tensor.encoding.fits(tensor.columns)
        && tensor.rows.is_multiple_of(tensor.matrices)
    {
        true => Ok(()),
        false => Err(invalid(format!("{} has an impossible shape", tensor.name))),
    }
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

struct Header {
    gguf: *mut sys::gguf_context,
    /// Holds the tensors' descriptions, and no data.
    shapes: *mut sys::ggml_context,
}

impl Header {
    fn new(tensors: usize) -> Self {
        // SAFETY: both only allocate, and abort rather than return null.
        unsafe {
            Self {
                gguf: sys::gguf_init_empty(),
                shapes: sys::ggml_init(sys::ggml_init_params {
                    mem_size: sys::ggml_tensor_overhead() * (tensors + 1),
                    mem_buffer: ptr::null_mut(),
                    no_alloc: true,
                }),
            }
        }
    }

    fn set(&self, key: &str, value: &Value) -> io::Result<()> {
        if key.is_empty() || key == "general.alignment" {
            return Err(invalid(format!("the key {key:?} cannot be set")));
        }
        let key = CString::new(key)?;
        let (gguf, key) = (self.gguf, key.as_ptr());
        // SAFETY: every pointer is to live data of the stated type and length, which is copied.
        unsafe {
            match value {
                Value::Bool(value) => sys::gguf_set_val_bool(gguf, key, *value),
                Value::U32(value) => sys::gguf_set_val_u32(gguf, key, *value),
                Value::F32(value) => sys::gguf_set_val_f32(gguf, key, *value),
                Value::Text(text) => {
                    sys::gguf_set_val_str(gguf, key, CString::new(&**text)?.as_ptr())
                }
                Value::Bytes(list) => {
                    let kind = sys::GGUF_TYPE_UINT8;
                    sys::gguf_set_arr_data(gguf, key, kind, list.as_ptr().cast(), list.len());
                }
                Value::I32s(list) => {
                    let kind = sys::GGUF_TYPE_INT32;
                    sys::gguf_set_arr_data(gguf, key, kind, list.as_ptr().cast(), list.len());
                }
                Value::F32s(list) => {
                    let kind = sys::GGUF_TYPE_FLOAT32;
                    sys::gguf_set_arr_data(gguf, key, kind, list.as_ptr().cast(), list.len());
                }
                Value::Texts(texts) => {
                    let texts = texts.iter().map(|text| CString::new(&**text));
                    let texts = texts.collect::<Result<Vec<_>, _>>()?;
                    let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
                    sys::gguf_set_arr_str(gguf, key, pointers.as_mut_ptr(), pointers.len());
                }
            }
        }
        Ok(())
    }

    fn add(&self, tensor: &Tensor) -> io::Result<()> {
        check_shape(tensor)?;
        let name = CString::new(&*tensor.name)?;
        let [columns, rows, matrices] =
            [tensor.columns, tensor.rows / tensor.matrices, tensor.matrices]
                .map(|size| size as i64);
        // SAFETY: `shapes` has room for every tensor, the shape is valid, and the name is new.
        unsafe {
            let too_long = tensor.name.len() >= NAME_BYTES;
            if too_long || sys::gguf_find_tensor(self.gguf, name.as_ptr()) >= 0 {
                return Err(invalid(format!("the name {} is taken or long", tensor.name)));
            }
            let kind = tensor.encoding.ggml_type();
            let shape = sys::ggml_new_tensor_3d(self.shapes, kind, columns, rows, matrices);
            sys::gguf_add_tensor(self.gguf, sys::ggml_set_name(shape, name.as_ptr()));
        }
        Ok(())
    }

    /// Padded, so that the first tensor can follow.
    fn bytes(&self) -> Vec<u8> {
        // SAFETY: the buffer has the size that llama.cpp asks for.
        unsafe {
            let mut bytes = vec![0u8; sys::gguf_get_meta_size(self.gguf)];
            sys::gguf_get_meta_data(self.gguf, bytes.as_mut_ptr().cast());
            bytes
        }
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        // SAFETY: both were allocated in `new`, and nothing else holds them.
        unsafe {
            sys::gguf_free(self.gguf);
            sys::ggml_free(self.shapes);
        }
    }
}
