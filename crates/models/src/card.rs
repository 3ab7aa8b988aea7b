//! What a GGUF file says of its model, read without loading the weights.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::ptr::{self, NonNull};
use std::time::SystemTime;

use llama_cpp_sys_2 as sys;
use serde_json::{Map, Value};

use crate::Error;
use crate::error::AtPath;
use crate::import::FileType;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Card {
    /// Every key, with `null` in place of a list.
    pub metadata: Map<String, Value>,
    /// Like `bytes`, of the first file only if the model is split.
    pub parameters: u64,
    pub bytes: u64,
    pub modified: SystemTime,
    /// Its type, such as `Q4_K_M`, or else the encoding that most of the weights have.
    pub quantisation: String,
    pub vocabulary_size: usize,
    pub bos_token: Option<String>,
    pub eos_token: Option<String>,
}

impl Card {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = std::fs::metadata(path).at(path)?;
        let damaged = || Error::malformed(path, "it is damaged or incomplete, or not a GGUF file");
        let header = Header::read(path).ok_or_else(damaged)?;
        if header.file_bytes() > file.len() {
            return Err(Error::malformed(path, "it is incomplete"));
        }
        let metadata = header.metadata();
        let tokens = header.texts(c"tokenizer.ggml.tokens");
        let spelling = |key: &str| {
            let id = metadata.get(key)?.as_u64()?;
            Some(tokens.get(id as usize)?.to_string_lossy().into_owned())
        };
        let weights = header.weights_by_encoding();
        let commonest = weights.iter().max_by_key(|(_, count)| **count);
        let named = metadata.get("general.file_type").and_then(Value::as_u64);
        let named = named.and_then(FileType::of_number).map(|known| known.name.to_owned());
        Ok(Self {
            parameters: weights.values().sum(),
            bytes: file.len(),
            modified: file.modified().at(path)?,
            quantisation: named
                .or(commonest.map(|(name, _)| name.to_uppercase()))
                .unwrap_or_default(),
            vocabulary_size: tokens.len(),
            bos_token: spelling("tokenizer.ggml.bos_token_id"),
            eos_token: spelling("tokenizer.ggml.eos_token_id"),
            metadata,
        })
    }

    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or_default()
    }

    pub fn chat_template(&self) -> Option<&str> {
        self.text("tokenizer.chat_template")
    }

    /// A key of the architecture, such as `context_length`.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.metadata.get(&format!("{}.{key}", self.architecture()))
    }

    pub fn trained_context(&self) -> usize {
        self.setting("context_length").and_then(Value::as_u64).unwrap_or(0) as usize
    }

    /// Whether it was trained for embeddings.
    pub fn is_for_embeddings(&self) -> bool {
        self.setting("pooling_type").is_some_and(|pooling| pooling != 0)
            || self.setting("attention.causal").is_some_and(|causal| causal == false)
    }

    /// Whether it scores a query and a document together.
    pub fn is_reranker(&self) -> bool {
        self.setting("pooling_type").is_some_and(|pooling| *pooling == sys::LLAMA_POOLING_TYPE_RANK)
    }

    /// As people write it, such as `134.52M`.
    pub fn parameter_size(&self) -> String {
        match self.parameters as f64 {
            count @ 1e9.. => format!("{:.1}B", count / 1e9),
            count @ 1e6.. => format!("{:.2}M", count / 1e6),
            count => format!("{:.0}K", count / 1e3),
        }
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }
}

struct Header(NonNull<sys::gguf_context>);

impl Header {
    fn read(path: &Path) -> Option<Self> {
        let path = CString::new(path.as_os_str().as_encoded_bytes()).ok()?;
        let params = sys::gguf_init_params { no_alloc: true, ctx: ptr::null_mut() };
        // SAFETY: the path outlives the call, which gives null for a bad file.
        NonNull::new(unsafe { sys::gguf_init_from_file(path.as_ptr(), params) }).map(Self)
    }

