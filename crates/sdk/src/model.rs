//! What a sampler can ask of the model itself. It declares each need in `start`, and reads in `step`.
//!
//! Each of these is a power, which the operator must give to the plugin.

use crate::{Logits, Result, Token, imports};

/// The model's blocks. Layer 0 is the output of the first.
pub fn layer_count() -> usize {
    imports::request::layer_count() as usize
}

/// The numbers in one layer's state.
pub fn state_width() -> usize {
    imports::request::state_width() as usize
}

/// Checks a layer as a client gives it. A negative one counts from the end.
pub fn layer(number: i32) -> Result<usize> {
    let count = layer_count() as i32;
    match (-count..count).contains(&number) {
        true => Ok(number.rem_euclid(count) as usize),
        false => Err(format!("layer {number} is not from {} to {}", -count, count - 1).into()),
    }
}

/// Adds `vector` to a layer's output at every position, the prompt's too. Only in `start`.
pub fn steer(layer: usize, vector: &[f32]) {
    imports::steering::add(layer as u32, vector);
}

/// Takes back the prompt's last `count` tokens. The generated text must then begin with their bytes,
/// which the client isn't sent again. The plugin's own `Sequence` keeps them. Only in `start`.
pub fn take_back(count: usize) {
    imports::prompt::take_back(count as u32);
}

/// Has another model guess up to `most` tokens, and stop after one with less than `min_probability`.
/// Only in `start`.
pub fn draft_with(model: &str, most: usize, min_probability: f32) {
    imports::companions::draft_with(model, most as u32, min_probability);
}

/// Another context, which is given every generated token and follows every rewind.
///
/// Make one in `start`. The default stands for the first that is made there, so a field of this
/// type needs only `#[serde(skip)]`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Companion(u32);

impl Companion {
    /// `None` is the request's own model.
    pub fn after_tokens(model: Option<&str>, prompt: &[Token]) -> Self {
        Self(imports::companions::follow(
            model,
            &imports::companions::Opening::Tokens(prompt.into()),
        ))
    }

    /// The text is read as a client's raw prompt is.
    pub fn after_text(model: Option<&str>, prompt: &str) -> Self {
        Self(imports::companions::follow(model, &imports::companions::Opening::Text(prompt.into())))
    }

    /// Its raw logits for the token that is about to be drawn. Only in `step`.
    pub fn logits(&self) -> Logits {
        Logits::new(imports::companions::logits(self.0))
    }
}

/// A layer's output at the newest token. Make one in `start`, and read it in `step`.
#[derive(Debug, Clone, Copy, Default)]
pub struct LayerState(u32);

impl LayerState {
    pub fn watch(layer: usize) -> Self {
        imports::layers::watch_state(layer as u32);
        Self(layer as u32)
    }

    pub fn read(&self) -> Vec<f32> {
        imports::layers::state(self.0)
    }
}

/// The same, through the model's final norm and head.
#[derive(Debug, Clone, Copy, Default)]
pub struct LayerLogits(u32);

impl LayerLogits {
    pub fn watch(layer: usize) -> Self {
        imports::layers::watch_logits(layer as u32);
        Self(layer as u32)
    }

    pub fn read(&self) -> Logits {
        Logits::new(imports::layers::logits(self.0))
    }
}
