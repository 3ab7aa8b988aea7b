//! Every token's spelling and llama.cpp type, by id.

use std::collections::HashSet;

use llama_cpp_sys_2 as sys;
use serde::Deserialize;
use serde_json::Value as Json;

use super::TokenizerFiles;
use crate::Error;
use crate::gguf::Value;
use crate::import::Settings;

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    special: bool,
}

pub(super) struct Table {
    pub spellings: Vec<String>,
    pub types: Vec<sys::llama_token_type>,
}

impl Table {
    /// The `ordinary` tokens, and over them those that tokenizer.json adds.
    pub fn new(
        files: &TokenizerFiles,
        ordinary: impl Iterator<Item = (u32, String, sys::llama_token_type)>,
    ) -> Result<Self, Error> {
        let size = files.size;
        let mut table = Self {
            spellings: (0..size).map(|id| format!("[PAD{id}]")).collect(),
            types: vec![sys::LLAMA_TOKEN_TYPE_UNUSED; size],
        };
        let added: Option<Vec<AddedToken>> = files.part("added_tokens")?;
        let added = added.into_iter().flatten().map(|token| match token.special {
            true => (token.id, token.content, sys::LLAMA_TOKEN_TYPE_CONTROL),
            false => (token.id, token.content, sys::LLAMA_TOKEN_TYPE_USER_DEFINED),
        });
        for (id, spelling, kind) in ordinary.chain(added) {
            if id as usize >= size {
                let reason = format!("token {id} is past config.json's vocab_size of {size}");
                return Err(files.malformed(reason));
            }
            (table.spellings[id as usize], table.types[id as usize]) = (spelling, kind);
        }
        // llama.cpp aborts on a vocabulary with two tokens of one spelling.
        let mut seen = HashSet::new();
        if let Some(spelling) = table.spellings.iter().find(|text| !seen.insert(*text)) {
            return Err(files.malformed(format!("two tokens are spelled {spelling:?}")));
        }
        Ok(table)
    }

    /// A token given by its spelling, plain or as an object.
    pub fn named(&self, token: &Json) -> Option<u32> {
        let spelling = token.as_str().or(token["content"].as_str())?;
        let id = self.spellings.iter().position(|found| found == spelling)?;
        Some(id as u32)
    }

    /// Tokens given as one id or as a list.
    pub fn ids(&self, ids: &Json) -> Vec<u32> {
        let ids = ids.as_array().map_or(std::slice::from_ref(ids), Vec::as_slice);
        let ids = ids.iter().filter_map(Json::as_u64);
        let known = ids.filter(|&id| id < self.spellings.len() as u64);
        known.map(|id| id as u32).collect()
    }

    /// The tokens that an encoder has before and after every text.
    pub fn frame(&self, files: &TokenizerFiles) -> Result<[u32; 2], Error> {
        let [first, last] = files.frame().map(|spelling| self.named(spelling));
        let missing = || Error::Unsupported("its tokenizer puts no tokens around a text".into());
        first.zip(last).map(Into::into).ok_or_else(missing)
    }

    pub fn into_settings(self) -> Settings {
        let types = self.types.iter().map(|&kind| kind as i32).collect();
        vec![("token_type", Value::I32s(types)), ("tokens", Value::Texts(self.spellings))]
    }
}
