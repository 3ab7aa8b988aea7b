//! XLM-RoBERTa's tokenizer, which the multilingual MiniLM models have.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use llama_cpp_sys_2 as sys;
use serde::Deserialize;

use super::table::Table;
use super::{TokenizerFiles, steps};
use crate::Error;
use crate::gguf::Value;
use crate::import::Settings;

#[derive(Deserialize)]
struct Unigram {
    vocab: Vec<(String, f32)>,
    unk_id: u32,
}

pub(super) fn settings(files: &TokenizerFiles) -> Result<Settings, Error> {
    let steps = [steps(&files.json["normalizer"]), steps(&files.json["pre_tokenizer"])].concat();
    // llama.cpp's own treatment of spaces stands in for these.
    let is_about_spaces = |step: &&serde_json::Value| {
        step["type"] == "WhitespaceSplit" || step["pattern"]["Regex"] == " {2,}"
    };
    let steps = Vec::from_iter(steps.into_iter().filter(|step| !is_about_spaces(step)));
    let map = match steps[..] {
        [map, spaces] if spaces["type"] == "Metaspace" => map["precompiled_charsmap"].as_str(),
        _ => None,
    };
    let unlike = || Error::Unsupported("its tokenizer splits text unlike XLM-RoBERTa's".into());
    let map = map.filter(|_| !files.sentences.do_lower_case).ok_or_else(unlike)?;
    let map = BASE64_STANDARD.decode(map).map_err(|error| files.malformed(error))?;
    check_map(&map).ok_or_else(|| files.malformed("its precompiled_charsmap is damaged"))?;

    let Unigram { vocab, unk_id } = files.part("model")?;
    let (spellings, mut scores): (Vec<_>, Vec<_>) = vocab.into_iter().unzip();
    let ordinary = (0..).zip(spellings).map(|(id, text)| (id, text, sys::LLAMA_TOKEN_TYPE_NORMAL));
    let mut table = Table::new(files, ordinary)?;
    scores.resize(files.size, 0.0);
    let unknown = table.types.get_mut(unk_id as usize);
    *unknown.ok_or_else(|| files.malformed("unk_id is no token"))? = sys::LLAMA_TOKEN_TYPE_UNKNOWN;
    let [first, last] = table.frame(files)?;
    let mut settings = vec![
        ("model", "t5".into()),
        ("scores", Value::F32s(scores)),
        ("precompiled_charsmap", Value::Bytes(map)),
        ("add_space_prefix", Value::Bool(true)),
        ("remove_extra_whitespaces", Value::Bool(true)),
        ("unknown_token_id", Value::U32(unk_id)),
        ("bos_token_id", Value::U32(first)),
        ("eos_token_id", Value::U32(last)),
        ("seperator_token_id", Value::U32(last)),
    ];
    let switches = ["add_bos_token", "add_eos_token", "add_sep_token"];
    settings.extend(switches.map(|key| (key, Value::Bool(true))));
    settings.extend(table.into_settings());
    Ok(settings)
}

/// The map is a trie of the texts to replace, and then their replacements. llama.cpp ends the process
/// if a text leads it out of either.
fn check_map(map: &[u8]) -> Option<()> {
    let (length, rest) = map.split_first_chunk()?;
    let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    let unit = |index: u32| trie.as_chunks().0.get(index as usize).copied().map(u32::from_le_bytes);
    let offset = |unit: u32| (unit >> 10) << ((unit & 1 << 9) >> 6);
    let (mut unvisited, mut seen) = (vec![offset(unit(0)?)], HashSet::new());
    while let Some(node) = unvisited.pop() {
        for byte in 1..=0xFF {
            let child = unit(node ^ byte)?;
            if child & (1 << 31 | 0xFF) == byte {
                let next = node ^ byte ^ offset(child);
                if child & 1 << 8 != 0 {
                    replacements.get((unit(next)? & !(1 << 31)) as usize)?;
                }
                unvisited.extend(seen.insert(next).then_some(next));
            }
        }
    }
    replacements.ends_with(&[0]).then_some(())
}

#[test]
fn a_map_that_leads_outside_itself_is_refused() {
    let map = |units: &[u32]| {
        let words = [4 * units.len() as u32].into_iter().chain(units.iter().copied());
        check_map(&Vec::from_iter(words.flat_map(u32::to_le_bytes).chain(*b"x\0")))
    };
    // The byte 1 leads to the unit 2, which holds the place of its replacement.
    let with_place = |place: u32| {
        let mut units = [0; 256];
        (units[1], units[2]) = (1 | 1 << 8 | 3 << 10, 1 << 31 | place);
        map(&units)
    };
    assert_eq!([with_place(0), with_place(2), map(&[0]), map(&[])], [Some(()), None, None, None]);
}
