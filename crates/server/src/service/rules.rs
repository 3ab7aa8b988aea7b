//! All that a reload replaces. A request keeps the version that it began with.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use logitbox_engine::limits::MAX_STAGES;
use logitbox_sandbox::Plugin;

use super::{Offer, PluginCall};
use crate::catalog::Catalog;
use crate::config::{Config, Key, Policy, Preset};
use crate::limits::Limits;

pub struct Rules {
    pub catalog: Catalog,
    /// Plugins of the catalog that only the policy runs.
    pub reserved: BTreeSet<String>,
    pub policy: Vec<PluginCall>,
    /// As the config has it, to compare the next one with.
    pub(super) policy_entries: Vec<Policy>,
    has_settings: bool,
    pub keys: Vec<Arc<Key>>,
    pub limits: Limits,
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
    pub offer: Offer,
}

impl Rules {
    /// A file that is half saved is often a valid config, so what protects is never dropped by being absent.
    pub fn check_successor(&self, config: &Config) -> Result<()> {
        // A tunnel arrives on loopback too.
        ensure!(
            !config.keys.is_empty() || self.keys.is_empty() || config.server.allow_keyless,
            "removing the last key needs `allow_keyless`"
        );
        Policy::check_succession(&self.policy_entries, &config.plugins.policy)?;
        // Its alternatives would show what the policy bans.
        let blind =
            self.keys.iter().filter(|key| key.inside == Some(false) && !self.policy.is_empty());
        for Key { name, .. } in blind.map(Arc::as_ref) {
            ensure!(
                config.keys.iter().all(|later| later.name != *name || later.inside.is_some()),
                "the key {name:?} no longer has `inside`. To lift that, write `inside = true`"
            );
        }
        ensure!(
            config.has_settings || !self.has_settings,
            "the config file is empty. To go back to the defaults, restart the server"
        );
        Ok(())
    }

    pub(super) fn new(config: &Config, mut catalog: Catalog, offer: Offer) -> Result<Self> {
        for plugin in config.presets.iter().flat_map(|preset| &preset.plugins) {
            catalog.deferred.remove(&plugin.name);
        }
        let rules = Self {
            reserved: config.plugins.reserved.keys().cloned().collect(),
            policy: policy(config, &catalog)?,
            policy_entries: config.plugins.policy.clone(),
            has_settings: config.has_settings,
            keys: config.keys.iter().cloned().map(Arc::new).collect(),
            limits: config.limits.clone(),
            origins: config.server.origins.clone(),
            hosts: config.server.hosts.clone(),
            offer,
            catalog,
        };
        for key in &rules.keys {
            for plugin in key.plugins.iter().flatten() {
                let (name, allowed) = (&key.name, rules.allows(plugin));
                ensure!(
                    allowed,
                    "the key {name:?} lists `{plugin}`, which is not an allowed plugin"
                );
            }
        }
        for (plugin, grant) in &rules.catalog.grants {
            for name in grant.companions.iter().flatten() {
                let is_model = rules.offer.find(Some(name)).is_some_and(|own| own.preset.is_none());
                ensure!(
                    is_model,
                    "`companion_models` of [plugins.{plugin}]: there is no model {name:?}"
                );
            }
        }
        for preset in &config.presets {
            rules.check_plugins(preset).with_context(|| format!("the preset {:?}", preset.name))?;
        }
        Ok(rules)
    }

    fn check_plugins(&self, preset: &Preset) -> Result<()> {
        ensure!(preset.plugins.len() <= MAX_STAGES, "it has more than {MAX_STAGES} plugins");
        for PluginCall { name, params, .. } in PluginCall::listed(Some(preset), Vec::new()) {
            ensure!(self.allows(&name), "`{name}` is not an allowed plugin");
            let checked = self.catalog.plugins[&name].check_params(&params);
            checked.with_context(|| format!("the `params` of `{name}` are refused"))?;
        }
        Ok(())
    }

    pub(super) fn apply_limits(&self) {
        self.catalog.sandbox.limit_memory((self.limits.plugin_memory_mb.get() as usize) << 20);
        self.offer.models().iter().for_each(|listing| listing.apply_terms());
    }

    /// The call must have been checked.
    pub(super) fn plugin(&self, call: &PluginCall) -> &Plugin {
        self.displaced(call).unwrap_or_else(|| &self.catalog.plugins[&call.name])
    }

    /// The bundled plugin that an option stands for, if the operator's own has taken its name.
    pub(super) fn displaced(&self, call: &PluginCall) -> Option<&Plugin> {
        self.catalog.displaced.get(&call.name)?.as_ref().filter(|_| call.option.is_some())
    }

    /// Whether clients may name the plugin.
    pub fn allows(&self, plugin: &str) -> bool {
        self.catalog.plugins.contains_key(plugin) && !self.reserved.contains(plugin)
    }
}

fn policy(config: &Config, catalog: &Catalog) -> Result<Vec<PluginCall>> {
    let entries = Vec::from_iter(config.plugins.policy.iter().filter(|entry| entry.is_enabled()));
    let mut calls = Vec::<PluginCall>::new();
    ensure!(entries.len() <= MAX_STAGES, "[[policy]] has more than {MAX_STAGES} entries");
    for entry in entries {
        let (name, params) = (entry.plugin.get_ref().clone(), entry.params.clone().into());
        ensure!(
            !catalog.plugins[&name].is_search(),
            "the policy `{name}` is a search, which can't be one"
        );
        let checked = catalog.plugins[&name].check_params(&params);
        checked.with_context(|| format!("the `params` of the policy `{name}` are refused"))?;
        let id = match calls.iter().filter(|earlier| earlier.name == name).count() {
            0 => format!("policy:{name}"),
            earlier => format!("policy:{name}#{}", earlier + 1),
        };
        calls.push(PluginCall { name, id: Some(id), params, ..PluginCall::default() });
    }
    Ok(calls)
}
