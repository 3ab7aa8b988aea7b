//! Fetched and imported models on disk. Each has a folder, its *entry*.

mod entry;
mod inventory;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

pub use inventory::StoredModel;
use sha2::{Digest, Sha256};

use crate::error::AtPath;
use crate::hub::Weights;
use crate::{Error, Hub, HubId, Reporter, Source, checksum, files, import};

const IMPORTED_FILE: &str = "model.gguf";

/// In the entry of an imported folder: the name that it is listed under.
const NAME_FILE: &str = "name";

/// Beside it: a hash of that folder's path, which tells a new version from another folder of that name.
const ORIGIN_FILE: &str = "origin";

/// The entry of an id without a tag.
const UNTAGGED: &str = "default";

pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    /// The model's GGUF file, fetched or imported if need be. A stored one needs no network.
    pub fn resolve(&self, source: &Source, progress: &dyn Reporter) -> Result<PathBuf, Error> {
        let entry = match source {
            Source::Gguf(path) => return Ok(path.clone()),
            Source::Stored(entry) => entry.clone(),
            Source::Folder(folder, tag) => {
                let entry = self.folder_entry(folder, tag.as_deref())?;
                entry::build_once(&self.root, &entry, |partial| {
                    import::import(folder, tag.as_deref(), &partial.join(IMPORTED_FILE), progress)?;
                    self.name_import(folder, tag.as_deref(), partial)
                })?;
                entry
            }
            Source::Hub(id) => {
                let entry = self.hub_entry(id);
                entry::build_once(&self.root, &entry, |partial| fetch(id, partial, progress))?;
                entry
            }
        };
        // The first part of a split model sorts first, and llama.cpp finds the others beside it.
        let first = files::with_extension(&entry, "gguf")?.into_iter().next();
        first.ok_or(Error::malformed(&entry, "the model is gone; delete this folder and retry"))
    }

    /// Like `resolve`, and refuses a stored model that is no longer as it was stored. This reads it all.
    pub fn resolve_checked(
        &self,
        source: &Source,
        progress: &dyn Reporter,
    ) -> Result<PathBuf, Error> {
        let first = self.resolve(source, progress)?;
        if let Some(entry) = first.parent().filter(|_| !matches!(source, Source::Gguf(_))) {
            files::with_extension(entry, "gguf")?.iter().try_for_each(|f| checksum::verify(f))?;
        }
        Ok(first)
    }

    /// A revision is escaped, so that the entry is one folder and has no extension.
    fn hub_entry(&self, id: &HubId) -> PathBuf {
        let mut variant = id.tag.clone().unwrap_or(UNTAGGED.into());
        if let Some(revision) = &id.revision {
            variant += &format!("@{}", revision.replace('/', "%2F").replace('.', "%2E"));
        }
        self.root.join("hub").join(&id.repository).join(variant)
    }

    /// It changes when any file that the import reads does, without reading the weights.
    fn folder_entry(&self, folder: &Path, tag: Option<&str>) -> Result<PathBuf, Error> {
        let folder = folder.canonicalize().at(folder)?;
        let mut inputs = files::with_extension(&folder, "safetensors")?;
        inputs.extend(import::METADATA_FILES.map(|name| folder.join(name)));
        let mut hash = Sha256::new_with_prefix(tag.unwrap_or_default());
        for path in inputs.iter().filter(|path| path.exists()) {
            let metadata = fs::metadata(path).at(path)?;
            let modified = metadata.modified().at(path)?.duration_since(UNIX_EPOCH);
            hash.update(path.as_os_str().as_encoded_bytes());
            hash.update(metadata.len().to_le_bytes());
            hash.update(modified.unwrap_or_default().as_nanos().to_le_bytes());
        }
        Ok(self.root.join("imported").join(hex::encode(&hash.finalize()[..16])))
    }
}

fn fetch(id: &HubId, partial: &Path, progress: &dyn Reporter) -> Result<(), Error> {
    let hub = Hub::from_env().map_err(|reason| Error::hub(&id.repository, reason))?;
    let listing = hub.list(id)?;
    // Downloads go on where an earlier attempt stopped, but only within one revision.
    let downloads = partial.join(listing.revision.replace('/', "%2F"));
    entry::remove_all_but(partial, &downloads)?;
    let tag = id.tag.as_deref();
    match listing.weights(tag)? {
        Weights::Gguf(parts) => {
            hub.download(&listing, &parts, &downloads, progress)?;
            for part in parts {
                let target = partial.join(part.local_name());
                fs::rename(downloads.join(part.local_name()), &target).at(&target)?;
            }
        }
        Weights::Safetensors { metadata, tensors } => {
            hub.download(&listing, &metadata, &downloads, progress)?;
            import::check_supported(&downloads, tag)?;
            hub.download(&listing, &tensors, &downloads, progress)?;
            import::import(&downloads, tag, &partial.join(IMPORTED_FILE), progress)?;
        }
    }
    fs::remove_dir_all(&downloads).at(&downloads)
}
