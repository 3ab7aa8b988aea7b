//! The tokenizers of models that generate: byte pairs, over bytes or as SentencePiece has them.

use std::collections::HashMap;

use llama_cpp_sys_2 as sys;
use serde::Deserialize;

use super::TokenizerFiles;
use super::scheme::{Scheme, recognise};
use super::table::Table;
use crate::Error;
use crate::gguf::Value;
use crate::import::Settings;

/// GGUF has three keys for end tokens. llama.cpp knows the usual further ones by their spelling.
const END_KEYS: [&str; 3] = ["eos_token_id", "eot_token_id", "eom_token_id"];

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

pub(super) fn settings(files: &TokenizerFiles) -> Result<Settings, Error> {
    let TokenizerFiles { json, options, generation, config, .. } = files;
    let scheme = recognise(&json["normalizer"], &json["pre_tokenizer"], &json["model"])?;
    let Bpe { vocab, merges } = files.part("model")?;
    let has_byte_tokens = matches!(scheme, Scheme::SentencePiece { .. });
    let ordinary = vocab.into_iter().map(|(spelling, id)| {
        let is_byte = matches!(spelling.as_bytes(), [b'<', b'0', b'x', _, _, b'>']);
        match has_byte_tokens && is_byte {
            true => (id, spelling, sys::LLAMA_TOKEN_TYPE_BYTE),
            false => (id, spelling, sys::LLAMA_TOKEN_TYPE_NORMAL),
        }
    });
    let table = Table::new(files, ordinary)?;

    let mut settings = splitting(scheme, merges, &table);
    let [first, last] = files.frame();
    let bos = table.named(&options["bos_token"]);
    let bos = bos.or(table.ids(&config["bos_token_id"]).first().copied());
    settings.extend(bos.map(|id| ("bos_token_id", Value::U32(id))));
    settings.push(("add_bos_token", Value::Bool(!first.is_null())));
    let unknown = table.named(&json["model"]["unk_token"]);
    settings.extend(unknown.map(|id| ("unknown_token_id", Value::U32(id))));

    // A model for embeddings is read at the token that its tokenizer appends.
    let appended = table.named(last).filter(|_| files.sentences.pooling.is_some());
    settings.extend(appended.map(|_| ("add_eos_token", Value::Bool(true))));
    let listed = [config, generation].map(|file| table.ids(&file["eos_token_id"])).concat();
    let mut ends = Vec::new();
    for id in appended.into_iter().chain(table.named(&options["eos_token"])).chain(listed) {
        if !ends.contains(&id) {
            ends.push(id);
        }
    }
    if ends.is_empty() || ends.len() > END_KEYS.len() {
        let count = ends.len();
        return Err(Error::Unsupported(format!("it has {count} end tokens, not 1 to 3")));
    }
    settings.extend(END_KEYS.into_iter().zip(ends.into_iter().map(Value::U32)));
    settings.extend(table.into_settings());
    Ok(settings)
}

/// How text is split and merged into tokens.
fn splitting(scheme: Scheme, merges: Vec<Merge>, table: &Table) -> Settings {
    let count = merges.len();
    let merges = merges.into_iter().map(|merge| match merge {
        Merge::Spaced(pair) => pair,
        Merge::Pair(left, right) => format!("{left} {right}"),
    });
    match scheme {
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
            let score = |spelling| -(*ranks.get(spelling).unwrap_or(&count) as f32);
            vec![
                ("model", "llama".into()),
                ("scores", Value::F32s(table.spellings.iter().map(score).collect())),
                ("add_space_prefix", Value::Bool(adds_space)),
            ]
        }
    }
}
