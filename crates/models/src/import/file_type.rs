//! The types that a model can be imported to.

use llama_cpp_sys_2 as sys;

use crate::Error;
use crate::gguf::Encoding;

#[derive(Clone, Copy)]
pub(crate) struct FileType {
    pub name: &'static str,
    /// llama.cpp's, as in `general.file_type`.
    pub number: u32,
    /// That of every matrix. Without one, llama.cpp's quantiser chooses for each.
    pub encoding: Option<Encoding>,
}

const fn plain(name: &'static str, number: sys::llama_ftype, encoding: Encoding) -> FileType {
    FileType { encoding: Some(encoding), ..mixed(name, number) }
}

const fn mixed(name: &'static str, number: sys::llama_ftype) -> FileType {
    FileType { name, number: number as _, encoding: None }
}

/// Smaller types than these need statistics from running the model.
const ALL: [FileType; 16] = [
    plain("Q8_0", sys::LLAMA_FTYPE_MOSTLY_Q8_0, Encoding::Q8_0),
    plain("F32", sys::LLAMA_FTYPE_ALL_F32, Encoding::F32),
    plain("F16", sys::LLAMA_FTYPE_MOSTLY_F16, Encoding::F16),
    plain("BF16", sys::LLAMA_FTYPE_MOSTLY_BF16, Encoding::BF16),
    mixed("Q6_K", sys::LLAMA_FTYPE_MOSTLY_Q6_K),
    mixed("Q5_K_M", sys::LLAMA_FTYPE_MOSTLY_Q5_K_M),
    mixed("Q5_K_S", sys::LLAMA_FTYPE_MOSTLY_Q5_K_S),
    mixed("Q5_0", sys::LLAMA_FTYPE_MOSTLY_Q5_0),
    mixed("Q4_K_M", sys::LLAMA_FTYPE_MOSTLY_Q4_K_M),
    mixed("Q4_K_S", sys::LLAMA_FTYPE_MOSTLY_Q4_K_S),
    mixed("Q4_0", sys::LLAMA_FTYPE_MOSTLY_Q4_0),
    mixed("IQ4_XS", sys::LLAMA_FTYPE_MOSTLY_IQ4_XS),
    mixed("Q3_K_L", sys::LLAMA_FTYPE_MOSTLY_Q3_K_L),
    mixed("Q3_K_M", sys::LLAMA_FTYPE_MOSTLY_Q3_K_M),
    mixed("Q3_K_S", sys::LLAMA_FTYPE_MOSTLY_Q3_K_S),
    mixed("Q2_K", sys::LLAMA_FTYPE_MOSTLY_Q2_K),
];

impl FileType {
    pub fn of_tag(tag: &str) -> Result<Self, Error> {
        let known = ALL.into_iter().find(|known| known.name == tag);
        known.ok_or_else(|| Error::UnknownFileType(tag.to_owned()))
    }

    pub fn of_number(number: u64) -> Option<Self> {
        ALL.into_iter().find(|known| u64::from(known.number) == number)
    }

    pub fn names() -> String {
        ALL.map(|known| known.name).join(", ")
    }
}
