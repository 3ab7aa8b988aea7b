use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Hub, RemoteFile, RepositoryFiles, failure};
use crate::error::AtPath;
use crate::{Error, Reporter};

/// Connections for one file. Each goes on where the last broke off.
const ATTEMPTS: usize = 3;

impl Hub {
    /// Downloads `files` into `folder`, and checks each one's size and hash.
    pub(crate) fn download(
        &self,
        listing: &RepositoryFiles,
        files: &[&RemoteFile],
        folder: &Path,
        progress: &dyn Reporter,
    ) -> Result<(), Error> {
        for remote in files {
            let path = folder.join(remote.name());
            let mut attempts = 1..=ATTEMPTS;
            while let Err(error) = self.complete(listing, remote, &path, progress) {
                let again = matches!(error, Error::Hub { .. }) && attempts.next() < Some(ATTEMPTS);
                if !again {
                    return Err(error);
                }
                tracing::warn!("{error}; trying again");
            }
        }
        Ok(())
    }

    /// Adds what `path` lacks, then checks all of it.
    fn complete(
        &self,
        listing: &RepositoryFiles,
        remote: &RemoteFile,
        path: &Path,
        progress: &dyn Reporter,
    ) -> Result<(), Error> {
        progress.begin(&format!("Downloading {}", remote.name()), remote.size);
        let fail = |reason| failure(&listing.repository, format!("{}: {reason}", remote.name()));
        let mut options = OpenOptions::new();
        let mut file = options.create(true).append(true).open(path).at(path)?;
        let mut length = file.metadata().at(path)?.len();
        if length < remote.size {
            let url = self.url(listing, remote).map_err(fail)?;
            let response = self.get(&url, length).map_err(fail)?;
            if response.status() != ureq::http::StatusCode::PARTIAL_CONTENT {
                length = 0;
                file.set_len(0).at(path)?;
            }
            progress.advance(length);
            let mut body = response.into_body().into_reader().take(remote.size - length);
            let mut buffer = vec![0; 1 << 18];
            while length < remote.size {
                let count = body.read(&mut buffer).map_err(|e| fail(e.to_string()))?;
                if count == 0 {
                    return Err(fail(format!("it ended at {length} of {} bytes", remote.size)));
                }
                file.write_all(&buffer[..count]).at(path)?;
                length += count as u64;
                progress.advance(count as u64);
            }
        }
        file.sync_all().at(path)?;
        if !has_listed_hash(remote, path).at(path)? {
            fs::remove_file(path).at(path)?;
            return Err(fail("its hash is not the one that the hub lists".into()));
        }
        Ok(())
    }

    fn url(&self, listing: &RepositoryFiles, remote: &RemoteFile) -> Result<String, String> {
        let mut url = url::Url::parse(&self.endpoint).map_err(|error| error.to_string())?;
        url.path_segments_mut()
            .map_err(|()| "the endpoint is not an HTTP address")?
            .pop_if_empty()
            .extend(listing.repository.split('/'))
            .extend(["resolve", &listing.revision])
            .extend(remote.path.split('/'));
        Ok(url.into())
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
