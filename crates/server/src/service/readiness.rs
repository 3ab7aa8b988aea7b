//! Whether plugins can start on a loaded model.

use anyhow::{Context, Result, ensure};
use logitbox_engine::StageError;
use logitbox_sandbox::{Power, PreparedPlugin, Trial};

use super::{LoadedModel, Offered, PluginCall, Rules};
use crate::config::Preset;
use crate::error::{ApiError, Code};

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

    pub(super) fn prepared(
        &self,
        rules: &Rules,
        call: &PluginCall,
    ) -> Result<PreparedPlugin, String> {
        self.plugins.get(rules.plugin(call))
    }
}
