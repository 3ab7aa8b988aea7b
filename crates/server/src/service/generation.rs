//! From a job to the engine's requests, and from their errors back to the client's fields.

use logitbox_engine::limits::MAX_STAGES;
use logitbox_engine::{Error, Generation, Request, Temperature};

use super::{Job, PluginCall, Prompted};
use crate::error::{ApiError, Code};
use crate::metrics::label;

impl Job {
    /// Starts the plugins for each sample of a prompt, and queues all or none. This blocks.
    pub(super) fn start(&self, prompt: &mut Prompted) -> Result<Vec<Generation>, ApiError> {
        let Self { caller, model, settings, .. } = self;
        // One past the limit is enough for the engine to refuse them.
        let calls = &settings.plugins[..settings.plugins.len().min(MAX_STAGES + 1)];
        calls.iter().try_for_each(|call| caller.check_plugin(call))?;
        let account = caller.account();
        model.check_plugin_memory(&caller.rules, calls, settings.samples)?;
        let siblings = model.engine().admit(caller.owner().as_deref(), settings.samples);
        let mut siblings = siblings.map_err(|error| self.blame(error))?;
        let (searches, stages): (Vec<_>, Vec<_>) =
            calls.iter().partition(|call| caller.rules.plugin(call).is_search());
        let search = self.only_search(&searches)?;
        for sample in 0..settings.samples {
            let mut request = self.request(prompt, sample, search)?;
            let stage = |call, is_policy| self.stage(call, is_policy, &account, &prompt.reply);
            request.stages =
                stages.iter().map(|call| stage(call, false)).collect::<Result<_, _>>()?;
            let policy = caller.rules.policy.iter().map(|call| stage(call, true));
            request.policy = policy.collect::<Result<_, _>>()?;
            request.search = search.map(|call| self.search(call, &account)).transpose()?;
            if !(request.forced.is_empty() || stages.is_empty() && request.policy.is_empty()) {
                request.second_search =
                    search.map(|call| self.search(call, &account)).transpose()?;
            }
            let started = siblings.start(request).map_err(|error| self.blame(error))?;
            let models = self.grant(started.needs())?;
            prompt.taken_back = started.taken_back();
            let added = siblings.add(started, |name| models.get(name).map(|own| own.engine()));
            added.map_err(|error| self.blame(error))?;
        }
        Ok(siblings.queue()?)
    }

    pub(super) fn seed(&self, sample: usize) -> u64 {
        self.settings.seed.wrapping_add(sample as u64)
    }

    fn request(
        &self,
        prompt: &Prompted,
        sample: usize,
        search: Option<&PluginCall>,
    ) -> Result<Request, ApiError> {
        let settings = &self.settings;
        let mut request = Request::new(prompt.tokens.clone(), self.seed(sample));
        (request.sampling, request.max_tokens) = (settings.sampling.clone(), settings.max_tokens);
        (request.stop, request.stop_tokens) = (settings.stop.clone(), settings.stop_tokens.clone());
        (request.logprobs, request.inspect) = (settings.logprobs, settings.inspect);
        (request.cache, request.draft) = (settings.cache, settings.draft);
        (request.forced, request.sample) = (settings.forced.clone(), sample);
        if let Some((order, search)) = request.sampling.order.as_mut().zip(search) {
            order.retain(|name| name != search.stage_name());
        }
        // Clients send 0 with beams, and it would leave a search one token to choose from.
        let usable = |value: f32| if value == 0.0 && search.is_some() { 1.0 } else { value };
        request.sampling.temperature = usable(request.sampling.temperature);
        let caller = self.caller.clone();
        request.is_wanted = Box::new(move || caller.is_present());
        if let Some(value) = settings.reasoning_temperature {
            let reasoning = Temperature::new(usable(value));
            let reasoning = reasoning.map_err(|e| ApiError::blaming("reasoning_temperature", e))?;
            let answer =
                Temperature::new(request.sampling.temperature).map_err(|e| self.blame(e))?;
            request.temperature = Some(prompt.reply.temperatures(reasoning, answer));
        }
        Ok(request)
    }

    fn blame(&self, error: Error) -> ApiError {
        let is_it = |own| matches!(error, Error::Invalid { argument, .. } if argument == own);
        match self.settings.fields.iter().find(|(argument, _)| is_it(*argument)) {
            Some((_, field)) => ApiError::blaming(field, error),
            None => error.into(),
        }
    }

    pub(super) fn call_of(&self, stage: &str) -> Option<&PluginCall> {
        let mut calls = self.settings.plugins.iter().chain(&self.caller.rules.policy);
        calls.find(|call| call.stage_name() == stage)
    }

    /// Counts a plugin's failure, and names the option that the plugin stands for.
    pub(super) fn failed(&self, error: ApiError) -> ApiError {
        let Some(call) = error.plugin.as_deref().and_then(|stage| self.call_of(stage)) else {
            return error;
        };
        if error.code == Code::PluginFailed {
            tracing::warn!(plugin = call.name, "a plugin failed");
            self.caller
                .service
                .metrics
                .plugin_failures
                .get_or_create(&label("plugin", &call.name))
                .inc();
        }
        match &call.option {
            Some(field) => ApiError { message: format!("{field}: {}", error.message), ..error }
                .with_param(field),
            None => error,
        }
    }
}
