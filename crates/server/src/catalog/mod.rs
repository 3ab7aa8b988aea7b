//! The plugins that this process has loaded, by the name that clients use.

pub mod bundled;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use logitbox_sandbox::{Limits, MAX_PLUGIN_BYTES, Plugin, Sandbox};

use crate::config::{Grant, PluginConfig, Plugins};
use crate::home;

pub struct Catalog {
    pub sandbox: &'static Sandbox,
    pub plugins: BTreeMap<String, Plugin>,
    /// A plugin without one has no powers.
    pub grants: BTreeMap<String, Grant>,
    /// Bundled plugins whose names went to the operator's own, and which only a dialect's options
    /// reach. `None` for one that isn't allowed.
    pub displaced: BTreeMap<String, Option<Plugin>>,
    /// Bundled plugins that nothing has named yet. Each is compiled for its first request.
    pub deferred: BTreeSet<String>,
}

impl Catalog {
    pub fn load<'a>(
        configured: impl IntoIterator<Item = (&'a String, &'a PluginConfig)>,
    ) -> Result<Self> {
        let sandbox = home::sandbox()?;
        let (mut plugins, mut grants, mut deferred) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for (name, config) in configured {
            let (pin, limits) = (config.pin.as_deref(), config.limits.clone());
            let plugin = match &config.path {
                Some(path) => load_file(sandbox, path, pin, limits),
                None => load_bundled(sandbox, name, pin, limits),
            };
            let mut plugin = plugin.with_context(|| format!("cannot load the plugin `{name}`"))?;
            let fixed = plugin.fix_params(config.params.clone());
            fixed.with_context(|| format!("the `params` of [plugins.{name}] are refused"))?;
            plugins.insert(name.clone(), plugin);
            grants.insert(name.clone(), config.grant.clone());
            deferred.extend((!config.is_named).then(|| name.clone()));
        }
        Ok(Self { sandbox, plugins, grants, displaced: BTreeMap::new(), deferred })
    }

    /// All of a config's plugins, and the `files` that the command line allows.
    pub fn for_server(config: &Plugins, files: &[impl AsRef<Path>]) -> Result<Self> {
        let configured = || config.allowed.iter().chain(&config.reserved);
        let mut catalog = Self::load(configured())?;
        let mut own = BTreeSet::from_iter(
            configured().filter(|(_, own)| own.path.is_some()).map(|(name, _)| name.clone()),
        );
        for path in files.iter().map(AsRef::as_ref) {
            let plugin = catalog.load_file(path, &config.limits)?;
            let name = plugin.manifest().name.clone();
            // The file chose this name. Under another's, it would get the requests of a policy or an option.
            ensure!(
                !config.protected.contains(&name) && own.insert(name.clone()),
                "{} is named `{name}`, as another plugin is. To give it a name yourself, even that \
                 one, set `path` under [plugins.NAME] in the config",
                path.display()
            );
            catalog.deferred.remove(&name);
            catalog.grants.remove(&name);
            catalog.plugins.insert(name, plugin);
        }
        for name in
            own.into_iter().filter(|name| bundled::find(name).is_some_and(|ours| ours.shares_name))
        {
            let load = || load_bundled(catalog.sandbox, &name, None, config.limits.clone());
            let ours = config.allowed.contains_key(&name).then(load).transpose()?;
            catalog.displaced.insert(name, ours);
        }
        Ok(catalog)
    }

    /// Loads a file that was named on the command line, without listing it.
    pub fn load_file(&self, path: &Path, limits: &Limits) -> Result<Plugin> {
        load_file(self.sandbox, path, None, limits.clone()).context("cannot load the plugin")
    }
}

fn load_bundled(
    sandbox: &Sandbox,
    name: &str,
    pin: Option<&str>,
    limits: Limits,
) -> Result<Plugin> {
    let bundled = bundled::find(name).context("it is not bundled")?;
    Ok(sandbox.load_described(bundled.wasm, bundled.manifest, pin, limits)?)
}

fn load_file(sandbox: &Sandbox, path: &Path, pin: Option<&str>, limits: Limits) -> Result<Plugin> {
    let load = || anyhow::Ok(sandbox.load(&read_wasm(File::open(path)?)?, pin, limits)?);
    load().with_context(|| path.display().to_string())
}

/// Stops one byte past the limit, which is enough for the sandbox to refuse it.
pub fn read_wasm(source: impl Read) -> Result<Vec<u8>> {
    let mut wasm = Vec::new();
    source.take(MAX_PLUGIN_BYTES as u64 + 1).read_to_end(&mut wasm)?;
    Ok(wasm)
}
