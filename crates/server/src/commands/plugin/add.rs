//! `logitbox plugin add`: from an author's file to an operator's config.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use logitbox_sandbox::{Limits, Manifest, Plugin, Power};

use super::listed;
use crate::catalog::{Catalog, bundled, read_wasm};
use crate::config::{Editor, Plugins};
use crate::home;
use crate::service::Service;
use crate::terminal::printable;

/// Beside the config, and not in the cache, which may be cleared.
const FOLDER: &str = "plugins";

/// Of its hash, in a stored file's name. A new version then never overwrites one that a config names.
const HASH_DIGITS: usize = 12;

#[derive(clap::Args)]
pub struct Add {
    /// A .wasm file, or an http:// or https:// address of one.
    #[arg(value_name = "FILE|URL")]
    source: String,
    /// The config file to enter it in. It is made if there is none.
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// What clients are to call it [default: the name in its manifest].
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Refuse the file unless it has this hash.
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
    /// The powers to grant it [default: none, or those that its entry has].
    #[arg(long, value_name = "POWER,…", value_delimiter = ',', num_args = 0..=1)]
    #[arg(value_parser = parse_power)]
    powers: Option<Vec<Power>>,
    /// Put it in the place of the plugin that has its name, and keep that entry's other settings.
    #[arg(long)]
    replace: bool,
}

fn parse_power(name: &str) -> Result<Power, String> {
    let known = Power::ALL.into_iter().find(|power| power.name() == name.trim());
    known.ok_or_else(|| format!("the powers are {}", listed(&Power::ALL)))
}

impl Add {
    pub fn run(self) -> Result<()> {
        let in_config = || format!("config file {}", self.config.display());
        let mut editor = Editor::open(&self.config).with_context(in_config)?;
        // A config that names the plugin already is valid only once it has the entry.
        let limits = editor.config().map(|config| config.plugins.limits).unwrap_or_default();
        let (wasm, plugin) = self.load(limits).with_context(|| printable(&self.source))?;
        let name = self.name_for(&plugin, &editor)?;

        let path = format!("{FOLDER}/{name}-{}.wasm", &plugin.sha256()[..HASH_DIGITS]);
        let entered = editor.enter_plugin(name, &path, &plugin.sha256(), self.powers.as_deref());
        let after = entered.and_then(|()| editor.config()).with_context(in_config)?;
        let stored = self.config.with_file_name(&path);
        let is_new = !stored.exists();
        store(&wasm, &stored).with_context(|| format!("cannot write {}", stored.display()))?;
        // All that a server checks before it loads a model, such as the params of a policy.
        let catalog = Catalog::for_server(&after.plugins, &[] as &[&Path]);
        let checked = catalog.and_then(|catalog| Service::new(&after, catalog));
        let saved = checked.and_then(|_| editor.save()).with_context(in_config);
        saved.inspect_err(|_| _ = is_new.then(|| fs::remove_file(&stored)))?;
        self.report(&plugin, name, &stored, &after.plugins)
    }

    fn load(&self, limits: Limits) -> Result<(Vec<u8>, Plugin)> {
        let scheme = self.source.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        let wasm = match scheme.as_deref() {
            Some("http" | "https") => {
                read_wasm(logitbox_models::download(&self.source).map_err(anyhow::Error::msg)?)?
            }
            _ => read_wasm(File::open(&self.source)?)?,
        };
        let plugin = home::sandbox()?.load(&wasm, self.sha256.as_deref().map(str::trim), limits)?;
        Ok((wasm, plugin))
    }

    /// A file chooses its own name. Under another's, it would get that one's requests.
    fn name_for<'a>(&'a self, plugin: &'a Plugin, editor: &Editor) -> Result<&'a str> {
        let name = self.name.as_ref().unwrap_or(&plugin.manifest().name);
        Manifest::check_name(name).map_err(anyhow::Error::msg)?;
        ensure!(
            !["allow", "limits"].contains(&&**name),
            "`{name}` is a setting of [plugins]; give the plugin another --name"
        );
        let obstacle = match (editor.pin_of(name), bundled::find(name)) {
            _ if self.replace => None,
            (Some(pin), _) if pin == Some(plugin.sha256()) => None,
            (Some(_), _) => Some("the config has a plugin"),
            (None, Some(ours))
                if ours.shares_name && self.name.is_some() && !editor.is_policy(name) =>
            {
                None
            }
            (None, Some(_)) => Some("there is a bundled plugin"),
            (None, None) => None,
        };
        if let Some(obstacle) = obstacle {
            bail!(
                "{obstacle} `{name}` already. Give this one another --name, or --replace that one"
            );
        }
        Ok(name)
    }

    fn report(&self, plugin: &Plugin, name: &str, stored: &Path, after: &Plugins) -> Result<()> {
        let (mut out, Manifest { version, description, .. }) =
            (std::io::stdout().lock(), plugin.manifest());
        let about = printable(&format!("{version}  {description}")).replace('\n', " ");
        writeln!(out, "plugin    {name} {about}")?;
        writeln!(out, "sha256    {}", plugin.sha256())?;
        writeln!(out, "stored    {}", stored.display())?;
        let or_none = |powers: String| if powers.is_empty() { "no powers".into() } else { powers };
        let entry = after.allowed.get(name).or(after.reserved.get(name));
        let granted = entry.map(|entry| entry.grant.powers.clone()).unwrap_or_default();
        writeln!(out, "asks for  {}", or_none(listed(plugin.powers())))?;
        writeln!(out, "granted   {}\n", or_none(listed(&granted)))?;
        if !plugin.powers().is_subset(&granted) {
            let all = listed(plugin.powers()).replace(' ', "");
            writeln!(
                out,
                "A request fails if the plugin uses a power that it lacks. To grant all, add --powers {all}"
            )?;
        }
        if bundled::find(name).is_some() {
            writeln!(out, "It takes the place of the bundled `{name}`.")?;
        }
        if after.policy.iter().any(|entry| entry.is_enabled() && entry.plugin.get_ref() == name) {
            writeln!(out, "The policy runs it on every request.")?;
        }
        let config = self.config.display();
        Ok(writeln!(out, "It is in {config}, which a running server reads again on SIGHUP.")?)
    }
}

fn store(wasm: &[u8], path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = atomic_write_file::AtomicWriteFile::open(path)?;
    file.write_all(wasm)?;
    file.commit()
}