    /// Where its last tensor ends.
    fn file_bytes(&self) -> u64 {
        let gguf = self.0.as_ptr();
        // SAFETY: each tensor is in range.
        unsafe {
            let end =
                |at| sys::gguf_get_tensor_offset(gguf, at) + sys::gguf_get_tensor_size(gguf, at);
            let last = (0..sys::gguf_get_n_tensors(gguf)).map(end).max();
            last.map_or(0, |last| {
                (sys::gguf_get_data_offset(gguf) as u64).saturating_add(last as u64)
            })
        }
    }

    fn metadata(&self) -> Map<String, Value> {
        let gguf = self.0.as_ptr();
        // SAFETY: each key is in range, and is read as the type that it has.
        unsafe {
            let value = |key| match sys::gguf_get_kv_type(gguf, key) {
                sys::GGUF_TYPE_UINT8 => sys::gguf_get_val_u8(gguf, key).into(),
                sys::GGUF_TYPE_INT8 => sys::gguf_get_val_i8(gguf, key).into(),
                sys::GGUF_TYPE_UINT16 => sys::gguf_get_val_u16(gguf, key).into(),
                sys::GGUF_TYPE_INT16 => sys::gguf_get_val_i16(gguf, key).into(),
                sys::GGUF_TYPE_UINT32 => sys::gguf_get_val_u32(gguf, key).into(),
                sys::GGUF_TYPE_INT32 => sys::gguf_get_val_i32(gguf, key).into(),
                sys::GGUF_TYPE_UINT64 => sys::gguf_get_val_u64(gguf, key).into(),
                sys::GGUF_TYPE_INT64 => sys::gguf_get_val_i64(gguf, key).into(),
                sys::GGUF_TYPE_FLOAT32 => sys::gguf_get_val_f32(gguf, key).into(),
                sys::GGUF_TYPE_FLOAT64 => sys::gguf_get_val_f64(gguf, key).into(),
                sys::GGUF_TYPE_BOOL => sys::gguf_get_val_bool(gguf, key).into(),
                sys::GGUF_TYPE_STRING => text(sys::gguf_get_val_str(gguf, key)).into(),
                _ => Value::Null,
            };
            let keys = 0..sys::gguf_get_n_kv(gguf);
            keys.map(|key| (text(sys::gguf_get_key(gguf, key)), value(key))).collect()
        }
    }

    /// Empty unless the key holds a list of texts.
    fn texts(&self, name: &CStr) -> Vec<&CStr> {
        let gguf = self.0.as_ptr();
        // SAFETY: the key's type is checked before it is read, and its texts live as long as `self`.
        unsafe {
            let key = sys::gguf_find_key(gguf, name.as_ptr());
            let holds_texts = key >= 0
                && sys::gguf_get_kv_type(gguf, key) == sys::GGUF_TYPE_ARRAY
                && sys::gguf_get_arr_type(gguf, key) == sys::GGUF_TYPE_STRING;
            let count = if holds_texts { sys::gguf_get_arr_n(gguf, key) } else { 0 };
            (0..count)
                .map(|index| CStr::from_ptr(sys::gguf_get_arr_str(gguf, key, index)))
                .collect()
        }
    }

    fn weights_by_encoding(&self) -> BTreeMap<String, u64> {
        let (gguf, mut counts) = (self.0.as_ptr(), BTreeMap::<_, u64>::new());
        // SAFETY: each tensor is in range, and reading the header checked its type.
        unsafe {
            for tensor in 0..sys::gguf_get_n_tensors(gguf) {
                let kind = sys::gguf_get_tensor_type(gguf, tensor);
                let blocks = sys::gguf_get_tensor_size(gguf, tensor) / sys::ggml_type_size(kind);
                *counts.entry(text(sys::ggml_type_name(kind))).or_default() +=
                    blocks as u64 * sys::ggml_blck_size(kind) as u64;
            }
        }
        counts
    }
}

/// # Safety
/// It must be a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

impl Drop for Header {
    fn drop(&mut self) {
        // SAFETY: it was allocated in `read`, and nothing else holds it.
        unsafe { sys::gguf_free(self.0.as_ptr()) };
    }
}
