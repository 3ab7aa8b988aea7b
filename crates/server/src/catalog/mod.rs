//! The plugins that this process has loaded, by the name that clients use.

pub mod bundled;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use logitbox_sandbox::{Limits, MAX_PLUGIN_BYTES, Plugin, Sandbox};

use crate::config::PluginConfig;
use crate::home;

pub struct Catalog {
    pub sandbox: &'static Sandbox,
    pub plugins: BTreeMap<String, Plugin>,
}

impl Catalog {
    pub fn load<'a>(
        configured: impl IntoIterator<Item = (&'a String, &'a PluginConfig)>,
    ) -> Result<Self> {
        let sandbox = home::sandbox()?;
        let mut plugins = BTreeMap::new();
        for (name, config) in configured {
            let (pin, limits) = (config.pin.as_deref(), config.limits.clone());
            let plugin = match &config.path {
                Some(path) => load_file(sandbox, path, pin, limits),
                None => (bundled::find(name).context("it is not bundled"))
                    .and_then(|wasm| Ok(sandbox.load(wasm, pin, limits)?)),
            };
            let mut plugin = plugin.with_context(|| format!("cannot load the plugin `{name}`"))?;
            let fixed = plugin.fix_params(config.params.clone());
            fixed.with_context(|| format!("the `params` of [plugins.{name}] are refused"))?;
            plugins.insert(name.clone(), plugin);
        }
        Ok(Self { sandbox, plugins })
    }

    /// Loads a file that was named on the command line, without listing it.
    pub fn load_file(&self, path: &Path, limits: &Limits) -> Result<Plugin> {
        load_file(self.sandbox, path, None, limits.clone()).context("cannot load the plugin")
    }
}

fn load_file(sandbox: &Sandbox, path: &Path, pin: Option<&str>, limits: Limits) -> Result<Plugin> {
    let load = || {
        // One byte past the limit is enough for the sandbox to refuse it.
        let mut wasm = Vec::new();
        File::open(path)?.take(MAX_PLUGIN_BYTES as u64 + 1).read_to_end(&mut wasm)?;
        anyhow::Ok(sandbox.load(&wasm, pin, limits)?)
    };
    load().with_context(|| path.display().to_string())
}
