use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use sha1::Sha1;
use sha2::{Digest, Sha256};
use url::Url;

use super::request::Failure;
use super::{Hub, RemoteFile, RepositoryFiles};
use crate::error::AtPath;
use crate::{Error, Reporter};

/// Broken connections in a row that brought nothing. Each goes on where the last broke off.
const FRUITLESS_ATTEMPTS: usize = 5;

const PAUSE: Duration = Duration::from_secs(1);

impl Hub {
    /// Downloads `files` into `folder`, and checks each one's size and hash.
    pub fn download(
        &self,
        listing: &RepositoryFiles,
        files: &[&RemoteFile],
        folder: &Path,
        progress: &dyn Reporter,
    ) -> Result<(), Error> {
        for remote in files {
            let (name, path) = (remote.local_name(), folder.join(remote.local_name()));
            let fail = |reason: &str| Error::hub(&listing.repository, format!("{name}: {reason}"));
            let place = listing.repository.split('/').chain(["resolve", &listing.revision]);
            let url = self.url(place.chain(remote.path.split('/')));
            fs::create_dir_all(path.parent().unwrap_or(folder)).at(folder)?;
            let mut file = OpenOptions::new().create(true).append(true).open(&path).at(&path)?;
            let (mut fruitless, mut furthest) = (0, 0);
            while let Err(failure) = self.complete(&url, remote, &mut file, progress).at(&path)? {
                let length = file.metadata().at(&path)?.len();
                fruitless = if length > furthest { 0 } else { fruitless + 1 };
                furthest = furthest.max(length);
                if !failure.is_broken_connection || fruitless == FRUITLESS_ATTEMPTS {
                    return Err(fail(&failure.reason));
                }
                tracing::warn!("{}; trying again", fail(&failure.reason));
                std::thread::sleep(PAUSE);
            }
            file.sync_all().at(&path)?;
            if !has_listed_hash(remote, &path).at(&path)? {
                fs::remove_file(&path).at(&path)?;
                return Err(fail("its hash is not the one that the hub lists"));
            }
        }
        Ok(())
    }

    /// Adds what `file` lacks. The outer error is the disk's, and the inner one the hub's.
    fn complete(
        &self,
        url: &Url,
        remote: &RemoteFile,
        file: &mut File,
        progress: &dyn Reporter,
    ) -> io::Result<Result<(), Failure>> {
        let mut length = file.metadata()?.len();
        if length >= remote.size {
            return Ok(Ok(()));
        }
        progress.begin(&format!("Downloading {}", remote.local_name()), remote.size);
        let response = match self.get(url, length) {
            Ok(response) => response,
            Err(failure) => return Ok(Err(failure)),
        };
        if response.status() != ureq::http::StatusCode::PARTIAL_CONTENT {
            length = 0;
            file.set_len(0)?;
        }
        progress.advance(length);
        let mut body = response.into_body().into_reader().take(remote.size - length);
        let mut buffer = vec![0; 1 << 18];
        while length < remote.size {
            let ended = || format!("it ended at {length} of {} bytes", remote.size);
            let count = match body.read(&mut buffer) {
                Ok(0) => return Ok(Err(Failure::broken(ended()))),
                Ok(count) => count,
                Err(error) => return Ok(Err(Failure::broken(error))),
            };
            file.write_all(&buffer[..count])?;
            length += count as u64;
            progress.advance(count as u64);
        }
        Ok(Ok(()))
    }
}

fn has_listed_hash(remote: &RemoteFile, path: &Path) -> io::Result<bool> {
    fn digest(mut hash: impl Digest + Write, path: &Path) -> io::Result<String> {
        io::copy(&mut File::open(path)?, &mut hash)?;
        Ok(hex::encode(hash.finalize()))
    }
    Ok(match &remote.lfs {
        Some(lfs) => digest(Sha256::new(), path)? == lfs.oid,
        None => {
            let git_blob = Sha1::new_with_prefix(format!("blob {}\0", remote.size));
            digest(git_blob, path)? == remote.oid
        }
    })
}
