//! tokenizer.json and its companions, as GGUF metadata.

use std::collections::HashMap;
use std::path::Path;

use llama_cpp_sys_2 as sys;
use serde::Deserialize;
use serde_json::Value as Json;

use super::config::Config;
use super::pre_tokenizer::{Scheme, recognise};
use super::{Metadata, read_json, read_optional_json, read_text};
use crate::Error;
use crate::gguf::Value;

#[derive(Deserialize)]
struct Bpe {
    vocab: HashMap<String, u32>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Spaced(String),
    Pair(String, String),
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    special: bool,
}

/// Every token's spelling and llama.cpp type, by id.
struct Table {
    spellings: Vec<String>,
    types: Vec<sys::llama_token_type>,
}

pub(super) fn metadata(folder: &Path, config: &Config) -> Result<Metadata, Error> {
    let path = folder.join("tokenizer.json");
    if !path.exists() {
        return Err(Error::Unsupported("it has no tokenizer.json".into()));
    }
    let json: Json = read_json(&path)?;
    let settings: Json = read_optional_json(&folder.join("tokenizer_config.json"))?;
    let generation: Json = read_optional_json(&folder.join("generation_config.json"))?;
    let family = recognise(&json["normalizer"], &json["pre_tokenizer"], &json["model"])?;

    let malformed = |error| Error::malformed(&path, error);
    let bpe = Bpe::deserialize(&json["model"]).map_err(malformed)?;
    let added = Option::<Vec<_>>::deserialize(&json["added_tokens"]).map_err(malformed)?;
    let table = Table::new(&bpe, &added.unwrap_or_default(), family, config);
    let table = table.map_err(|reason| Error::malformed(&path, reason))?;

    let mut values = splitting(family, &bpe, &table);
    let bos = table.named(&settings["bos_token"]);
    let bos = bos.or(table.ids(&config.bos_token_id).first().copied());
    values.extend(bos.map(|id| ("bos_token_id", Value::U32(id))));
    values.push(("add_bos_token", Value::Bool(adds_bos(&json["post_processor"]))));
    let unknown = table.named(&json["model"]["unk_token"]);
    values.extend(unknown.map(|id| ("unknown_token_id", Value::U32(id))));

    // GGUF has three keys for end tokens. llama.cpp knows the usual further ones by their spelling.
    let mut ends = Vec::from_iter(table.named(&settings["eos_token"]));
    for id in [&config.eos_token_id, &generation["eos_token_id"]].map(|ids| table.ids(ids)).concat()
    {
        if !ends.contains(&id) {
            ends.push(id);
        }
    }
    let keys = ["eos_token_id", "eot_token_id", "eom_token_id"];
    if ends.is_empty() || ends.len() > keys.len() {
        let count = ends.len();
        return Err(Error::Unsupported(format!("it has {count} end tokens, not 1 to 3")));
    }
    values.extend(keys.into_iter().zip(ends.into_iter().map(Value::U32)));

    let types = table.types.iter().map(|&kind| kind as i32).collect();
    values.push(("token_type", Value::I32s(types)));
    values.push(("tokens", Value::Texts(table.spellings)));
    let values = values.into_iter();
    let values = values.map(|(key, value)| (format!("tokenizer.ggml.{key}"), value));
    let template = chat_template(folder, &settings)?;
    let template = template.map(|text| ("tokenizer.chat_template".into(), Value::Text(text)));
    Ok(values.chain(template).collect())
}

