use std::path::{Path, PathBuf};

use crate::Error;

/// Where a model comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    Gguf(PathBuf),
    /// A folder with safetensors weights.
    Folder(PathBuf),
    Hub {
        /// `owner/name`
        repository: String,
        /// Selects a file of a GGUF repository, such as `Q4_K_M`.
        quantisation: Option<String>,
    },
}

impl Source {
    /// Reads a path, relative to `base`, or a Hugging Face id. A path that exists wins.
    pub fn parse(name: &str, base: &Path) -> Result<Self, Error> {
        let path = base.join(name);
        if path.is_file() {
            return Ok(Self::Gguf(path));
        }
        if path.is_dir() && !name.is_empty() {
            return Ok(Self::Folder(path));
        }
        let (repository, quantisation) = match name.split_once(':') {
            Some((repository, tag)) => (repository, Some(tag)),
            None => (name, None),
        };
        let is_id = repository.split_once('/').is_some_and(|(owner, model)| {
            is_word(owner) && is_word(model) && !model.ends_with(".gguf")
        });
        if !is_id || quantisation.is_some_and(|tag| !is_word(tag) || tag.contains('.')) {
            return Err(Error::UnknownSource(name.to_owned()));
        }
        Ok(Self::Hub {
            repository: repository.to_owned(),
            quantisation: quantisation.map(str::to_uppercase),
        })
    }
}

/// Safe as one part of a URL and of a path.
fn is_word(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.starts_with(|c: char| c != '.') && text.chars().all(allowed)
}

#[test]
fn an_id_cannot_leave_the_store() {
    for name in ["", "a", "../b", "a/..", "a/b/c", "a/b:../c", "a/b:", "a/b.gguf", "a/b?c"] {
        let parsed = Source::parse(name, Path::new("no-such-folder"));
        assert!(matches!(parsed, Err(Error::UnknownSource(_))), "{name}");
    }
}
