//! Which of a repository's files make the model.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Error, import};

/// What an id without a tag takes from a repository of several files, in this order.
const USUAL_TAGS: [&str; 2] = ["Q4_K_M", "Q8_0"];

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
    /// Where it is written. A hub can't choose a folder for it, other than those that an import reads.
    pub fn local_name(&self) -> &str {
        if self.is_metadata() { &self.path } else { last_part(&self.path) }
    }

    fn is_metadata(&self) -> bool {
        import::METADATA_FILES.contains(&self.path.as_str())
    }
}

/// A GGUF file's path without its extension, and without a suffix such as `-00001-of-00003`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Gguf<'a> {
    stem: &'a str,
    parts: u32,
}

impl RepositoryFiles {
    pub fn new(repository: &str, revision: &str, files: Vec<RemoteFile>) -> Self {
        Self { repository: repository.to_owned(), revision: revision.to_owned(), files }
    }

    /// Without a tag, safetensors come first. With one, a GGUF file that has it does.
    pub fn weights(&self, tag: Option<&str>) -> Result<Weights<'_>, Error> {
        let mut ggufs: BTreeMap<Gguf, Vec<&RemoteFile>> = BTreeMap::new();
        for file in &self.files {
            if let Some(gguf) = Gguf::of_model(&file.path) {
                ggufs.entry(gguf).or_default().push(file);
            }
        }
        let all = Vec::from_iter(ggufs.keys().copied());
        let tagged = |tag| originals(all.iter().copied().filter(|gguf| has_tag(gguf.stem, tag)));
        let found = match tag {
            Some(tag) => tagged(tag),
            None => {
                let usual = USUAL_TAGS.into_iter().map(tagged).find(|found| !found.is_empty());
                usual.unwrap_or_else(|| originals(all.iter().copied()))
            }
        };

        let is_tensors = |file: &&RemoteFile| {
            file.path == last_part(&file.path) && import::is_weights(&file.path)
        };
        let tensors = Vec::from_iter(self.files.iter().filter(is_tensors));
        if !tensors.is_empty() && (tag.is_none() || found.is_empty()) {
            let metadata = self.files.iter().filter(|file| file.is_metadata()).collect();
            return Ok(Weights::Safetensors { metadata, tensors });
        }
        let reason = match found[..] {
            [only] => return Ok(Weights::Gguf(ggufs.remove(&only).unwrap_or_default())),
            _ if all.is_empty() => "it has neither safetensors weights nor a GGUF file".into(),
            _ => format!(
                "name one of its GGUF files by its ending, as in {}:Q4_K_M. It has {}",
                self.repository,
                Vec::from_iter(all.iter().map(|gguf| gguf.stem)).join(", ")
            ),
        };
        Err(Error::hub(&self.repository, reason))
    }
}

impl<'a> Gguf<'a> {
    /// Not a vision model's projector, or a head that drafts tokens for the model.
    fn of_model(path: &'a str) -> Option<Self> {
        let name = last_part(path).to_lowercase();
        let is_helper = name.contains("mmproj")
            || ["mtp-", "eagle3-", "dflash-"].iter().any(|prefix| name.starts_with(prefix));
        let stem = path.strip_suffix(".gguf").filter(|_| !is_helper)?;
        let count = |text: &str| text.parse().ok().filter(|_| text.len() == 5);
        let split = match stem.rsplitn(4, '-').collect::<Vec<_>>()[..] {
            [parts, "of", part, stem] => count(part).and(count(parts)).map(|n| (stem, n)),
            _ => None,
        };
        let (stem, parts) = split.unwrap_or((stem, 1));
        Some(Self { stem, parts })
    }

    /// Whether it is `other` again: in more parts, in a subfolder, or in Unsloth's own mix of types.
    fn is_variant_of(self, other: Self) -> bool {
        let plain = |gguf: Self| last_part(gguf.stem).replace("-UD-", "-");
        let rank = |Self { stem, parts }| (stem.contains("-UD-"), parts, stem.matches('/').count());
        plain(self) == plain(other) && rank(self) > rank(other)
    }
}

fn originals<'a>(ggufs: impl Iterator<Item = Gguf<'a>> + Clone) -> Vec<Gguf<'a>> {
    ggufs.clone().filter(|gguf| !ggufs.clone().any(|other| gguf.is_variant_of(other))).collect()
}

fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\', ':']).next().unwrap_or_default()
}

/// `F16` must not select `BF16`.
fn has_tag(stem: &str, tag: &str) -> bool {
    let stem = stem.to_uppercase();
    let before = stem.strip_suffix(tag);
    before.is_some_and(|before| !before.ends_with(|c: char| c.is_ascii_alphanumeric()))
}
