//! Llama 2 and 3, SmolLM2, and the many models with their shape.

use super::rotary::{RotaryDecoder, Variant};
use super::{ConfigFile, Sentences};
use crate::Error;

const LLAMA: Variant = Variant {
    name: "llama",
    interleaves: true,
    biased: &["attn_", "ffn_"],
    norms_heads: false,
    rope_kinds: &["default", "linear", "llama3"],
    rope_base: 10_000.0,
    head_size: None,
    is_tied: false,
};

pub(super) fn read(config: &ConfigFile, sentences: Sentences) -> Result<RotaryDecoder, Error> {
    RotaryDecoder::read(LLAMA, config, sentences)
}
