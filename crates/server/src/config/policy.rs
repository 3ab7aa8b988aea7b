//! The entries of `[[policy]]`.

use anyhow::{Result, ensure};
use serde::Deserialize;
use toml::Spanned;

use super::param_files::ParamFiles;
use crate::catalog::bundled::{Duty, duty};

/// A plugin that runs on every request.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub plugin: Spanned<String>,
    #[serde(default)]
    pub params: serde_json::Map<String, serde_json::Value>,
    #[serde(default)]
    pub(super) param_files: ParamFiles,
    enabled: Option<bool>,
    /// The names of what its plugin's table sets for it: the fixed params, and `path`.
    #[serde(skip)]
    pub(super) from_table: Vec<String>,
}

impl Policy {
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    fn settings(&self) -> impl Iterator<Item = &String> {
        self.params.keys().chain(&self.from_table)
    }

    /// Whether what it bans depends on the text before, so that the output's start must be its own.
    pub fn looks_at_edges(&self) -> bool {
        let is_edgy = |name: &String| name == "whole_words" || name == "patterns";
        self.is_enabled()
            && duty(self.plugin.get_ref()) == Duty::Ban
            && self.settings().any(is_edgy)
    }

    /// A file that is cut short, as in the middle of a save, is often a valid config. So an entry
    /// or one of its params can't just be gone from one version to the next.
    pub fn check_succession(earlier: &[Self], later: &[Self]) -> Result<()> {
        for entry @ Self { plugin, .. } in earlier.iter().filter(|entry| entry.is_enabled()) {
            let count = |entries: &[Self], fits: &dyn Fn(&Self) -> bool| {
                entries
                    .iter()
                    .filter(|own| own.plugin.as_ref() == plugin.as_ref() && fits(own))
                    .count()
            };
            let is_off = |entry: &Self| !entry.is_enabled();
            let lifted = count(later, &is_off).saturating_sub(count(earlier, &is_off));
            let is_kept = |has: &dyn Fn(&Self) -> bool| {
                let is_in_force = |entry: &Self| entry.is_enabled() && has(entry);
                count(later, &is_in_force) + lifted >= count(earlier, &is_in_force)
            };
            ensure!(
                is_kept(&|_| true),
                "the policy `{plugin}` is missing. To lift it, keep its entry and add `enabled = false`"
            );
            for name in entry.settings() {
                ensure!(
                    is_kept(&|entry| entry.settings().any(|own| own == name)),
                    "the policy `{plugin}` no longer has `{name}`. Give it a value, or add \
                     `enabled = false` to its entry and write a new one"
                );
            }
        }
        Ok(())
    }
}
