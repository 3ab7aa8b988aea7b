//! Each server's order of samplers. A sampler that a client's own order leaves out doesn't run.

use serde_json::Value;

use crate::dialects::Dialect;
use crate::dialects::fields::Fields;
use crate::error::ApiError;

/// llama-server's default order: our stage, its letter, and its names there, the usual one first.
const LLAMA: [(&str, char, &[&str]); 10] = [
    ("penalties", 'e', &["penalties"]),
    ("dry", 'd', &["dry"]),
    ("top-n-sigma", 's', &["top_n_sigma"]),
    ("top_k", 'k', &["top_k"]),
    ("typical", 'y', &["typ_p", "typical_p", "typical", "typ"]),
    ("top_p", 'p', &["top_p", "nucleus"]),
    ("min_p", 'm', &["min_p"]),
    ("xtc", 'x', &["xtc"]),
    ("temperature", 't', &["temperature", "temp"]),
    ("adaptive-p", 'a', &["adaptive_p"]),
];

/// By KoboldCpp's numbers. 1 is top-a and 3 is tail-free, which are refused unless they are off.
const KOBOLD: [&[&str]; 7] = [
    &["top_k"],
    &[],
    &["top_p", "min_p"],
    &[],
    &["typical"],
    &["temperature", "top-n-sigma"],
    &["penalties"],
];
const KOBOLD_DEFAULT: [usize; 7] = [6, 0, 1, 3, 4, 2, 5];

/// The native API's order, since OpenAI publishes none.
const OPENAI: [&str; 11] = [
    "penalties",
    "dry",
    "temperature",
    "top-n-sigma",
    "top_k",
    "typical",
    "top_p",
    "min_p",
    "xtc",
    "adaptive-p",
    "mirostat",
];

pub(super) fn chain(
    dialect: Dialect,
    fields: &Fields,
    has_mirostat: bool,
) -> Result<Vec<&'static str>, ApiError> {
    let numbers = fields.get("sampler_order")?.filter(|list: &Vec<usize>| !list.is_empty());
    let (field, chain) = match (fields.raw("samplers"), numbers, dialect) {
        (Some(_), Some(_), _) => {
            return Err(fields.refuse("samplers", "give it or `sampler_order`, not both"));
        }
        (None, Some(numbers), _) => ("sampler_order", kobold(&numbers, has_mirostat)),
        (None, None, Dialect::Kobold) => ("sampler_order", kobold(&KOBOLD_DEFAULT, has_mirostat)),
        (None, None, Dialect::OpenAi) => return Ok(OPENAI.into()),
        _ if has_mirostat => return Ok(vec!["temperature", "mirostat"]),
        (None, None, _) => return Ok(llama_chain()),
        (Some(Value::String(letters)), ..) => {
            ("samplers", letters.chars().map(by_letter).collect())
        }
        (Some(_), ..) => ("samplers", by_names(&fields.required::<Vec<_>>("samplers")?)),
    };
    let mut chain: Vec<_> = chain.map_err(|why: String| fields.refuse(field, why))?;
    if let Some(twice) = (1..chain.len()).find(|&place| chain[..place].contains(&chain[place])) {
        return Err(fields.refuse(field, format!("{} appears twice", chain[twice])));
    }
    // It picks the token, so llama.cpp runs it last wherever it is listed.
    chain.sort_by_key(|stage| *stage == "adaptive-p");
    Ok(chain)
}

pub(in crate::dialects) fn llama_chain() -> Vec<&'static str> {
    LLAMA.map(|(stage, ..)| stage).into()
}

/// The chain as llama-server would show it.
pub(in crate::dialects) fn llama_names(chain: &[&str]) -> Vec<&'static str> {
    let name = |stage| LLAMA.iter().find(|(ours, ..)| *ours == stage).map(|(.., names)| names[0]);
    chain.iter().copied().filter_map(name).collect()
}

fn kobold(numbers: &[usize], has_mirostat: bool) -> Result<Vec<&'static str>, String> {
    let mut chain = vec!["dry"];
    for &number in numbers {
        chain.extend(*KOBOLD.get(number).ok_or_else(|| format!("{number} is not from 0 to 6"))?);
    }
    chain.extend(["xtc", "adaptive-p"]);
    Ok(if has_mirostat { vec!["dry", "penalties", "temperature", "mirostat"] } else { chain })
}

fn by_letter(letter: char) -> Result<&'static str, String> {
    let found = LLAMA.iter().find(|(_, known, _)| *known == letter);
    found.map(|(stage, ..)| *stage).ok_or_else(|| format!("there is no sampler {letter:?}"))
}

fn by_names(names: &[String]) -> Result<Vec<&'static str>, String> {
    let plain = |name: &str| name.replace(['_', '-'], "").to_ascii_lowercase();
    let stage = |name: &String| {
        let wanted = plain(name);
        let found =
            LLAMA.iter().find(|(.., known)| known.iter().any(|known| plain(known) == wanted));
        found.map(|(stage, ..)| *stage).ok_or_else(|| format!("there is no sampler {name:.40?}"))
    };
    // Older clients still list tail-free sampling, which is refused unless it is off.
    names.iter().filter(|name| *name != "tfs_z").map(stage).collect()
}
