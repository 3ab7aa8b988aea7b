//! Starts a request's generations.

use std::sync::Arc;

use logitbox_engine::limits::MAX_STAGES;
use logitbox_engine::{Error, Request};
use logitbox_sandbox::Account;

use super::samples::Record;
use super::{Caller, Lease, PluginCall, Samples, Service};
use crate::error::ApiError;

impl Service {
    /// Starts the plugins for each sample of a request, and queues all or none. This blocks, so
    /// keep it off the async threads.
    pub fn generate(
        &self,
        caller: &Caller,
        model: &Lease,
        plugins: &[PluginCall],
        samples: impl ExactSizeIterator<Item = Request>,
    ) -> Result<Samples, ApiError> {
        model.engine().check_generates()?;
        // One past the limit is enough for the engine to refuse them.
        let (calls, policy) = (&plugins[..plugins.len().min(MAX_STAGES + 1)], &caller.rules.policy);
        calls.iter().try_for_each(|call| caller.check_plugin(call))?;
        let has_plugins = !(calls.is_empty() && policy.is_empty());
        let prepared = has_plugins.then(|| (model.plugins(&caller.rules), self.account(caller)));
        if let Some((prepared, _)) = &prepared {
            prepared.check_size(&caller.rules, calls, samples.len())?;
        }
        let samples = samples.map(|mut sample| {
            if !caller.is_present() {
                return Err(ApiError::from(Error::Cancelled));
            }
            if let Some((prepared, account)) = &prepared {
                let stages = |calls: &[PluginCall], is_policy| {
                    let stage = |call| {
                        prepared.stage(&caller.rules, call, is_policy, account, &self.metrics)
                    };
                    calls.iter().map(stage).collect::<Result<Vec<_>, _>>()
                };
                (sample.stages, sample.policy) = (stages(calls, false)?, stages(policy, true)?);
            }
            Ok(sample)
        });
        let names =
            calls.iter().chain(policy).map(|call| (call.stage_name().into(), call.name.clone()));
        let record = Record { metrics: Arc::clone(&self.metrics), plugins: names.collect() };
        let generations = model.engine().generate_samples(caller.owner().as_deref(), samples);
        let generations = generations.inspect_err(|error| record.failure(error))?;
        Ok(Samples::new(generations, model.clone(), caller.clone(), record))
    }

    /// Without a key, each request has its own.
    fn account(&self, caller: &Caller) -> Account {
        let mut accounts = self.accounts.lock();
        caller.owner().map(|name| accounts.entry(name).or_default().clone()).unwrap_or_default()
    }
}
