//! What a request cost.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

#[derive(Default, Serialize, ToSchema)]
pub struct Usage {
    pub prompt_tokens: usize,
    /// Those of the prompt that needed no evaluation.
    pub cached_tokens: usize,
    pub generated_tokens: usize,
    pub forward_passes: usize,
}

#[derive(Default, Serialize, ToSchema)]
pub struct Timings {
    queue_ms: f64,
    prompt_ms: f64,
    generate_ms: f64,
    plugins_ms: f64,
}

impl From<logitbox_engine::Usage> for Usage {
    fn from(usage: logitbox_engine::Usage) -> Self {
        Self {
            prompt_tokens: usage.prompt_tokens,
            cached_tokens: usage.cached_tokens,
            generated_tokens: usage.generated_tokens,
            forward_passes: usage.forward_passes,
        }
    }
}

impl From<logitbox_engine::Timings> for Timings {
    fn from(timings: logitbox_engine::Timings) -> Self {
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1000.0;
        Self {
            queue_ms: milliseconds(timings.queue),
            prompt_ms: milliseconds(timings.prompt),
            generate_ms: milliseconds(timings.generate),
            plugins_ms: milliseconds(timings.added_stages),
        }
    }
}
