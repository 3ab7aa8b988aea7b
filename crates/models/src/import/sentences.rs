//! What sentence-transformers does around a model to make an embedding.

use std::num::NonZeroU32;
use std::path::Path;

use llama_cpp_sys_2 as sys;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::{read_json, read_optional_json};
use crate::Error;

pub(super) const POOLING_FILE: &str = "1_Pooling/config.json";

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Sentences {
    /// llama.cpp's number for it. `None` for a model that sentence-transformers didn't save.
    #[serde(skip)]
    pub pooling: Option<u32>,
    /// Where it cuts a text.
    pub max_seq_length: Option<NonZeroU32>,
    pub do_lower_case: bool,
}

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
}

impl Sentences {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let modules: Vec<Module> = read_optional_json(&folder.join("modules.json"))?;
        let steps = Vec::from_iter(modules.iter().filter_map(|m| m.class.rsplit('.').next()));
        let pooling = match steps[..] {
            [] | ["Transformer"] => None,
            // The routes scale an embedding to length 1 themselves.
            ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"] => {
                Some(pooling(&read_json(&folder.join(POOLING_FILE))?)?)
            }
            _ => return Err(Error::Unsupported(format!("its steps are {}", steps.join(", ")))),
        };
        Ok(Self { pooling, ..read_optional_json(&folder.join("sentence_bert_config.json"))? })
    }

    /// For a model that has this many positions.
    pub fn window(&self, positions: NonZeroU32) -> u32 {
        self.max_seq_length.unwrap_or(positions).min(positions).get()
    }
}

/// Older versions have a switch for each mode, and newer ones name it.
fn pooling(config: &Map<String, Json>) -> Result<u32, Error> {
    let switched_on = config.iter().filter(|(_, value)| **value == true);
    let mut modes =
        Vec::from_iter(switched_on.filter_map(|(key, _)| key.strip_prefix("pooling_mode_")));
    modes.extend(config.get("pooling_mode").and_then(Json::as_str));
    Ok(match modes[..] {
        ["mean" | "mean_tokens"] => sys::LLAMA_POOLING_TYPE_MEAN,
        ["cls" | "cls_token"] => sys::LLAMA_POOLING_TYPE_CLS,
        ["lasttoken"] => sys::LLAMA_POOLING_TYPE_LAST,
        _ => return Err(Error::Unsupported(format!("it pools by {modes:?}"))),
    } as u32)
}
