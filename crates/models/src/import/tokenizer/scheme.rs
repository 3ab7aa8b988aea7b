//! Finds the tokenizer of llama.cpp that splits text as a tokenizer.json says.
//!
//! llama.cpp has fixed tokenizers, chosen by name. A wrong choice would change tokens silently, so
//! anything that isn't recognised exactly is refused.

use serde_json::Value as Json;

use crate::Error;

const LLAMA_3_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    /// `splitter` is llama.cpp's name for it.
    ByteLevel {
        splitter: &'static str,
    },
    SentencePiece {
        adds_space: bool,
    },
}

#[derive(Debug, PartialEq)]
enum Step {
    SingleDigits,
    Gpt2Split,
    Llama3Split,
    QwenSplit,
    ComposeAccents,
    BytesOnly,
    PrependSpace,
    MarkSpaces,
    Unknown,
}

pub(super) fn recognise(normalizer: &Json, splitter: &Json, model: &Json) -> Result<Scheme, Error> {
    use Step::*;
    let steps = [normalizer, splitter].into_iter().flat_map(super::steps);
    let steps = Vec::from_iter(steps.flat_map(meaning));
    let byte_level = |splitter| Ok(Scheme::ByteLevel { splitter });
    let flag = |name: &str| model[name] == true;
    match (&steps[..], flag("byte_fallback"), flag("ignore_merges")) {
        ([SingleDigits, Gpt2Split], false, false) => byte_level("smollm"),
        ([Gpt2Split], false, false) => byte_level("gpt-2"),
        ([Llama3Split, BytesOnly], false, _) => byte_level("llama-bpe"),
        // llama.cpp leaves accents as they come, for every Qwen file. Nearly all text has them composed.
        ([ComposeAccents, QwenSplit, BytesOnly], false, false) => byte_level("qwen2"),
        ([PrependSpace, MarkSpaces], true, false) => Ok(Scheme::SentencePiece { adds_space: true }),
        ([MarkSpaces], true, false) => Ok(Scheme::SentencePiece { adds_space: false }),
        _ => Err(Error::Unsupported(
            "its tokenizer splits text unlike SmolLM, GPT-2, Qwen, Llama 2 and Llama 3".into(),
        )),
    }
}

fn meaning(json: &Json) -> Vec<Step> {
    let step = match json["type"].as_str() {
        Some("NFC") => Step::ComposeAccents,
        Some("Digits") if json["individual_digits"] == true => Step::SingleDigits,
        Some("ByteLevel") if json["add_prefix_space"] == true => Step::Unknown,
        Some("ByteLevel") if json["use_regex"] == false => Step::BytesOnly,
        Some("ByteLevel") => Step::Gpt2Split,
        Some("Split") if json["pattern"]["Regex"] == LLAMA_3_PATTERN => Step::Llama3Split,
        Some("Split") if json["pattern"]["Regex"] == QWEN_PATTERN => Step::QwenSplit,
        Some("Prepend") if json["prepend"] == "▁" => Step::PrependSpace,
        Some("Replace") if json["pattern"]["String"] == " " && json["content"] == "▁" => {
            Step::MarkSpaces
        }
        Some("Metaspace") if json["replacement"] == "▁" => {
            if json["prepend_scheme"] != "never" && json["add_prefix_space"] != false {
                return vec![Step::PrependSpace, Step::MarkSpaces];
            }
            Step::MarkSpaces
        }
        _ => Step::Unknown,
    };
    vec![step]
}
