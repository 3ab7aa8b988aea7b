//! The body of `POST /v1/generate` and `/v1/inspect`, and its translation for the service.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use logitbox_engine::limits::MAX_LOGPROBS;
use logitbox_engine::{Context, Prompt, Request, Sampling};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::context::request_with_context;
use super::reply::Reply;
use super::token::{Ids, not_an_id};
use crate::error::ApiError;
use crate::limits::{MAX_SAMPLES, SHOWN_TOKENS};
use crate::service::{Caller, Model, PluginCall, Purpose, Service};

/// JavaScript's numbers hold every integer below this, so a client can send a seed back unchanged.
const SEEDS_BELOW: u64 = 1 << 53;

/// The fields of the request that `/v1/generate` doesn't take.
pub const INSPECT_ONLY: [&str; 2] = ["limit", "logits"];

request_with_context! {
    /// `null` is as good as leaving a field out.
    pub struct GenerateRequest {
        /// Run in this order, but `ban-phrases` follows a `json` or `grammar` beside it.
        pub plugins: Option<Vec<PluginEntry>>,
        /// Default 256; when inspecting, 1 or the number of `forced`.
        pub max_tokens: Option<usize>,
        /// 0 is greedy. Default 1.
        #[schema(minimum = 0)]
        pub temperature: Option<f32>,
        /// Default 0, which is off.
        pub top_k: Option<usize>,
        /// Default 1, which is off.
        #[schema(minimum = 0, maximum = 1)]
        pub top_p: Option<f32>,
        /// Default 0, which is off.
        #[schema(minimum = 0, maximum = 1)]
        pub min_p: Option<f32>,
        /// Token id to a number that is added to its logit.
        pub logit_bias: Option<BTreeMap<String, f32>>,
        /// Default 1, which is off.
        pub repeat_penalty: Option<f32>,
        /// The penalties' window. Default 64.
        pub repeat_last_n: Option<usize>,
        pub frequency_penalty: Option<f32>,
        pub presence_penalty: Option<f32>,
        /// Stage names. Each plugin, and each native stage that isn't at its default, appears once.
        pub order: Option<Vec<String>>,
        /// Default: random.
        pub seed: Option<u64>,
        /// Strings that end the generation. The match is not part of `text`.
        pub stop: Option<Vec<String>>,
        /// Report each token's logprob with this many alternatives, from the raw distribution.
        #[schema(maximum = 100)]
        pub logprobs: Option<usize>,
        /// Taken in place of the first draws.
        pub forced: Option<Ids>,
        /// That many samples. Sample `i` has `seed + i`.
        #[schema(minimum = 1, maximum = 64)]
        pub n: Option<u64>,
        /// false ignores the plugins' drafts.
        pub draft: Option<bool>,
        /// Answer with server-sent events.
        pub stream: Option<bool>,
        /// Candidates to show after each stage. Default 20.
        pub limit: Option<usize>,
        /// In place of a context: one step of the native stages on these.
        pub logits: Option<Vec<f32>>,
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with the plugin's `name`")]
pub struct PluginEntry {
    pub name: String,
    /// Names the stage, for a plugin that is listed twice.
    pub id: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub params: Option<Value>,
}

impl From<PluginEntry> for PluginCall {
    fn from(PluginEntry { name, id, params }: PluginEntry) -> Self {
        Self { name, id, params: params.unwrap_or_else(|| serde_json::json!({})), is_option: false }
    }
}

impl GenerateRequest {
    /// Checks all that can be checked before the first token, and queues the request. This blocks.
    /// `on_read` is called once the context is tokenized, and before any plugin starts.
    pub fn start(
        self,
        service: &Service,
        caller: &Caller,
        on_read: impl FnOnce(),
    ) -> Result<Reply, ApiError> {
        let given = [self.limit.is_some(), self.logits.is_some()];
        match INSPECT_ONLY.iter().zip(given).find(|&(_, given)| given) {
            Some((field, _)) => Err(ApiError::invalid(field, "only /v1/inspect takes it")),
            None => self.start_with(None, service, caller, on_read),
        }
    }

    /// `inspect` is the number of candidates to show after each stage.
    pub(super) fn start_with(
        mut self,
        inspect: Option<usize>,
        service: &Service,
        caller: &Caller,
        on_read: impl FnOnce(),
    ) -> Result<Reply, ApiError> {
        if self.logprobs.is_some() && self.forced.as_ref().is_some_and(|ids| ids.len() > 0) {
            // Together they score a text.
            caller.check_inside()?;
        }
        let has_plugins = self.plugins.as_ref().is_some_and(|plugins| !plugins.is_empty());
        let purpose = Purpose::of_generation(self.max_tokens, has_plugins);
        let (model, query) = self.take_context().query_for(purpose, service, caller)?;
        purpose.check_length(&model, &query.tokens)?;
        let vocabulary = model.vocabulary();
        let (seeds, sampling) = (self.seeds()?, self.sampling()?);
        let forced =
            self.forced.as_ref().map(|ids| ids.tokens("forced", vocabulary)).transpose()?;
        let sample = |index: usize| {
            let context = Context::new(Prompt::Tokens(query.tokens.clone()));
            let mut request = Request::new(context, seeds.start() + index as u64);
            request.sampling = sampling.clone();
            request.max_tokens = self.max_tokens.unwrap_or(request.max_tokens);
            request.cache = query.cache;
            request.draft = self.draft.unwrap_or(request.draft);
            request.stop = self.stop.clone().unwrap_or_default();
            request.forced = forced.clone().unwrap_or_default();
            (request.logprobs, request.inspect) = (self.logprobs, inspect);
            request
        };
        let count = seeds.clone().count();
        self.check_size(caller, &model, &sample(0), count)?;
        on_read();

        let plugins = PluginCall::in_running_order(self.plugins.unwrap_or_default());
        Ok(Reply {
            samples: service.generate(caller, &model, &plugins, (0..count).map(sample))?,
            first_seed: *seeds.start(),
            has_logprobs: self.logprobs.is_some(),
            has_steps: inspect.is_some(),
            is_indexed: self.n.is_some(),
        })
    }

    fn check_size(
        &self,
        caller: &Caller,
        model: &Model,
        sample: &Request,
        count: usize,
    ) -> Result<(), ApiError> {
        // A stream holds few tokens at a time, but a single step can be large.
        if self.stream == Some(true) && sample.inspect.is_none() {
            return Ok(());
        }
        let plugins = self.plugins.as_ref().map_or(0, Vec::len) + caller.rules.policy.len();
        let stages = 1 + sample.sampling.stages_in_use() + plugins;
        let candidates = sample.inspect.unwrap_or(0).min(model.vocabulary().size());
        let alternatives = sample.logprobs.map_or(0, |count| 1 + count.min(MAX_LOGPROBS));
        let steps = sample.max_tokens.min(model.engine().window());
        let remedy = match sample.inspect {
            Some(_) => "lower `limit`, `max_tokens` or `n`",
            None => "stream it, or lower `logprobs`, `max_tokens` or `n`",
        };
        SHOWN_TOKENS.check(&[count, steps, stages * candidates + alternatives], remedy)
    }

    /// One for each sample.
    pub(super) fn seeds(&self) -> Result<RangeInclusive<u64>, ApiError> {
        let count = self.n.unwrap_or(1);
        if !(1..=MAX_SAMPLES).contains(&count) {
            return Err(ApiError::invalid("n", format!("{count} is not from 1 to {MAX_SAMPLES}")));
        }
        let first = self.seed.unwrap_or_else(|| rand::random_range(0..=SEEDS_BELOW - count));
        let last = first.checked_add(count - 1);
        Ok(first..=last.ok_or_else(|| ApiError::invalid("seed", "with `n` it passes 2^64"))?)
    }

    pub(super) fn sampling(&self) -> Result<Sampling, ApiError> {
        let mut sampling = Sampling::default();
        for (id, &bias) in self.logit_bias.iter().flatten() {
            let token = id.parse().map_err(|_| not_an_id("logit_bias", id))?;
            sampling.logit_bias.push((token, bias));
        }
        sampling.repeat_penalty = self.repeat_penalty.unwrap_or(sampling.repeat_penalty);
        sampling.repeat_last_n = self.repeat_last_n.unwrap_or(sampling.repeat_last_n);
        sampling.frequency_penalty = self.frequency_penalty.unwrap_or(sampling.frequency_penalty);
        sampling.presence_penalty = self.presence_penalty.unwrap_or(sampling.presence_penalty);
        sampling.temperature = self.temperature.unwrap_or(sampling.temperature);
        sampling.top_k = self.top_k.unwrap_or(sampling.top_k);
        sampling.top_p = self.top_p.unwrap_or(sampling.top_p);
        sampling.min_p = self.min_p.unwrap_or(sampling.min_p);
        sampling.order = self.order.clone();
        Ok(sampling)
    }
}
