//! The stored models by name.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{NAME_FILE, Store, UNTAGGED, entry};
use crate::source::split_off;
use crate::{Error, HubId, Source, checksum, files};

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct StoredModel {
    /// Its Hugging Face id, or the name of the folder that it was imported from.
    pub name: String,
    /// The first, if it is split.
    pub file: PathBuf,
    /// Of all its parts.
    pub bytes: u64,
    pub modified: SystemTime,
    entry: PathBuf,
}

impl StoredModel {
    pub fn source(&self) -> Source {
        Source::Stored(self.entry.clone())
    }

    /// In any spelling of its id.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || HubId::parse(name).is_some_and(|id| id.to_string() == self.name)
    }

    /// `None` unless the entry is complete.
    fn read(name: String, entry: PathBuf) -> Option<Self> {
        let parts = files::with_extension(&entry, "gguf").ok()?;
        let file = parts.first().filter(|_| entry.extension().is_none())?.clone();
        let bytes = parts.iter().flat_map(fs::metadata).map(|part| part.len()).sum();
        Some(Self { name, modified: file.metadata().ok()?.modified().ok()?, file, bytes, entry })
    }
}

impl Store {
    /// In the order of their names.
    pub fn list(&self) -> Result<Vec<StoredModel>, Error> {
        let mut models = self.imported()?;
        for owner in folders(&self.root.join("hub"))? {
            for repository in folders(&owner)? {
                let name = format!("{}/{}", files::name(&owner), files::name(&repository));
                let read = |entry: PathBuf| {
                    StoredModel::read(hub_id(&name, &files::name(&entry)).to_string(), entry)
                };
                models.extend(folders(&repository)?.into_iter().filter_map(read));
            }
        }
        models.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(models)
    }

    pub fn find(&self, name: &str) -> Result<StoredModel, Error> {
        let found = self.list()?.into_iter().find(|model| model.answers_to(name));
        found.ok_or_else(|| Error::NotStored(name.to_owned()))
    }

    /// Deletes all of these or, if one is refused, none. An unfinished download counts as stored.
    pub fn remove(&self, names: &[String]) -> Result<(), Error> {
        let entry_of = |name: &String| match self.find(name) {
            Ok(model) => check_all_is_ours(&model.entry).map(|()| model.entry),
            Err(error) => {
                let entry = HubId::parse(name).map(|id| self.hub_entry(&id));
                entry.filter(|entry| !entry.exists() && entry::partial(entry).exists()).ok_or(error)
            }
        };
        let entries = names.iter().map(entry_of).collect::<Result<Vec<_>, _>>()?;
        entries.iter().try_for_each(|entry| entry::remove(&self.root, entry))
    }

    /// The newest import of a folder has its name. The others go by their entries' names.
    fn imported(&self) -> Result<Vec<StoredModel>, Error> {
        let read = |entry: PathBuf| {
            StoredModel::read(format!("imported-{:.12}", files::name(&entry)), entry)
        };
        let entries = folders(&self.root.join("imported"))?;
        let mut models = Vec::from_iter(entries.into_iter().filter_map(read));
        models.sort_by_key(|model| Reverse(model.modified));
        let mut taken = HashSet::new();
        for model in &mut models {
            let name = fs::read_to_string(model.entry.join(NAME_FILE)).ok();
            if let Some(name) = name.filter(|name| !name.is_empty() && taken.insert(name.clone())) {
                model.name = name;
            }
        }
        Ok(models)
    }
}

/// The reverse of `Store::hub_entry`.
fn hub_id(repository: &str, variant: &str) -> HubId {
    let (tag, revision) = split_off(variant, '@');
    HubId {
        repository: repository.to_owned(),
        revision: revision.map(|escaped| escaped.replace("%2F", "/").replace("%2E", ".")),
        tag: (tag != UNTAGGED).then(|| tag.to_owned()),
    }
}

/// Another process may be removing `parent`.
fn folders(parent: &Path) -> Result<Vec<PathBuf>, Error> {
    match files::entries(parent) {
        Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::NotFound => {
            Ok(Vec::new())
        }
        entries => Ok(entries?.into_iter().filter(|path| path.is_dir()).collect()),
    }
}

/// Hidden files are a file manager's.
fn check_all_is_ours(entry: &Path) -> Result<(), Error> {
    let is_ours = |path: &PathBuf| {
        let name = files::name(path);
        path.is_file() && (name == NAME_FILE || name.starts_with('.') || checksum::covers(path))
    };
    match files::entries(entry)?.iter().find(|path| !is_ours(path)) {
        Some(path) => Err(Error::malformed(path, "logitbox didn't write this; move it away first")),
        None => Ok(()),
    }
}
