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
    /// Of the request's own model.
    pub forward_passes: usize,
    /// Those that plugins asked for on the way to this text.
    pub rewinds: usize,
    /// The tokens that those took back.
    pub rewound_tokens: usize,
    /// With a search: the next tokens that it asked about, in all of its branches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch_tokens: Option<usize>,
    /// With a search: the most branches that it had at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub most_branches: Option<usize>,
    /// With companions: the tokens evaluated for them, on any model and with their prompts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub companion_tokens: Option<usize>,
    /// With companions: the passes of other models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub companion_passes: Option<usize>,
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
        let (has_search, has_companions) = (usage.most_branches > 0, usage.companion_tokens > 0);
        Self {
            prompt_tokens: usage.prompt_tokens,
            cached_tokens: usage.cached_tokens,
            generated_tokens: usage.generated_tokens,
            forward_passes: usage.forward_passes,
            rewinds: usage.rewinds,
            rewound_tokens: usage.rewound_tokens,
            branch_tokens: has_search.then_some(usage.branch_tokens),
            most_branches: has_search.then_some(usage.most_branches),
            companion_tokens: has_companions.then_some(usage.companion_tokens),
            companion_passes: has_companions.then_some(usage.companion_passes),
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
