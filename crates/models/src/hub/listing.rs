//! Which of a repository's files make the model.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::failure;
use crate::{Error, import};

pub(crate) struct RepositoryFiles {
    pub repository: String,
    pub revision: String,
    files: Vec<RemoteFile>,
}

#[derive(Deserialize)]
pub(crate) struct RemoteFile {
    pub path: String,
    #[serde(default)]
    pub size: u64,
    /// Git's hash of the file, or of its pointer if it is in LFS.
    pub oid: String,
    pub lfs: Option<Lfs>,
}

#[derive(Deserialize)]
pub(crate) struct Lfs {
    /// The file's SHA-256.
    pub oid: String,
}

pub(crate) enum Weights<'a> {
    /// One file, or the parts of a split one.
    Gguf(Vec<&'a RemoteFile>),
    Safetensors {
        metadata: Vec<&'a RemoteFile>,
        tensors: Vec<&'a RemoteFile>,
    },
}

impl RemoteFile {
    /// Without its folders, so that a hub can't choose where it is written.
    pub fn name(&self) -> &str {
        self.path.rsplit(['/', '\\', ':']).next().unwrap_or_default()
    }
}

impl RepositoryFiles {
    pub fn new(repository: &str, revision: String, files: Vec<RemoteFile>) -> Self {
        Self { repository: repository.to_owned(), revision, files }
    }

    pub fn weights(&self, quantisation: Option<&str>) -> Result<Weights<'_>, Error> {
        let top_level = || self.files.iter().filter(|file| file.path == file.name());
        let tensors: Vec<_> = top_level().filter(|f| import::is_weights(&f.path)).collect();
        if quantisation.is_none() && !tensors.is_empty() {
            let metadata = top_level().filter(|f| import::METADATA_FILES.contains(&f.name()));
            let metadata = metadata.collect();
            return Ok(Weights::Safetensors { metadata, tensors });
        }

        let mut models: BTreeMap<&str, Vec<&RemoteFile>> = BTreeMap::new();
        for file in &self.files {
            // A projector belongs to a vision model, and is no model itself.
            let stem = gguf_stem(&file.path).filter(|_| !file.name().contains("mmproj"));
            if let Some(stem) = stem {
                models.entry(stem).or_default().push(file);
            }
        }
        let choices: Vec<_> = models.keys().copied().collect();
        models.retain(|stem, _| quantisation.is_none_or(|tag| has_tag(stem, tag)));
        let reason = match models.pop_first() {
            Some((_, files)) if models.is_empty() => return Ok(Weights::Gguf(files)),
            _ if choices.is_empty() && quantisation.is_some() => "it has no GGUF file".into(),
            _ if choices.is_empty() => "it has neither safetensors weights nor a GGUF file".into(),
            _ => format!(
                "name one of its GGUF files by its ending, as in {}:Q4_K_M. It has {}",
                self.repository,
                choices.join(", ")
            ),
        };
        Err(failure(&self.repository, reason))
    }
}

/// The path of a GGUF file without its extension, and without a suffix such as `-00001-of-00003`.
fn gguf_stem(path: &str) -> Option<&str> {
    let stem = path.strip_suffix(".gguf")?;
    let is_count = |text: &str| text.len() == 5 && text.bytes().all(|b| b.is_ascii_digit());
    match stem.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [total, "of", part, whole] if is_count(total) && is_count(part) => Some(whole),
        _ => Some(stem),
    }
}

/// `F16` must not select `BF16`.
fn has_tag(stem: &str, tag: &str) -> bool {
    let stem = stem.to_uppercase();
    let before = stem.strip_suffix(tag);
    before.is_some_and(|before| !before.ends_with(|c: char| c.is_ascii_alphanumeric()))
}
