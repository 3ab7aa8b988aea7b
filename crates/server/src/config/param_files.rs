//! Params whose values are in files, such as a steering vector or a list of words.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

/// Every request that uses the file is given a copy of it.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct ParamFiles(BTreeMap<String, PathBuf>);

impl ParamFiles {
    pub fn add_to(&self, params: &mut Map<String, Value>, base: &Path) -> Result<()> {
        for (name, path) in &self.0 {
            let path = base.join(path);
            let value = read(&path).with_context(|| format!("the file {}", path.display()))?;
            let earlier = params.insert(name.clone(), value);
            ensure!(earlier.is_none(), "`{name}` is in both `params` and `param_files`");
        }
        Ok(())
    }
}

/// A `.json` file is the value, and any other is a list with a text on each line.
fn read(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is over the limit of {} MB", MOST_BYTES >> 20);
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8; save it in that encoding")?;
    let text = text.trim_start_matches('\u{feff}');
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
        return serde_json::from_str(text).context("it is not JSON");
    }
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    let lines = Vec::from_iter(lines);
    // As in the middle of a save, when a reload would lift every ban on the list.
    ensure!(!lines.is_empty(), "it is empty");
    Ok(lines.into())
}
