//! The stored models by name.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::{NAME_FILE, ORIGIN_FILE, Store, UNTAGGED, entry};
use crate::error::AtPath;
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
        let models = self.list()?;
        models.iter().find(|model| model.answers_to(name)).cloned().ok_or_else(|| {
            let stored = Vec::from_iter(models.iter().map(|model| model.name.as_str())).join(", ");
            let stored = if stored.is_empty() { "nothing".into() } else { stored };
            Error::NotStored { name: name.to_owned(), stored }
        })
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

    fn imported(&self) -> Result<Vec<StoredModel>, Error> {
        let read = |entry: PathBuf| {
            let unnamed = format!("imported-{:.12}", files::name(&entry));
            StoredModel::read(fs::read_to_string(entry.join(NAME_FILE)).unwrap_or(unnamed), entry)
        };
        Ok(folders(&self.root.join("imported"))?.into_iter().filter_map(read).collect())
    }

    /// A new version of a folder takes the name of the last. A name never passes to another folder.
    pub(super) fn name_import(
        &self,
        folder: &Path,
        tag: Option<&str>,
        partial: &Path,
    ) -> Result<(), Error> {
        let folder = folder.canonicalize().at(folder)?;
        let suffix = tag.map(|tag| format!(":{tag}")).unwrap_or_default();
        let origin = Sha256::new_with_prefix(folder.as_os_str().as_encoded_bytes());
        let origin = hex::encode(origin.chain_update(&suffix).finalize());
        let (mut stored, stem) = (self.imported()?, folder_name(&folder));
        let is_earlier = |model: &mut StoredModel| {
            fs::read_to_string(model.entry.join(ORIGIN_FILE)).is_ok_and(|own| own == origin)
        };
        let earlier = stored.extract_if(.., is_earlier).next();
        let name = match &earlier {
            Some(earlier) => earlier.name.clone(),
            None if stored.iter().all(|other| other.name != format!("{stem}{suffix}")) => {
                format!("{stem}{suffix}")
            }
            None => format!("{stem}-{origin:.6}{suffix}"),
        };
        tracing::info!("the store lists it as {name:?}");
        for (file, content) in [(NAME_FILE, name), (ORIGIN_FILE, origin)] {
            fs::write(partial.join(file), content).at(partial)?;
            earlier
                .iter()
                .try_for_each(|old| fs::remove_file(old.entry.join(file)).at(&old.entry))?;
        }
        Ok(())
    }
}

/// `huggingface_hub` keeps a model in `models--owner--name/snapshots/COMMIT`.
fn folder_name(folder: &Path) -> String {
    let cached = folder.ancestors().nth(2).map(files::name).filter(|n| n.starts_with("models--"));
    cached
        .and_then(|name| Some(name.rsplit_once("--")?.1.to_owned()))
        .unwrap_or(files::name(folder))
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
        path.is_file()
            && ([NAME_FILE, ORIGIN_FILE].contains(&&*name)
                || name.starts_with('.')
                || checksum::covers(path))
    };
    match files::entries(entry)?.iter().find(|path| !is_ours(path)) {
        Some(path) => Err(Error::malformed(path, "logitbox didn't write this; move it away first")),
        None => Ok(()),
    }
}
