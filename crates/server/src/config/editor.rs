//! Changes a config file, and keeps its comments and its layout.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use atomic_write_file::AtomicWriteFile;
use logitbox_sandbox::Power;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::Config;

const BOM: &str = "\u{feff}";

pub struct Editor {
    path: PathBuf,
    text: String,
    document: DocumentMut,
}

impl Editor {
    /// A file that isn't there is empty.
    pub fn open(path: &Path) -> Result<Self> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text?,
        };
        let document: DocumentMut = text.trim_start_matches(BOM).parse()?;
        Ok(Self { path: path.to_owned(), text, document })
    }

    /// As it now stands.
    pub fn config(&self) -> Result<Config> {
        Config::parse(&self.text, self.path.parent().unwrap_or(Path::new("")))
    }

    /// Whether the plugin has a table, and what that pins. The config needn't be valid yet.
    pub fn pin_of(&self, name: &str) -> Option<Option<String>> {
        let pin = self.document.get("plugins")?.get(name)?.get("sha256");
        Some(pin.and_then(|pin| pin.as_str()).map(str::to_lowercase))
    }

    pub fn is_policy(&self, name: &str) -> bool {
        // An index reaches into both `[[policy]]` and an inline list.
        let mut entries = (0usize..).map_while(|index| self.document.get("policy")?.get(index));
        entries.any(|entry| entry.get("plugin").and_then(|own| own.as_str()) == Some(name))
    }

    /// Writes the plugin's table, and adds it to any `allow`. A policy's plugin may be kept from
    /// clients on purpose, so it is left as it is there.
    pub fn enter_plugin(
        &mut self,
        name: &str,
        path: &str,
        pin: &str,
        powers: Option<&[Power]>,
    ) -> Result<()> {
        let is_policy = self.is_policy(name);
        let plugins = table_in(self.document.as_table_mut(), "plugins")?;
        if let Some(allow) = plugins.get_mut("allow").and_then(Item::as_array_mut)
            && !is_policy
            && allow.iter().all(|listed| listed.as_str() != Some(name))
        {
            append(allow, name);
        }
        let entry = table_in(plugins, name)?;
        set(entry, "path", path.into());
        set(entry, "sha256", pin.into());
        if let Some(powers) = powers {
            set(entry, "powers", Value::from_iter(powers.iter().map(|power| power.name())));
        }
        let mark = if self.text.starts_with(BOM) { BOM } else { "" };
        let line_end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let text = self.document.to_string().replace("\r\n", "\n").replace('\n', line_end);
        self.text = format!("{mark}{text}");
        Ok(())
    }

    /// All at once, since a server may read it at any time. A link stays a link.
    pub fn save(&self) -> Result<()> {
        let target = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let mut file = AtomicWriteFile::open(target)?;
        file.write_all(self.text.as_bytes())?;
        Ok(file.commit()?)
    }
}

fn table_in<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    let table = parent.get_mut(key).and_then(Item::as_table_like_mut);
    table.with_context(|| format!("`{key}` is not a table"))
}

/// Keeps a comment beside the old value.
fn set(table: &mut dyn TableLike, key: &str, mut value: Value) {
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => _ = table.insert(key, Item::Value(value)),
    }
}

/// In a list with a line for each name, it gets a line too, below any comment on the last.
fn append(list: &mut Array, name: &str) {
    let text = |raw: Option<&toml_edit::RawString>| {
        raw.and_then(|raw| raw.as_str()).unwrap_or_default().to_owned()
    };
    let trailing = text(Some(list.trailing()));
    let Some(last) = list.iter_mut().last() else { return list.push(name) };
    let (before, after) = (text(last.decor().prefix()), text(last.decor().suffix()) + &trailing);
    let (Some((_, indent)), Some((comment, closing))) =
        (before.rsplit_once('\n'), after.rsplit_once('\n'))
    else {
        return list.push(name);
    };
    last.decor_mut().set_suffix("");
    list.push_formatted(Value::from(name).decorated(format!("{comment}\n{indent}"), ""));
    list.set_trailing(format!("\n{closing}"));
}
