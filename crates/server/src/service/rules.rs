//! All that a reload replaces. A request keeps the version that it began with.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use logitbox_engine::limits::MAX_STAGES;

use super::PluginCall;
use crate::catalog::Catalog;
use crate::config::{Config, Key};
use crate::limits::Limits;

pub struct Rules {
    pub catalog: Catalog,
    /// Plugins of the catalog that only the policy runs.
    pub reserved: BTreeSet<String>,
    pub policy: Vec<PluginCall>,
    pub keys: Vec<Arc<Key>>,
    pub limits: Limits,
    pub origins: Vec<String>,
    pub hosts: Vec<String>,
    /// By model, where one has its own.
    queues: HashMap<String, usize>,
}

impl Rules {
    /// `catalog` has the config's plugins.
    pub fn new(config: &Config, catalog: Catalog) -> Result<Self> {
        let own_queues = config.models.iter().filter_map(|m| Some((m.name.clone(), m.queue?)));
        let rules = Self {
            reserved: config.plugins.reserved.keys().cloned().collect(),
            policy: policy(config, &catalog)?,
            keys: config.keys.iter().cloned().map(Arc::new).collect(),
            limits: config.limits.clone(),
            origins: config.server.origins.clone(),
            hosts: config.server.hosts.clone(),
            queues: own_queues.collect(),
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
        Ok(rules)
    }

    /// Whether clients may name the plugin.
    pub fn allows(&self, plugin: &str) -> bool {
        self.catalog.plugins.contains_key(plugin) && !self.reserved.contains(plugin)
    }

    pub fn queue(&self, model: &str) -> usize {
        self.queues.get(model).copied().unwrap_or(self.limits.queue)
    }
}

fn policy(config: &Config, catalog: &Catalog) -> Result<Vec<PluginCall>> {
    let (entries, mut calls) = (&config.plugins.policy, Vec::<PluginCall>::new());
    ensure!(entries.len() <= MAX_STAGES, "[[policy]] has more than {MAX_STAGES} entries");
    for entry in entries {
        let (name, params) = (entry.plugin.get_ref().clone(), entry.params.clone().into());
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
