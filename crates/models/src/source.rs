use std::fmt;
use std::path::{Path, PathBuf};

use crate::Error;

/// Where a model comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    Gguf(PathBuf),
    /// A folder with safetensors weights, and the type to import them to.
    Folder(PathBuf, Option<String>),
    Hub(HubId),
    /// A folder of the store. It is never fetched again.
    Stored(PathBuf),
}

/// `owner/name[@revision][:TAG]`
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HubId {
    pub(crate) repository: String,
    /// A commit, a branch or a tag of git.
    pub(crate) revision: Option<String>,
    /// Selects a GGUF file, or the type to import to, such as `Q4_K_M`.
    pub(crate) tag: Option<String>,
}

impl Source {
    /// Reads a path, relative to `base`, or a Hugging Face id. A path that exists wins.
    pub fn parse(name: &str, base: &Path) -> Result<Self, Error> {
        let folder = |name: &str| Some(base.join(name)).filter(|p| p.is_dir() && !name.is_empty());
        let tagged_folder = name.rsplit_once(':').and_then(|(path, tag)| {
            Some(Self::Folder(folder(path)?, Some(is_tag(tag).then(|| tag.to_uppercase())?)))
        });
        let found = Some(base.join(name)).filter(|path| path.is_file()).map(Self::Gguf);
        let found = found.or(folder(name).map(|path| Self::Folder(path, None))).or(tagged_folder);
        found.or(HubId::parse(name).map(Self::Hub)).ok_or(Error::UnknownSource(name.to_owned()))
    }
}

impl HubId {
    /// Also as Ollama writes one, or as the address of its page.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.strip_prefix("https://").unwrap_or(name);
        let bare = ["hf.co/", "huggingface.co/"].iter().find_map(|host| name.strip_prefix(host));
        let name = bare.unwrap_or(name);
        let (name, tag) = split_off(name.strip_suffix(":latest").unwrap_or(name), ':');
        let (repository, revision) = split_off(name, '@');
        let (owner, model) = repository.split_once('/')?;
        let is_valid = is_word(owner)
            && is_word(model)
            && !model.ends_with(".gguf")
            && tag.is_none_or(is_tag)
            && revision.is_none_or(|revision| revision.split('/').all(is_word));
        is_valid.then(|| Self {
            repository: repository.to_owned(),
            revision: revision.map(str::to_owned),
            tag: tag.map(str::to_uppercase),
        })
    }
}

impl fmt::Display for HubId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.repository)?;
        self.revision.iter().try_for_each(|revision| write!(out, "@{revision}"))?;
        self.tag.iter().try_for_each(|tag| write!(out, ":{tag}"))
    }
}

pub(crate) fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(first, rest)| (first, Some(rest)))
}

/// Safe as one part of a URL and of a path.
fn is_word(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.starts_with(|c: char| c != '.') && text.chars().all(allowed)
}

fn is_tag(text: &str) -> bool {
    is_word(text) && !text.contains('.')
}

#[test]
fn an_id_cannot_leave_the_store() {
    let names = ["", "a", "../b", "a/..", "a/b/c", "a/b:../c", "a/b:", "a/b.gguf", "a/b?c"];
    for name in names.into_iter().chain(["a/b@", "a/b@../c", "a/b@c/..", "hf.co/a"]) {
        let parsed = Source::parse(name, Path::new("no-such-folder"));
        assert!(matches!(parsed, Err(Error::UnknownSource(_))), "{name}");
    }
}

#[test]
fn an_id_has_one_spelling() {
    for (written, meant) in [
        ("hf.co/a/b:q4_k_m", "a/b:Q4_K_M"),
        ("https://huggingface.co/a/b", "a/b"),
        ("a/b:latest", "a/b"),
        ("a/b@refs/pr/1:f16", "a/b@refs/pr/1:F16"),
    ] {
        assert_eq!(HubId::parse(written).unwrap().to_string(), meant);
    }
}
