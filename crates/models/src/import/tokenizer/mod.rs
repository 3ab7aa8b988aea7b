//! tokenizer.json and its companions, as GGUF metadata.

mod bpe;
mod scheme;
mod table;
mod unigram;
mod word_piece;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::architecture::Architecture;
use super::sentences::Sentences;
use super::{Metadata, prefixed, read_json, read_optional_json, read_text};
use crate::Error;
use crate::gguf::Value;

struct TokenizerFiles<'a> {
    path: PathBuf,
    json: Json,
    /// tokenizer_config.json
    options: Json,
    generation: Json,
    config: &'a Json,
    sentences: Sentences,
    /// The rows of the embeddings, which can be more than there are tokens.
    size: usize,
}

pub(super) fn metadata(
    folder: &Path,
    config: &Json,
    architecture: &dyn Architecture,
    sentences: Sentences,
) -> Result<Metadata, Error> {
    let path = folder.join("tokenizer.json");
    if !path.exists() {
        return Err(Error::Unsupported("it has no tokenizer.json".into()));
    }
    let files = TokenizerFiles {
        json: read_json(&path)?,
        path,
        options: read_optional_json(&folder.join("tokenizer_config.json"))?,
        generation: read_optional_json(&folder.join("generation_config.json"))?,
        config,
        sentences,
        size: architecture.vocabulary_size(),
    };
    let token_types = architecture.token_types();
    let mut settings = match (files.json["model"]["type"].as_str(), token_types) {
        (None | Some("WordPiece"), Some(_)) => word_piece::settings(&files)?,
        (Some("Unigram"), Some(_)) => unigram::settings(&files)?,
        (None | Some("BPE"), None) => bpe::settings(&files)?,
        (kind, _) => {
            let (name, kind) = (architecture.name(), kind.unwrap_or_default());
            return Err(Error::Unsupported(format!("it is {name} with a {kind} tokenizer")));
        }
    };
    settings.extend(token_types.map(|count| ("token_type_count", Value::U32(count))));
    let template = chat_template(folder, &files.options)?;
    let template = template.map(|text| ("tokenizer.chat_template".into(), Value::Text(text)));
    Ok(prefixed("tokenizer.ggml", settings).chain(template).collect())
}

impl TokenizerFiles<'_> {
    fn part<T: DeserializeOwned>(&self, name: &str) -> Result<T, Error> {
        T::deserialize(&self.json[name]).map_err(|error| self.malformed(error))
    }

    fn malformed(&self, reason: impl ToString) -> Error {
        Error::malformed(&self.path, reason)
    }

    /// The spellings of the tokens that are put before and after a text.
    fn frame(&self) -> [&Json; 2] {
        let outer = &self.json["post_processor"];
        let mut inner = outer["processors"].as_array().into_iter().flatten();
        let processor = inner.find(|step| step["single"].is_array()).unwrap_or(outer);
        let single = &processor["single"];
        match single.as_array() {
            Some(parts) => {
                [0, parts.len().saturating_sub(1)].map(|at| &single[at]["SpecialToken"]["id"])
            }
            None => ["cls", "sep"].map(|name| &processor[name][0]),
        }
    }
}

/// The normalisers or pre-tokenizers that `json` stands for, in order.
fn steps(json: &Json) -> Vec<&Json> {
    match json["normalizers"].as_array().or(json["pretokenizers"].as_array()) {
        Some(inner) => inner.iter().flat_map(steps).collect(),
        None => Vec::from_iter(json["type"].is_string().then_some(json)),
    }
}

fn chat_template(folder: &Path, options: &Json) -> Result<Option<String>, Error> {
    let own_file = folder.join("chat_template.jinja");
    if own_file.exists() {
        return read_text(&own_file).map(Some);
    }
    let field = &options["chat_template"];
    let mut named = field.as_array().into_iter().flatten();
    let default = named.find(|entry| entry["name"] == "default");
    let template = default.map_or(field, |entry| &entry["template"]);
    Ok(template.as_str().map(str::to_owned))
}
