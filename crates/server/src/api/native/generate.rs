//! The body of `POST /v1/generate` and `/v1/inspect`, and the job that it stands for.

use std::collections::BTreeMap;

use logitbox_engine::{Inspection, Request, Sampling, Temperature};

use super::prompt::request_with_prompt;
use super::reply::Outputs;
use crate::api::tokens::{Ids, not_an_id};
use crate::config::{PluginEntry, Preset};
use crate::error::ApiError;
use crate::limits::MAX_SAMPLES;
use crate::service::{Caller, Job, PluginCall, Settings};

const DEFAULT_MAX_TOKENS: usize = 256;

/// The fields of the request that `/v1/generate` doesn't take.
pub const INSPECT_ONLY: [&str; 4] = ["limit", "logits", "rewinds", "tree"];

request_with_prompt! {
    /// `null` is as good as leaving a field out.
    pub struct GenerateRequest {
        /// Run in this order, but `ban-phrases` follows a `json` or `grammar` beside it.
        pub plugins: Option<Vec<PluginEntry>>,
        /// Default 256; when inspecting, 1 or the number of `forced`.
        pub max_tokens: Option<usize>,
        /// 0 is greedy. Default 1.
        #[schema(minimum = 0)]
        pub temperature: Option<f32>,
        /// In place of `temperature`, while the model reasons.
        #[schema(minimum = 0)]
        pub reasoning_temperature: Option<f32>,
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
        pub n: Option<usize>,
        /// false ignores the plugins' drafts.
        pub draft: Option<bool>,
        /// Answer with server-sent events.
        pub stream: Option<bool>,
        /// Candidates to show after each stage. Default 20.
        pub limit: Option<usize>,
        /// Show the steps that plugins took back.
        pub rewinds: Option<bool>,
        /// Show every token that a search's branches took.
        pub tree: Option<bool>,
        /// In place of a prompt: one step of the native stages on these.
        pub logits: Option<Vec<f32>>,
    }
}

impl GenerateRequest {
    /// This blocks.
    pub fn job(self, caller: &Caller) -> Result<(Job, Outputs), ApiError> {
        let given = [
            self.limit.is_some(),
            self.logits.is_some(),
            self.rewinds.is_some(),
            self.tree.is_some(),
        ];
        match INSPECT_ONLY.iter().zip(given).find(|&(_, given)| given) {
            Some((field, _)) => Err(ApiError::invalid(field, "only /v1/inspect takes it")),
            None => self.job_with(None, caller),
        }
    }

    pub(super) fn job_with(
        mut self,
        inspect: Option<Inspection>,
        caller: &Caller,
    ) -> Result<(Job, Outputs), ApiError> {
        let preset = caller.choose(self.model.as_deref())?.preset;
        preset.iter().for_each(|preset| self.complete(preset));
        let (fields, forced) = (self.take_prompt(), self.forced.take().unwrap_or(Ids(Vec::new())));
        if self.logprobs.is_some() && forced.len() > 0 {
            // Together they score a text.
            caller.check_inside()?;
        }
        let (samples, seed) =
            (self.n.unwrap_or(1), self.seed.unwrap_or_else(Settings::random_seed));
        if !(1..=MAX_SAMPLES).contains(&samples) {
            return Err(ApiError::invalid(
                "n",
                format!("{samples} is not from 1 to {MAX_SAMPLES}"),
            ));
        }
        if seed.checked_add(samples as u64 - 1).is_none() {
            return Err(ApiError::invalid("seed", "with `n` it passes 2^64"));
        }
        let mut settings = Settings {
            sampling: self.sampling()?,
            reasoning_temperature: self.reasoning_temperature,
            plugins: PluginCall::listed(preset.as_deref(), self.plugins.unwrap_or_default()),
            seed,
            samples,
            max_tokens: self.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            stop: self.stop.unwrap_or_default(),
            logprobs: self.logprobs,
            inspect,
            cache: fields.cache,
            draft: self.draft != Some(false),
            ..Settings::default()
        };
        let (model, prompt) = fields.tokenize(caller, settings.purpose())?;
        settings.forced = forced.tokens("forced", model.vocabulary())?;
        let outputs = Outputs {
            vocabulary: model.vocabulary().clone(),
            has_logprobs: self.logprobs.is_some(),
            has_steps: inspect.is_some(),
            is_indexed: self.n.is_some(),
        };
        Ok((Job::new(caller, model, settings, vec![prompt], self.stream == Some(true))?, outputs))
    }

    /// Takes the preset's options where it has none of its own.
    fn complete(&mut self, preset: &Preset) {
        macro_rules! complete {
            ($($name:ident),*) => {$(self.$name = self.$name.take().or(preset.$name.to_owned());)*};
        }
        complete!(
            max_tokens,
            temperature,
            reasoning_temperature,
            top_k,
            top_p,
            min_p,
            logit_bias,
            repeat_penalty,
            repeat_last_n,
            frequency_penalty,
            presence_penalty,
            seed,
            stop
        );
    }

    /// Refuses options with which every request would fail.
    pub fn check_options(preset: &Preset) -> Result<(), ApiError> {
        let mut request = Self::default();
        request.complete(preset);
        let reasoning = request.reasoning_temperature.map(Temperature::new).transpose();
        reasoning.map_err(|error| ApiError::blaming("reasoning_temperature", error))?;
        Request::check_stop(preset.stop.as_deref().unwrap_or_default())?;
        Ok(request.sampling()?.check_numbers()?)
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
