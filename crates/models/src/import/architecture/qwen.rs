//! Qwen2 and Qwen2.5, whose queries, keys and values have biases, and Qwen3, which norms its heads.

use super::rotary::{RotaryDecoder, Variant};
use super::{ConfigFile, Sentences};
use crate::Error;

pub(super) const QWEN2: Variant = Variant {
    name: "qwen2",
    interleaves: false,
    biased: &["attn_q", "attn_k", "attn_v"],
    norms_heads: false,
    rope_kinds: &["default", "linear"],
    rope_base: 10_000.0,
    head_size: None,
    is_tied: false,
};

pub(super) const QWEN3: Variant =
    Variant { name: "qwen3", norms_heads: true, head_size: Some(128), ..QWEN2 };

pub(super) fn read(
    variant: Variant,
    config: &ConfigFile,
    sentences: Sentences,
) -> Result<RotaryDecoder, Error> {
    // llama.cpp gives these two one position per token.
    config.expect("use_mrope", &[false])?;
    RotaryDecoder::read(variant, config, sentences)
}
