//! From the plugins that a request or the policy names, to the engine's stages.

use std::sync::Arc;
use std::time::Duration;

use logitbox_chat::{ReplyStart, Scope};
use logitbox_engine::Error::{InvalidParams, StageFailed};
use logitbox_engine::{NamedSearch, NamedStage};
use logitbox_sandbox::{Account, ParamsError, PreparedPlugin, StageTerms};

use super::{Job, PluginCall};
use crate::catalog::bundled;
use crate::error::ApiError;
use crate::metrics::label;

impl Job {
    /// A policy covers the reasoning and the answer.
    pub(super) fn stage(
        &self,
        call: &PluginCall,
        is_policy: bool,
        account: &Account,
        reply: &ReplyStart,
    ) -> Result<NamedStage, ApiError> {
        let params = call.params_with_tags(&self.caller.rules, reply);
        let stage = self.instance(call, is_policy, account, |plugin, terms| {
            plugin.stage_on(terms, params.as_ref().unwrap_or(&call.params))
        })?;
        let scope = if is_policy { Scope::All } else { call.scope_in(reply, params.is_some()) };
        Ok(NamedStage { name: call.stage_name().to_owned(), stage: reply.limit(stage, scope) })
    }

    pub(super) fn search(
        &self,
        call: &PluginCall,
        account: &Account,
    ) -> Result<NamedSearch, ApiError> {
        let search =
            self.instance(call, false, account, |own, terms| own.search_on(terms, &call.params))?;
        Ok(NamedSearch { name: call.stage_name().to_owned(), search })
    }

    fn instance<T>(
        &self,
        call: &PluginCall,
        is_policy: bool,
        account: &Account,
        make: impl FnOnce(&PreparedPlugin, StageTerms) -> Result<T, ParamsError>,
    ) -> Result<T, ApiError> {
        let (rules, metrics) = (&self.caller.rules, &self.caller.service.metrics);
        let (name, labels) = (call.stage_name().to_owned(), label("plugin", &call.name));
        let plugin = self.model.prepared(rules, call);
        let plugin = plugin.map_err(|message| StageFailed { stage: name.clone(), message })?;
        let seconds = metrics.plugin_time.get_or_create_owned(&labels);
        let terms = StageTerms {
            account: account.clone(),
            meter: Some(Arc::new(move |time: Duration| _ = seconds.inc_by(time.as_secs_f64()))),
            has_secret_params: is_policy,
            is_cut: bundled::is_cut(&call.name),
        };
        let instance = make(&plugin, terms).map_err(|error| ApiError {
            param: error.param,
            ..ApiError::from(InvalidParams { stage: name, message: error.message })
        })?;
        metrics.plugin_runs.get_or_create(&labels).inc();
        // Shown as 0 before the first, so that an alert on its rate sees that one.
        drop(metrics.plugin_failures.get_or_create(&labels));
        Ok(instance)
    }
}
