use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0:?} is no file, folder or stored model, and no Hugging Face id such as owner/name")]
    UnknownSource(String),
    #[error("{name:?} is not in the store, which has {stored}")]
    NotStored { name: String, stored: String },
    #[error("cannot import to {0}, only to {types}", types = crate::import::FileType::names())]
    UnknownFileType(String),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("cannot fetch {repository}: {reason}")]
    Hub { repository: String, reason: String },
    #[error("{}: {reason}", path.display())]
    Malformed { path: PathBuf, reason: String },
    #[error(
        "cannot import this model: {0}. Use a GGUF file of it instead, or a GGUF repository such as \
         owner/name-GGUF:Q8_0"
    )]
    Unsupported(String),
}

impl Error {
    pub(crate) fn hub(repository: &str, reason: impl Into<String>) -> Self {
        Self::Hub { repository: repository.to_owned(), reason: reason.into() }
    }

    pub(crate) fn malformed(path: &Path, reason: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), reason: reason.to_string() }
    }
}

/// Names the file in an I/O error.
pub(crate) trait AtPath<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.to_owned(), cause })
    }
}
