use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use crate::api::plugins::PluginList;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::terminal::{print_json, printable};

#[derive(clap::Args)]
pub struct List {
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the response of /v1/plugins, with each plugin's params schema and SHA-256.
    #[arg(long)]
    json: bool,
    /// Print a section of a manual for each.
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl List {
    pub fn run(self) -> Result<()> {
        let catalog = Catalog::load(&Config::load(self.config.as_deref())?.plugins.allowed)?;
        if self.json {
            return print_json(&PluginList::new(catalog.plugins.iter()));
        }
        let mut out = std::io::stdout().lock();
        let width = catalog.plugins.keys().map(String::len).max().unwrap_or(0);
        for (name, plugin) in &catalog.plugins {
            let (manifest, schema) = (plugin.manifest(), plugin.open_params_schema());
            let (version, description) =
                (one_line(&manifest.version), one_line(&manifest.description));
            let has_params = schema["properties"].as_object().is_some_and(|all| !all.is_empty());
            match self.markdown {
                true if !has_params => {
                    writeln!(out, "\n## `{name}`\n\n{description} It has no params.")?
                }
                true => writeln!(
                    out,
                    "\n## `{name}`\n\n{description}\n\n| Param | Takes | Default | Meaning |\n|---|---|---|---|"
                )?,
                false => writeln!(out, "{name:width$}  {version}  {description}")?,
            }
            for (param, own) in schema["properties"].as_object().into_iter().flatten() {
                let about = one_line(own["description"].as_str().unwrap_or_default());
                if !self.markdown {
                    writeln!(out, "{:width$}  - {}: {about}", "", one_line(param))?;
                    continue;
                }
                let default = match &own["default"] {
                    _ if schema["required"]
                        .as_array()
                        .is_some_and(|names| names.contains(&Value::from(&**param))) =>
                    {
                        "required".into()
                    }
                    Value::Null => String::new(),
                    // The default of an `f32` has digits that its author never wrote.
                    value if own["format"] == "float" => {
                        format!("`{:?}`", value.as_f64().unwrap_or_default() as f32)
                    }
                    value => format!("`{value}`"),
                };
                let cells = [format!("`{param}`"), takes(own, &schema), default, about];
                writeln!(
                    out,
                    "| {} |",
                    cells.map(|cell| one_line(&cell).replace('|', "\\|")).join(" | ")
                )?;
            }
        }
        Ok(())
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

/// A schema's type and bounds, in words.
fn takes(schema: &Value, root: &Value) -> String {
    if let Some(target) = schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?))
    {
        return takes(target, root);
    }
    if let Some(choices) = schema["anyOf"].as_array() {
        let choices = choices.iter().map(|choice| takes(choice, root));
        return Vec::from_iter(choices.filter(|words| !words.is_empty())).join(" or ");
    }
    let types =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let types = types.iter().filter_map(Value::as_str).filter(|&name| name != "null");
    let types = types.map(|name| match name {
        "array" => {
            let item = takes(&schema["items"], root);
            let (kind, bounds) = item.split_at(item.find(',').unwrap_or(item.len()));
            format!("list of {kind}s{bounds}")
        }
        name => name.into(),
    });
    let signs =
        [("minimum", "≥"), ("exclusiveMinimum", ">"), ("maximum", "≤"), ("exclusiveMaximum", "<")];
    let bounds = signs
        .iter()
        .filter_map(|(keyword, sign)| Some(format!(", {sign} {}", schema[keyword].as_f64()?)));
    types.collect::<Vec<_>>().join(" or ") + &bounds.collect::<String>()
}
