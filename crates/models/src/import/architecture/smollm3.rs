//! SmolLM3: Llama's shape, without the rotary embedding in every fourth layer.

use super::rotary::{RotaryDecoder, Variant};
use super::{ConfigFile, Sentences};
use crate::Error;

/// llama.cpp has it built in.
const UNROTATED_EVERY: u32 = 4;

const SMOLLM3: Variant = Variant {
    name: "smollm3",
    interleaves: true,
    biased: &[],
    norms_heads: false,
    rope_kinds: &["default", "linear"],
    rope_base: 2_000_000.0,
    head_size: None,
    is_tied: true,
};

pub(super) fn read(config: &ConfigFile, sentences: Sentences) -> Result<RotaryDecoder, Error> {
    let decoder = RotaryDecoder::read(SMOLLM3, config, sentences)?;
    let is_rotated = (1..=decoder.layers()).map(|n| u32::from(!n.is_multiple_of(UNROTATED_EVERY)));
    config.expect("no_rope_layers", &[Vec::from_iter(is_rotated)])?;
    config.expect("no_rope_layer_interval", &[UNROTATED_EVERY])?;
    Ok(decoder)
}
