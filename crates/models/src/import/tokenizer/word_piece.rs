//! BERT's own tokenizer.

use std::collections::HashMap;

use llama_cpp_sys_2 as sys;
use serde::Deserialize;

use super::TokenizerFiles;
use super::table::Table;
use crate::Error;
use crate::gguf::Value;
use crate::import::Settings;

#[derive(Deserialize)]
struct WordPiece {
    vocab: HashMap<String, u32>,
    continuing_subword_prefix: String,
}

pub(super) fn settings(files: &TokenizerFiles) -> Result<Settings, Error> {
    let (normalizer, splitter) = (&files.json["normalizer"], &files.json["pre_tokenizer"]);
    let is_berts = normalizer["type"] == "BertNormalizer"
        && normalizer["handle_chinese_chars"] != false
        && splitter["type"] == "BertPreTokenizer";
    if !is_berts {
        return Err(Error::Unsupported("its tokenizer splits text unlike BERT's".into()));
    }
    // llama.cpp marks the pieces that begin a word, and not those that continue one.
    let WordPiece { vocab, continuing_subword_prefix: prefix } = files.part("model")?;
    let ordinary = vocab.into_iter().map(|(spelling, id)| {
        let continuation = spelling.strip_prefix(&prefix).filter(|rest| !rest.is_empty());
        let spelling = continuation.map_or_else(|| format!("▁{spelling}"), str::to_owned);
        (id, spelling, sys::LLAMA_TOKEN_TYPE_NORMAL)
    });
    let table = Table::new(files, ordinary)?;
    let [first, last] = table.frame(files)?;
    let unknown = table.named(&files.json["model"]["unk_token"]);
    let unknown = unknown.ok_or_else(|| files.malformed("unk_token is not an added token"))?;
    let or_unknown = |spelling: &str| table.named(&spelling.into()).unwrap_or(unknown);

    let lowercases = normalizer["lowercase"] == true;
    let strips_accents = normalizer["strip_accents"].as_bool().unwrap_or(lowercases);
    let mut settings = vec![
        ("model", "bert".into()),
        ("bos_token_id", Value::U32(first)),
        ("seperator_token_id", Value::U32(last)),
        ("unknown_token_id", Value::U32(unknown)),
        ("padding_token_id", Value::U32(or_unknown("[PAD]"))),
        ("mask_token_id", Value::U32(or_unknown("[MASK]"))),
        ("normalizer.lowercase", Value::Bool(lowercases || files.sentences.do_lower_case)),
        ("normalizer.strip_accents", Value::Bool(strips_accents)),
    ];
    settings.extend(table.into_settings());
    Ok(settings)
}
