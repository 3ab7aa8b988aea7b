//! How many tokens a reply shows: as foreseen before its job starts, and as counted while it runs.

use logitbox_engine::limits::MAX_LOGPROBS;
use logitbox_engine::{Piece, Step};

use super::{Echo, Job, PluginCall, Prompted, Settings, UNLIMITED, Update};
use crate::error::ApiError;
use crate::limits::{SHOWN_TOKENS, STREAMED_STEPS};

impl Job {
    /// Refuses a reply that would be too large. Plain text, and output without a limit on its
    /// length, mostly end early, so `joined` counts them as they come.
    pub(super) fn check_size(&self) -> Result<(), ApiError> {
        let Settings { logprobs, inspect, max_tokens, samples, .. } = self.settings;
        let remedy = match inspect {
            // A stream holds few tokens at a time, but a single step can be large.
            Some(_) => "lower `limit`, `max_tokens` or `n`",
            None if self.is_streamed => return Ok(()),
            None if self.padding * self.prompts.len() * samples > SHOWN_TOKENS.most => {
                "each sample repeats the settings, so send fewer prompts or a shorter logit_bias"
            }
            None => "stream it, or ask for fewer tokens, samples or logprobs",
        };
        let plugins = self.settings.plugins.len() + self.caller.rules.policy.len();
        let stages = 1 + self.settings.sampling.stages_in_use() + plugins;
        let per_stage = inspect.map_or(0, |inspect| inspect.candidates);
        let candidates = stages * per_stage.min(self.model.vocabulary().size());
        let alternatives = logprobs.map_or(0, |count| 1 + count.min(MAX_LOGPROBS));
        let steps = match inspect {
            None if max_tokens == UNLIMITED => 0,
            // A search can hold all of its tokens until the end.
            Some(_) if self.is_streamed && !self.has_search() => max_tokens.min(STREAMED_STEPS),
            _ => max_tokens,
        };
        let per_echoed =
            if self.echo == Echo::Scores { alternatives } else { (self.echo == Echo::Text).into() };
        let shown = self.prompts.iter().map(|Prompted { tokens, .. }| {
            let generated = steps.min(self.model.engine().window().saturating_sub(tokens.len()));
            generated * (candidates + alternatives) + tokens.len() * per_echoed + self.padding
        });
        SHOWN_TOKENS.check(&[shown.sum(), samples], remedy)
    }

    fn has_search(&self) -> bool {
        let offered = |call: &PluginCall| self.caller.rules.catalog.plugins.get(&call.name);
        self.settings.plugins.iter().filter_map(offered).any(|plugin| plugin.is_search())
    }
}

impl Update {
    /// Those that it shows, and whose number wasn't known when the job began.
    pub(super) fn unforeseen_tokens(&self) -> usize {
        let Piece { tokens, logprobs, steps, .. } = &self.piece;
        let alternatives: usize = logprobs.iter().map(|entry| entry.top.len()).sum();
        let rewinds = steps.iter().flat_map(|step| &step.taken_back);
        let rewound: usize = rewinds.flat_map(|own| &own.steps).map(Step::candidate_count).sum();
        let tree = self.summary.as_ref().and_then(|summary| summary.tree.as_ref());
        tokens.len() + alternatives + rewound + tree.map_or(0, Vec::len)
    }
}
