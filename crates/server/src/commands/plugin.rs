use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::catalog::Catalog;
use crate::config::Config;
use crate::native::plugins::PluginList;
use crate::terminal::printable;

#[derive(clap::Subcommand)]
pub enum Plugin {
    /// Show the bundled plugins, or those that a config file allows.
    List {
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        /// Print the response of /v1/plugins, with each plugin's params schema and SHA-256.
        #[arg(long)]
        json: bool,
    },
}

impl Plugin {
    pub fn run(self) -> Result<()> {
        let Self::List { config, json } = self;
        let catalog = Catalog::load(&Config::load(config.as_deref())?.plugins.allowed)?;
        let mut out = std::io::stdout().lock();
        if json {
            let list = PluginList::new(catalog.plugins.iter());
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&list)?)?);
        }
        let width = catalog.plugins.keys().map(String::len).max().unwrap_or(0);
        let one_line = |text: &str| printable(text).replace('\n', " ");
        for (name, plugin) in &catalog.plugins {
            let manifest = plugin.manifest();
            let (version, description) =
                (one_line(&manifest.version), one_line(&manifest.description));
            writeln!(out, "{name:width$}  {version}  {description}")?;
            let params = manifest.params_schema["properties"].as_object();
            for (param, schema) in params.into_iter().flatten() {
                let about = schema["description"].as_str().unwrap_or_default();
                writeln!(out, "{:width$}  - {}: {}", "", one_line(param), one_line(about))?;
            }
        }
        Ok(())
    }
}
