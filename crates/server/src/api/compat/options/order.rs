//! Each server's order of samplers. A sampler that a client's own order leaves out doesn't run.

use serde_json::Value;

use super::DefaultOrder;
use super::samplers::is_greedy;
use crate::api::compat::fields::{Fields, Texts};
use crate::error::{ApiError, quoted};

/// The stages that come before constraints where they lead the chain, since they ban nothing.
pub(super) const PENALTIES: [&str; 3] = ["penalties", "dry", "favour-prompt"];

/// They steer by the token that is drawn, so they run last wherever they are listed.
const LAST: [&str; 2] = ["adaptive-p", "mirostat"];

/// llama-server's default order: our stage, its letter, and its names there, the usual one first.
/// Only its older versions have tail-free sampling.
const LLAMA: [(&str, char, &[&str]); 11] = [
    ("penalties", 'e', &["penalties"]),
    ("dry", 'd', &["dry"]),
    ("top-n-sigma", 's', &["top_n_sigma"]),
    ("top_k", 'k', &["top_k"]),
    ("tail-free", 'f', &["tfs_z", "tfs"]),
    ("typical", 'y', &["typ_p", "typical_p", "typical", "typ"]),
    ("top_p", 'p', &["top_p", "nucleus"]),
    ("min_p", 'm', &["min_p"]),
    ("xtc", 'x', &["xtc"]),
    ("temperature", 't', &["temperature", "temp"]),
    ("adaptive-p", 'a', &["adaptive_p"]),
];

/// By KoboldCpp's numbers.
const KOBOLD: [&[&str]; 7] = [
    &["top_k"],
    &["top-a"],
    &["top_p", "min_p"],
    &["tail-free"],
    &["typical"],
    &["temperature", "top-n-sigma"],
    &["penalties"],
];
const KOBOLD_DEFAULT: [usize; 7] = [6, 0, 1, 3, 4, 2, 5];

/// The native API's order, since OpenAI publishes none.
const OPENAI: [&str; 12] = [
    "penalties",
    "dry",
    "temperature",
    "top-n-sigma",
    "top_k",
    "tail-free",
    "typical",
    "top_p",
    "min_p",
    "xtc",
    "adaptive-p",
    "mirostat",
];

/// Our stages under the names of a `sampler_priority`: text-generation-webui's, then Aphrodite's.
const PRIORITY_NAMES: [(&str, &[&str]); 15] = [
    ("penalties", &["repetition_penalty", "penalties"]),
    ("dry", &["dry"]),
    ("favour-prompt", &["encoder_repetition_penalty"]),
    ("temperature", &["temperature"]),
    ("smoothing", &["quadratic_sampling", "quadratic"]),
    ("top-n-sigma", &["top_n_sigma", "top_nsigma"]),
    ("top_k", &["top_k", "top_p_top_k"]),
    ("top_p", &["top_p", "top_p_top_k"]),
    ("typical", &["typical_p"]),
    ("epsilon-cutoff", &["epsilon_cutoff"]),
    ("eta-cutoff", &["eta_cutoff"]),
    ("tail-free", &["tfs"]),
    ("top-a", &["top_a"]),
    ("min_p", &["min_p"]),
    ("xtc", &["xtc"]),
];

pub(super) fn chain(
    default: DefaultOrder,
    fields: &Fields,
    has_mirostat: bool,
) -> Result<Vec<&'static str>, ApiError> {
    let mut chain = listed_chain(default, fields, has_mirostat)?;
    let has_numbers = fields.get("sampler_order")?.is_some_and(|list: Vec<usize>| !list.is_empty());
    add_unlistable(&mut chain, has_numbers);
    if let Some(Texts(names)) = fields.get("sampler_priority")? {
        let names =
            Vec::from_iter(names.iter().flat_map(|list| list.split([',', '\n'])).map(str::trim));
        // As there, one that is left out runs first.
        chain.sort_by_key(|stage| {
            let known = PRIORITY_NAMES.iter().find(|(ours, _)| ours == stage);
            names.iter().position(|name| known.is_some_and(|(_, known)| known.contains(name)))
        });
    }
    if fields.is_on("temperature_last")? {
        chain.sort_by_key(|stage| {
            ["temperature", "smoothing"].iter().position(|late| late == stage)
        });
    }
    if is_greedy(fields)? {
        chain.retain(|stage| PENALTIES.contains(stage));
        chain.push("temperature");
    }
    chain.sort_by_key(|stage| LAST.contains(stage));
    Ok(chain)
}

