//! From config.json to what llama.cpp needs to know of a model. Each architecture has a file.

mod bert;
mod gpt2;
mod llama;
mod qwen;
mod rope;
mod rotary;
mod smollm3;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use super::plan::Plan;
use super::sentences::Sentences;
use super::{Settings, read_json};
use crate::Error;
use crate::gguf::Value;

/// llama.cpp aborts on a model with more.
const MAX_LAYERS: u32 = 512;

const MAX_TOKENS: u32 = 1 << 22;

pub(super) trait Architecture {
    /// llama.cpp's.
    fn name(&self) -> &'static str;

    fn vocabulary_size(&self) -> usize;

    fn settings(&self) -> Settings;

    fn plan(&self, plan: &mut Plan) -> Result<(), Error>;

    /// What it is imported to unless a tag names a type.
    fn usual_type(&self) -> &'static str {
        "Q8_0"
    }

    /// The rows of an encoder's table of token types.
    fn token_types(&self) -> Option<u32> {
        None
    }
}

pub(super) fn recognise(
    config: &ConfigFile,
    sentences: Sentences,
) -> Result<Box<dyn Architecture>, Error> {
    if !config.json["quantization_config"].is_null() {
        return Err(Error::Unsupported("its weights are already quantised".into()));
    }
    Ok(match config.json["model_type"].as_str() {
        Some("llama") => Box::new(llama::read(config, sentences)?),
        Some("smollm3") => Box::new(smollm3::read(config, sentences)?),
        Some("qwen2") => Box::new(qwen::read(qwen::QWEN2, config, sentences)?),
        Some("qwen3") => Box::new(qwen::read(qwen::QWEN3, config, sentences)?),
        Some("gpt2") => Box::new(gpt2::Gpt2::read(config, sentences)?),
        Some("bert") => Box::new(bert::Bert::read(config, sentences)?),
        _ => {
            return Err(Error::Unsupported(format!(
                "its architecture is {}, not llama, smollm3, qwen2, qwen3, gpt2 or bert",
                config.json["model_type"]
            )));
        }
    })
}

pub(super) struct ConfigFile {
    path: PathBuf,
    pub json: Json,
}

impl ConfigFile {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("config.json");
        Ok(Self { json: read_json(&path)?, path })
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.json).map_err(|error| self.malformed(error))
    }

    fn malformed(&self, reason: impl ToString) -> Error {
        Error::malformed(&self.path, reason)
    }

    /// Refuses a value that llama.cpp's model would silently differ from. The key may be absent.
    fn expect(&self, key: &str, allowed: &[impl Into<Json> + Clone]) -> Result<(), Error> {
        let found = &self.json[key];
        match found.is_null() || allowed.iter().any(|value| value.clone().into() == *found) {
            true => Ok(()),
            false => Err(Error::Unsupported(format!("its {key} is {found}"))),
        }
    }

    fn check_sizes(&self, layers: NonZeroU32, tokens: NonZeroU32) -> Result<(), Error> {
        match layers.get() > MAX_LAYERS || tokens.get() > MAX_TOKENS {
            true => Err(self.malformed("too many layers or tokens")),
            false => Ok(()),
        }
    }

    fn check_heads(&self, they_divide: bool) -> Result<(), Error> {
        they_divide.then_some(()).ok_or_else(|| self.malformed("the attention heads don't divide"))
    }

    fn check_positive(&self, name: &str, value: f32) -> Result<(), Error> {
        match value.is_finite() && value > 0.0 {
            true => Ok(()),
            false => Err(self.malformed(format!("{name} is not a finite number above 0"))),
        }
    }
}

fn counts(counts: impl IntoIterator<Item = (&'static str, u32)>) -> Settings {
    counts.into_iter().map(|(key, count)| (key, Value::U32(count))).collect()
}

fn size(count: NonZeroU32) -> usize {
    count.get() as usize
}
