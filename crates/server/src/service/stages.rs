//! From the plugins that a request or the policy names, to the engine's stages.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use logitbox_chat::{ReplyStart, Scope};
use logitbox_engine::Error::{InvalidParams, StageFailed};
use logitbox_engine::{NamedSearch, NamedStage, StageError};
use logitbox_sandbox::{Account, ParamsError, Plugin, Power, PreparedPlugin, StageTerms, Trial};

use super::{Job, LoadedModel, Offered, PluginCall, Rules};
use crate::catalog::bundled;
use crate::config::Preset;
use crate::error::{ApiError, Code};
use crate::metrics::label;

impl LoadedModel {
    /// Whether the policy starts, and the plugins are ready: `all`, or those that the operator named.
    pub(super) fn check_plugins(&self, rules: &Rules, all: bool) -> Result<()> {
        if self.engine().check_generates().is_err() {
            return Ok(());
        }
        let check = || {
            let plugins = rules.catalog.plugins.iter();
            for (name, plugin) in
                plugins.filter(|(name, _)| all || !rules.catalog.deferred.contains(*name))
            {
                let plugin = self.plugins.get(plugin).map_err(anyhow::Error::msg);
                let plugin =
                    plugin.with_context(|| format!("cannot prepare the plugin `{name}`"))?;
                for call in rules.policy.iter().filter(|call| call.name == *name) {
                    match Trial::start_on(self.engine().shape(), &plugin, &call.params, &[0]) {
                        Ok(trial) => rules.check_granted(call, Power::used_for(trial.needs()))?,
                        Err(StageError::NoRoom(_)) => {}
                        Err(error) => {
                            return Err(error).context(format!("the policy `{name}` can't start"));
                        }
                    }
                }
            }
            for Offered { listing, preset } in rules.offer.all() {
                let Some(preset) = preset.filter(|_| listing.name() == self.name()) else {
                    continue;
                };
                let checked = self.check_powers_of(&preset, rules);
                checked.with_context(|| format!("the preset {:?}", preset.name))?;
            }
            Ok(self.check_plugin_memory(rules, &[], 1)?)
        };
        check().with_context(|| format!("for the model {:?}", self.name()))
    }

    /// Tries those of its plugins whose params must fit the models.
    fn check_powers_of(&self, preset: &Preset, rules: &Rules) -> Result<()> {
        let mut calls = PluginCall::listed(Some(preset), Vec::new());
        calls.retain(|call| !rules.plugin(call).powers().is_empty());
        let searches = Vec::from_iter(calls.iter().filter(|call| rules.plugin(call).is_search()));
        ensure!(searches.len() <= 1, "it has more than one search");
        searches.iter().try_for_each(|call| rules.check_granted(call, [Power::Search]))?;
        for call in &calls {
            let plugin = self.prepared(rules, call).map_err(anyhow::Error::msg)?;
            let trial = match Trial::start_on(self.engine().shape(), &plugin, &call.params, &[0]) {
                Err(StageError::NoRoom(_)) => continue,
                trial => trial.with_context(|| format!("`{}` can't start", call.name))?,
            };
            rules.check_granted(call, Power::used_for(trial.needs()))?;
            for name in trial.needs().models() {
                ensure!(rules.offer.find(Some(name)).is_some(), "there is no model {name:?}");
            }
        }
        Ok(())
    }

    /// Refuses plugins that couldn't all start, with the policy, even on an idle server.
    pub(super) fn check_plugin_memory(
        &self,
        rules: &Rules,
        calls: &[PluginCall],
        samples: usize,
    ) -> Result<(), ApiError> {
        let plugins = calls.iter().chain(&rules.policy).flat_map(|call| self.prepared(rules, call));
        let bytes = samples * plugins.map(|plugin| plugin.starting_bytes()).sum::<usize>();
        let (needed, limit) = (bytes.div_ceil(1 << 20), rules.limits.plugin_memory_mb);
        if needed <= limit.get() as usize / 2 {
            return Ok(());
        }
        let message =
            format!("its plugins need {needed} MB, over half of plugin_memory_mb = {limit}");
        Err(ApiError::new(Code::TooLarge, message))
    }

    fn prepared(&self, rules: &Rules, call: &PluginCall) -> Result<PreparedPlugin, String> {
        self.plugins.get(rules.plugin(call))
    }
}

impl Rules {
    /// The call must have been checked.
    pub(super) fn plugin(&self, call: &PluginCall) -> &Plugin {
        self.displaced(call).unwrap_or_else(|| &self.catalog.plugins[&call.name])
    }

    /// The bundled plugin that an option stands for, if the operator's own has taken its name.
    pub(super) fn displaced(&self, call: &PluginCall) -> Option<&Plugin> {
        self.catalog.displaced.get(&call.name)?.as_ref().filter(|_| call.option.is_some())
    }
}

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
