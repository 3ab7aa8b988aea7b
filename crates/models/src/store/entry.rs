//! How an entry comes and goes.
//!
//! Each is built in `NAME.partial` and renamed to `NAME` once it is whole and synced, so a folder
//! without that suffix is always complete. `NAME.lock` makes a second process wait for the first.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::AtPath;
use crate::{Error, checksum, files};

pub(super) fn partial(entry: &Path) -> PathBuf {
    entry.with_added_extension("partial")
}

pub(super) fn build_once(
    root: &Path,
    entry: &Path,
    build: impl FnOnce(&Path) -> Result<(), Error>,
) -> Result<(), Error> {
    if entry.exists() {
        return Ok(());
    }
    let (_lock, partial) = (Lock::take(root, entry)?, partial(entry));
    if entry.exists() {
        return Ok(());
    }
    fs::create_dir_all(&partial).at(&partial)?;
    // A failure to tidy up must not hide the failure that matters.
    build(&partial).inspect_err(|error| match error {
        Error::Unsupported(_) | Error::UnknownFileType(_) | Error::Malformed { .. } => {
            _ = fs::remove_dir_all(&partial)
        }
        _ => remove_what_is_empty(&partial),
    })?;
    files::with_extension(&partial, "gguf")?.iter().try_for_each(|f| checksum::record(f))?;
    fs::rename(&partial, entry).at(entry)
}

/// With what an interrupted download left. Where it is a link, only the link goes.
pub(super) fn remove(root: &Path, entry: &Path) -> Result<(), Error> {
    let (_lock, partial) = (Lock::take(root, entry)?, partial(entry));
    let unless_absent = |result: io::Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other.at(entry),
    };
    unless_absent(fs::remove_dir_all(&partial))?;
    unless_absent(fs::rename(entry, &partial))?;
    unless_absent(fs::remove_dir_all(&partial))
}

pub(super) fn remove_all_but(folder: &Path, keep: &Path) -> Result<(), Error> {
    for path in files::entries(folder)?.iter().filter(|path| *path != keep) {
        match path.is_dir() {
            true => fs::remove_dir_all(path).at(path)?,
            false => fs::remove_file(path).at(path)?,
        }
    }
    Ok(())
}

fn remove_what_is_empty(path: &Path) {
    if let Ok(entries) = files::entries(path) {
        entries.iter().for_each(|entry| remove_what_is_empty(entry));
        let _ = fs::remove_dir(path);
    } else if path.metadata().is_ok_and(|file| file.len() == 0) {
        let _ = fs::remove_file(path);
    }
}

/// When it is dropped, its file goes, and so do the folders that then hold nothing.
struct Lock<'a> {
    root: &'a Path,
    path: PathBuf,
    _file: File,
}

impl<'a> Lock<'a> {
    fn take(root: &'a Path, entry: &Path) -> Result<Self, Error> {
        let (path, folder) = (entry.with_added_extension("lock"), entry.parent().unwrap_or(root));
        loop {
            fs::create_dir_all(folder).at(folder)?;
            let file = match File::create(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound && !folder.exists() => continue,
                other => other.at(&path)?,
            };
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    tracing::info!("waiting for another process that is fetching this model");
                    file.lock().at(&path)?;
                }
                Err(TryLockError::Error(cause)) => return Err(cause).at(&path),
            }
            // The last holder deleted its file, and a lock on that one keeps nobody out.
            let held = file.metadata().at(&path)?.ino();
            if path.metadata().is_ok_and(|current| current.ino() == held) {
                return Ok(Self { root, path, _file: file });
            }
        }
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let mut folders = self.path.ancestors().skip(1).take_while(|folder| *folder != self.root);
        let _ = folders.try_for_each(fs::remove_dir);
    }
}