/// How text is split and merged into tokens.
fn splitting(family: Scheme, bpe: &Bpe, table: &Table) -> Vec<(&'static str, Value)> {
    let merges = bpe.merges.iter().map(|merge| match merge {
        Merge::Spaced(pair) => pair.clone(),
        Merge::Pair(left, right) => format!("{left} {right}"),
    });
    match family {
        Scheme::ByteLevel { splitter } => vec![
            ("model", "gpt2".into()),
            ("pre", splitter.into()),
            ("merges", Value::Texts(merges.collect())),
        ],
        // llama.cpp merges the pair with the highest score first, so a merge's rank is its score.
        Scheme::SentencePiece { adds_space } => {
            let mut ranks = HashMap::new();
            for (rank, pair) in merges.enumerate() {
                ranks.entry(pair.replacen(' ', "", 1)).or_insert(rank);
            }
            let score = |spelling| -(*ranks.get(spelling).unwrap_or(&bpe.merges.len()) as f32);
            vec![
                ("model", "llama".into()),
                ("scores", Value::F32s(table.spellings.iter().map(score).collect())),
                ("add_space_prefix", Value::Bool(adds_space)),
            ]
        }
    }
}

impl Table {
    fn new(
        bpe: &Bpe,
        added: &[AddedToken],
        family: Scheme,
        config: &Config,
    ) -> Result<Self, String> {
        let size = config.vocab_size.get() as usize;
        // The embedding matrix can have more rows than there are tokens.
        let mut table = Self {
            spellings: (0..size).map(|id| format!("[PAD{id}]")).collect(),
            types: vec![sys::LLAMA_TOKEN_TYPE_UNUSED; size],
        };
        let has_byte_tokens = matches!(family, Scheme::SentencePiece { .. });
        let ordinary = bpe.vocab.iter().map(|(spelling, &id)| {
            let is_byte = matches!(spelling.as_bytes(), [b'<', b'0', b'x', _, _, b'>']);
            match has_byte_tokens && is_byte {
                true => (id, spelling, sys::LLAMA_TOKEN_TYPE_BYTE),
                false => (id, spelling, sys::LLAMA_TOKEN_TYPE_NORMAL),
            }
        });
        let added = added.iter().map(|token| match token.special {
            true => (token.id, &token.content, sys::LLAMA_TOKEN_TYPE_CONTROL),
            false => (token.id, &token.content, sys::LLAMA_TOKEN_TYPE_USER_DEFINED),
        });
        for (id, spelling, kind) in ordinary.chain(added) {
            if id as usize >= size {
                return Err(format!("token {id} is past config.json's vocab_size of {size}"));
            }
            table.spellings[id as usize].clone_from(spelling);
            table.types[id as usize] = kind;
        }
        // llama.cpp aborts on a vocabulary with two tokens of one spelling.
        let mut seen = std::collections::HashSet::new();
        if let Some(spelling) = table.spellings.iter().find(|text| !seen.insert(*text)) {
            return Err(format!("two tokens are spelled {spelling:?}"));
        }
        Ok(table)
    }

    /// A token given by its spelling, plain or as an object.
    fn named(&self, token: &Json) -> Option<u32> {
        let spelling = token.as_str().or(token["content"].as_str())?;
        let id = self.spellings.iter().position(|found| found == spelling)?;
        Some(id as u32)
    }

    /// Tokens given as one id or as a list.
    fn ids(&self, ids: &Json) -> Vec<u32> {
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        let ids = ids.iter().filter_map(Json::as_u64);
        let known = ids.filter(|&id| id < self.spellings.len() as u64);
        known.map(|id| id as u32).collect()
    }
}

fn adds_bos(processor: &Json) -> bool {
    let mut inner = processor["processors"].as_array().into_iter().flatten();
    processor["single"][0]["SpecialToken"].is_object() || inner.any(adds_bos)
}

fn chat_template(folder: &Path, settings: &Json) -> Result<Option<String>, Error> {
    let own_file = folder.join("chat_template.jinja");
    if own_file.exists() {
        return read_text(&own_file).map(Some);
    }
    let field = &settings["chat_template"];
    let mut named = field.as_array().into_iter().flatten();
    let default = named.find(|entry| entry["name"] == "default");
    let template = default.map_or(field, |entry| &entry["template"]);
    Ok(template.as_str().map(str::to_owned))
}