/// Adds the samplers that the list has no name for, so that none is left out for that reason.
fn add_unlistable(chain: &mut Vec<&'static str>, lists_top_a: bool) {
    let after =
        |chain: &[&str], stage| chain.iter().position(|own| *own == stage).map(|place| place + 1);
    chain.insert(after(chain, "temperature").unwrap_or(chain.len()), "smoothing");
    let penalties = chain.iter().take_while(|stage| PENALTIES.contains(stage)).count();
    chain.insert(penalties, "favour-prompt");
    // Where Mirostat has turned the other cuts off, these are off too.
    if !chain.contains(&"mirostat") || chain.contains(&"top_k") {
        let place = after(chain, "top_k").unwrap_or(penalties + 1);
        let cuts = ["top-a", "epsilon-cutoff", "eta-cutoff"];
        let has_top_a = lists_top_a || chain.contains(&"top-a");
        chain.splice(place..place, cuts[usize::from(has_top_a)..].iter().copied());
    }
}

fn listed_chain(
    default: DefaultOrder,
    fields: &Fields,
    has_mirostat: bool,
) -> Result<Vec<&'static str>, ApiError> {
    let numbers = fields.get("sampler_order")?.filter(|list: &Vec<usize>| !list.is_empty());
    let (field, chain) = match (fields.raw("samplers"), numbers, default) {
        (Some(_), Some(_), _) => {
            return Err(fields.refuse("samplers", "give it or `sampler_order`, not both"));
        }
        (None, Some(numbers), _) => ("sampler_order", kobold(&numbers, has_mirostat)),
        (None, None, DefaultOrder::Numbered) => {
            ("sampler_order", kobold(&KOBOLD_DEFAULT, has_mirostat))
        }
        (None, None, DefaultOrder::TemperatureFirst) => return Ok(OPENAI.into()),
        _ if has_mirostat => return Ok(vec!["temperature", "mirostat"]),
        (None, None, _) => return Ok(llama_chain()),
        (Some(Value::String(letters)), ..) => {
            ("samplers", letters.chars().map(by_letter).collect())
        }
        (Some(_), ..) => ("samplers", by_names(&fields.required::<Vec<_>>("samplers")?)),
    };
    let chain: Vec<_> = chain.map_err(|why: String| fields.refuse(field, why))?;
    if let Some(twice) = (1..chain.len()).find(|&place| chain[..place].contains(&chain[place])) {
        return Err(fields.refuse(field, format!("{} appears twice", chain[twice])));
    }
    Ok(chain)
}

pub fn llama_chain() -> Vec<&'static str> {
    LLAMA.map(|(stage, ..)| stage).into()
}

/// The chain as llama-server would show it.
pub fn llama_names(chain: &[&str]) -> Vec<&'static str> {
    let name = |stage| LLAMA.iter().find(|(ours, ..)| *ours == stage).map(|(.., names)| names[0]);
    chain.iter().copied().filter(|stage| *stage != "tail-free").filter_map(name).collect()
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
        found
            .map(|(stage, ..)| *stage)
            .ok_or_else(|| format!("there is no sampler {}", quoted(name)))
    };
    // SillyTavern lists typical sampling under its old name and its new one.
    let has_old_name = names.iter().any(|name| name == "typ_p");
    names.iter().filter(|name| !(has_old_name && *name == "typical_p")).map(stage).collect()
}
