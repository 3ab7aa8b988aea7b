//! The `[plugins]` section, where fixed keys stand beside tables that the operator names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use logitbox_sandbox::{Limits, Manifest, Power};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::{Spanned, Table, Value};

use super::Policy;
use super::param_files::ParamFiles;
use crate::catalog::bundled;

#[derive(Debug, Default)]
pub struct Plugins {
    /// For a plugin without a table of its own.
    pub limits: Limits,
    /// The plugins that clients may run, by name.
    pub allowed: BTreeMap<String, PluginConfig>,
    /// Those that only the policy runs.
    pub reserved: BTreeMap<String, PluginConfig>,
    /// With the entries that are turned off.
    pub policy: Vec<Policy>,
    /// The names, allowed or not, that no file on the command line may take.
    pub protected: BTreeSet<String>,
}

#[derive(Debug, Clone)]
pub struct PluginConfig {
    /// Absent for a bundled plugin.
    pub path: Option<PathBuf>,
    pub pin: Option<String>,
    /// For every request. Clients can neither see nor give them.
    pub params: serde_json::Map<String, serde_json::Value>,
    pub limits: Limits,
    pub grant: Grant,
    /// Whether the file has a table for it, or lists it under `allow` or in the policy.
    pub is_named: bool,
}

/// What a plugin may do with the models.
#[derive(Debug, Clone)]
pub struct Grant {
    pub powers: BTreeSet<Power>,
    /// The other models that it may use. `None` is any.
    pub companions: Option<Vec<String>>,
}

impl Grant {
    /// For a bundled plugin, and for a file that its user runs.
    pub fn all() -> Self {
        Self { powers: Power::ALL.into(), companions: None }
    }

    pub fn none() -> Self {
        Self { powers: BTreeSet::new(), companions: None }
    }
}

/// A key or a name with its place in the file, so that an error can give its line.
type Name = Spanned<String>;

/// The section as it is written.
#[derive(Default)]
pub(super) struct Section {
    allow: Option<Vec<Name>>,
    limits: Limits,
    tables: Vec<(Name, PluginTable)>,
}

/// One plugin's table.
#[derive(Default)]
struct PluginTable(Vec<(Name, Value)>);

impl Section {
    pub fn resolve(self, mut policy: Vec<Policy>, text: &str, base: &Path) -> Result<Plugins> {
        let line = |at: &Name| format!("line {}, `{at}`", super::line_at(text, at.span().start));
        for Policy { plugin, params, param_files, .. } in
            policy.iter_mut().filter(|own| own.is_enabled())
        {
            param_files.add_to(params, base).with_context(|| line(plugin))?;
        }
        let is_allowed = |name: &String| {
            self.allow.as_ref().is_none_or(|allow| allow.iter().any(|n| n.get_ref() == name))
        };
        let in_force = Vec::from_iter(policy.iter().filter(|e| e.is_enabled()).map(|e| &e.plugin));
        let is_policy = |name: &String| in_force.iter().any(|plugin| plugin.get_ref() == name);
        let plain = PluginConfig {
            path: None,
            pin: None,
            params: Default::default(),
            limits: self.limits.clone(),
            grant: Grant::all(),
            is_named: true,
        };
        let (mut known, mut protected) = (BTreeMap::new(), BTreeSet::new());
        for bundled in bundled::all() {
            let name = bundled.name.to_owned();
            protected.extend((!bundled.shares_name || is_policy(&name)).then(|| name.clone()));
            let is_named = self.allow.is_some() || is_policy(&name);
            known.insert(name, PluginConfig { is_named, ..plain.clone() });
        }
        for (name, table) in self.tables {
            let valid = Manifest::check_name(name.get_ref()).map_err(anyhow::Error::msg);
            valid.with_context(|| line(&name))?;
            let mut plugin = plain.clone();
            if table.0.iter().any(|(key, _)| key.get_ref() == "path") {
                plugin.grant = Grant::none();
            }
            let mut entries = table.0;
            // After `params`, which the files add to.
            entries.sort_by_key(|(key, _)| key.get_ref() == "param_files");
            for (key, value) in entries {
                let applied = plugin.set(key.get_ref(), value, base);
                applied.with_context(|| line(&key))?;
            }
            let exists = plugin.path.is_some() || known.contains_key(name.get_ref());
            ensure!(
                exists,
                "{}: no bundled plugin has this name, so it needs a `path`",
                line(&name)
            );
            if !is_allowed(name.get_ref()) && !is_policy(name.get_ref()) {
                tracing::warn!("[plugins.{name}] has no effect, because `allow` doesn't list it");
            }
            protected.insert(name.get_ref().clone());
            known.insert(name.into_inner(), plugin);
        }
        let mut named = self.allow.iter().flatten().chain(in_force.iter().copied());
        if let Some(name) = named.find(|name| !known.contains_key(name.get_ref())) {
            bail!("{}: it is neither bundled nor under [plugins.NAME]", line(name));
        }
        known.retain(|name, _| is_allowed(name) || is_policy(name));
        for entry in &mut policy {
            let Some(table) = known.get(entry.plugin.get_ref()) else { continue };
            let path = table.path.as_ref().map(|_| "path".to_owned());
            entry.from_table = table.params.keys().cloned().chain(path).collect();
        }
        let (allowed, reserved) = known.into_iter().partition(|(name, _)| is_allowed(name));
        Ok(Plugins { limits: self.limits, allowed, reserved, policy, protected })
    }
}

impl PluginConfig {
    fn set(&mut self, key: &str, value: Value, base: &Path) -> Result<()> {
        match key {
            "path" => self.path = Some(base.join(value.try_into::<PathBuf>()?)),
            "sha256" => self.pin = Some(hex::encode(super::sha256(value)?)),
            "params" => self.params = value.try_into()?,
            "param_files" => value.try_into::<ParamFiles>()?.add_to(&mut self.params, base)?,
            "powers" => self.grant.powers = value.try_into()?,
            "companion_models" => self.grant.companions = Some(value.try_into()?),
            _ => {
                let mut limits = Table::try_from(&self.limits)?;
                if limits.insert(key.to_owned(), value).is_none() {
                    limits.remove(key);
                    let keys = limits.keys().map(String::as_str).collect::<Vec<_>>();
                    bail!(
                        "unknown key, expected path, sha256, params, param_files, powers, companion_models, {}",
                        keys.join(", ")
                    );
                }
                self.limits = limits.try_into()?;
            }
        }
        Ok(())
    }
}

// By hand, because `#[serde(flatten)]` loses the place of an error.
impl<'de> Deserialize<'de> for Section {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Section {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a table with `allow`, `limits` and a table per plugin")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Name>()? {
            match key.get_ref().as_str() {
                "allow" => self.allow = Some(map.next_value()?),
                "limits" => self.limits = map.next_value()?,
                _ => self.tables.push((key, map.next_value()?)),
            }
        }
        Ok(self)
    }
}

// By hand too, for the message that a misspelt key under `[plugins]` gets.
impl<'de> Deserialize<'de> for PluginTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for PluginTable {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .write_str("a plugin's table. Anything else but `allow` and `limits` is an unknown key")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
