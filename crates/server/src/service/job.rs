//! A request to generate, in no dialect's words. Every route and command makes one.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use logitbox_engine::limits::MAX_LOGPROBS;
use logitbox_engine::{Argument, Inspection, Query, Sampling, Token, TokenLogprobs};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::samples::Samples;
use super::{Caller, Lease, PluginCall, Prompted, Purpose, Updates, blocking};
use crate::error::ApiError;
use crate::limits::MAX_SAMPLES;

/// For `max_tokens`: until the window is full.
pub const UNLIMITED: usize = usize::MAX;

pub struct Job {
    pub(super) caller: Caller,
    pub model: Lease,
    pub settings: Settings,
    pub prompts: Vec<Prompted>,
    pub is_streamed: bool,
    pub echo: Echo,
    /// What else each sample's output repeats, counted as tokens.
    pub padding: usize,
    /// The job ends early, and without a summary, when its sender is dropped.
    pub until: Option<oneshot::Receiver<()>>,
    /// Told once a prompt has passed every check, and waits only for the model.
    pub on_queued: Arc<Notify>,
    /// The other models that its plugins use.
    pub(super) companions: Mutex<Vec<Lease>>,
}

/// What each sample's output repeats of its prompt.
#[derive(Clone, Copy, PartialEq)]
pub enum Echo {
    Nothing,
    Text,
    /// With each token's logprobs.
    Scores,
}

/// The engine's `Request` has the meaning of those that it has too.
#[derive(Default)]
pub struct Settings {
    pub sampling: Sampling,
    /// In place of the sampling's own, while the model reasons.
    pub reasoning_temperature: Option<f32>,
    pub plugins: Vec<PluginCall>,
    /// Of each prompt's first sample. The others count up from it.
    pub seed: u64,
    pub samples: usize,
    pub max_tokens: usize,
    pub stop: Vec<String>,
    pub stop_tokens: Vec<Token>,
    pub logprobs: Option<usize>,
    pub inspect: Option<Inspection>,
    pub forced: Vec<Token>,
    pub cache: bool,
    pub draft: bool,
    /// The client's names for what the native API has other names for.
    pub fields: Vec<(Argument, String)>,
}

impl Settings {
    /// Low enough for every dialect's clients to send it back.
    pub fn random_seed() -> u64 {
        rand::random_range(0..u64::from(u32::MAX) - MAX_SAMPLES as u64)
    }

    pub fn purpose(&self) -> Purpose {
        if self.max_tokens == 0 && !self.plugins.is_empty() {
            Purpose::Show
        } else {
            Purpose::Evaluate
        }
    }
}

impl Job {
    /// No prompt starts unless all of them fit.
    pub fn new(
        caller: &Caller,
        model: Lease,
        mut settings: Settings,
        mut prompts: Vec<Prompted>,
        is_streamed: bool,
    ) -> Result<Self, ApiError> {
        model.engine().check_generates()?;
        settings.order_presets_plugins();
        if let Some(count @ ..=MAX_LOGPROBS) = &mut settings.logprobs
            && !caller.may_see_alternatives()
        {
            *count = 0;
        }
        for prompt in &mut prompts {
            model.check_length(&prompt.tokens, settings.purpose())?;
            settings.limit_reasoning(prompt.reply.budget(), "reasoning_effort");
            settings
                .guide_calls(&mut prompt.reply)
                .map_err(|why| ApiError::invalid("tools", why))?;
        }
        let (caller, echo) = (caller.clone(), Echo::Nothing);
        let (padding, until, on_queued, companions) = Default::default();
        Ok(Self {
            caller,
            model,
            settings,
            prompts,
            is_streamed,
            echo,
            padding,
            until,
            on_queued,
            companions,
        })
    }

    /// A batch takes only as many places as there are slots, so that it can't fill the queue.
    pub fn run(mut self) -> Result<Updates, ApiError> {
        self.check_size()?;
        let places = self.model.parallel().min(self.caller.most_sequences());
        let at_once = (places / self.settings.samples).max(1);
        let (prompts, until) = (std::mem::take(&mut self.prompts), self.until.take());
        let job = Arc::new(self);
        let each = stream::iter(prompts).enumerate().map(move |(number, prompt)| {
            stream::once(Arc::clone(&job).run_prompt(number, prompt)).try_flatten().boxed()
        });
        let updates = each.flatten_unordered(at_once);
        Ok(if let Some(until) = until {
            updates.take_until(until).boxed()
        } else {
            updates.boxed()
        })
    }

    async fn run_prompt(
        self: Arc<Self>,
        number: usize,
        mut prompt: Prompted,
    ) -> Result<Updates, ApiError> {
        if self.echo == Echo::Scores {
            prompt.scores = self.score(&prompt.tokens).await?;
        }
        // Only starting a plugin takes long enough to be worth another thread.
        let is_quick = self.settings.plugins.is_empty() && self.caller.rules.policy.is_empty();
        let caller = self.caller.clone();
        let start = move || {
            let generations = self.start(&mut prompt).map_err(|error| self.failed(error))?;
            self.on_queued.notify_one();
            Ok(Samples::stream(self, number, prompt, generations))
        };
        if is_quick { start() } else { caller.in_time(blocking(start)).await? }
    }

    async fn score(&self, tokens: &[Token]) -> Result<Vec<TokenLogprobs>, ApiError> {
        self.model.engine().check_length(tokens)?;
        let Some((first, rest @ [_, ..])) = tokens.split_first() else {
            return Ok(Vec::new());
        };
        let mut query = Query::new(vec![*first]);
        (query.cache, query.owner) = (self.settings.cache, self.caller.owner());
        let alternatives = self.settings.logprobs.unwrap_or(0);
        let pending =
            self.model.engine().score(&query, vec![rest.to_vec()], alternatives)?.remove(0);
        self.on_queued.notify_one();
        Ok(self
            .caller
            .in_time(pending)
            .await??
            .value
            .into_iter()
            .map(|scored| scored.logprobs)
            .collect())
    }
}
