//! Fetched and imported models on disk.
//!
//! Each is built in `NAME.partial` and renamed to `NAME` once it is whole and synced, so a folder
//! without that suffix is always complete. `NAME.lock` makes a second process wait for the first.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use sha2::{Digest, Sha256};

use crate::error::AtPath;
use crate::hub::Weights;
use crate::{Error, Hub, Reporter, Source, checksum, import};

const IMPORTED_FILE: &str = "model.gguf";

pub struct Store {
    root: PathBuf,
    hub: Hub,
}

impl Store {
    pub fn new(root: PathBuf, hub: Hub) -> Self {
        Self { root, hub }
    }

    /// The model's GGUF file, fetched or imported if need be. A stored one needs no network.
    pub fn resolve(&self, source: &Source, progress: &dyn Reporter) -> Result<PathBuf, Error> {
        match source {
            Source::Gguf(path) => Ok(path.clone()),
            Source::Folder(folder) => {
                let entry = self.root.join("imported").join(folder_key(folder)?);
                build_once(&entry, |partial| {
                    import::import(folder, &partial.join(IMPORTED_FILE), progress)
                })
            }
            Source::Hub { repository, quantisation } => {
                let variant = quantisation.as_deref().unwrap_or("default");
                let entry = self.root.join("hub").join(repository).join(variant);
                build_once(&entry, |partial| {
                    self.fetch(repository, quantisation.as_deref(), partial, progress)
                })
            }
        }
    }

    /// Like `resolve`, and refuses a stored model that is no longer as it was stored. This reads it all.
    pub fn resolve_checked(
        &self,
        source: &Source,
        progress: &dyn Reporter,
    ) -> Result<PathBuf, Error> {
        let first = self.resolve(source, progress)?;
        if let Some(entry) = first.parent().filter(|_| !matches!(source, Source::Gguf(_))) {
            files_with_extension(entry, "gguf")?.iter().try_for_each(|f| checksum::verify(f))?;
        }
        Ok(first)
    }

    fn fetch(
        &self,
        repository: &str,
        quantisation: Option<&str>,
        partial: &Path,
        progress: &dyn Reporter,
    ) -> Result<(), Error> {
        let listing = self.hub.list(repository)?;
        // Downloads go on where an earlier attempt stopped, but only within one revision.
        let downloads = partial.join(&listing.revision);
        remove_all_but(partial, &downloads)?;
        fs::create_dir_all(&downloads).at(&downloads)?;
        match listing.weights(quantisation)? {
            Weights::Gguf(files) => {
                self.hub.download(&listing, &files, &downloads, progress)?;
                for file in files {
                    let target = partial.join(file.name());
                    fs::rename(downloads.join(file.name()), &target).at(&target)?;
                }
            }
            Weights::Safetensors { metadata, tensors } => {
                self.hub.download(&listing, &metadata, &downloads, progress)?;
                import::check_supported(&downloads)?;
                self.hub.download(&listing, &tensors, &downloads, progress)?;
                import::import(&downloads, &partial.join(IMPORTED_FILE), progress)?;
            }
        }
        fs::remove_dir_all(&downloads).at(&downloads)
    }
}

fn build_once(
    entry: &Path,
    build: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<PathBuf, Error> {
    if !entry.exists() {
        let _lock = lock(&entry.with_added_extension("lock"))?;
        if !entry.exists() {
            let partial = entry.with_added_extension("partial");
            fs::create_dir_all(&partial).at(&partial)?;
            build(&partial)?;
            files_with_extension(&partial, "gguf")?.iter().try_for_each(|f| checksum::record(f))?;
            fs::rename(&partial, entry).at(entry)?;
        }
    }
    // The first part of a split model sorts first, and llama.cpp finds the others beside it.
    let first = files_with_extension(entry, "gguf")?.into_iter().next();
    first.ok_or_else(|| Error::malformed(entry, "the model is gone; delete this folder and retry"))
}

fn lock(path: &Path) -> Result<File, Error> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).at(folder)?;
    }
    let file = File::create(path).at(path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            tracing::info!("waiting for another process that is fetching this model");
            file.lock().at(path)?;
        }
        Err(TryLockError::Error(cause)) => return Err(cause).at(path),
    }
    Ok(file)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = fs::read_dir(folder).at(folder)?;
    let paths = entries.map(|entry| Ok(entry.at(folder)?.path()));
    let mut paths = paths.collect::<Result<Vec<_>, Error>>()?;
    paths.sort();
    Ok(paths)
}

pub(crate) fn files_with_extension(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, Error> {
    let mut paths = entries(folder)?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    Ok(paths)
}

fn remove_all_but(folder: &Path, keep: &Path) -> Result<(), Error> {
    for path in entries(folder)?.iter().filter(|path| *path != keep) {
        match path.is_dir() {
            true => fs::remove_dir_all(path).at(path)?,
            false => fs::remove_file(path).at(path)?,
        }
    }
    Ok(())
}

/// Changes when any file that the import reads does, without reading the weights.
fn folder_key(folder: &Path) -> Result<String, Error> {
    let folder = folder.canonicalize().at(folder)?;
    let mut inputs = files_with_extension(&folder, "safetensors")?;
    inputs.extend(import::METADATA_FILES.map(|name| folder.join(name)));
    let mut hash = Sha256::new();
    for path in inputs.iter().filter(|path| path.exists()) {
        let metadata = fs::metadata(path).at(path)?;
        let modified = metadata.modified().at(path)?.duration_since(UNIX_EPOCH);
        hash.update(path.as_os_str().as_encoded_bytes());
        hash.update(metadata.len().to_le_bytes());
        hash.update(modified.unwrap_or_default().as_nanos().to_le_bytes());
    }
    Ok(hex::encode(&hash.finalize()[..16]))
}
