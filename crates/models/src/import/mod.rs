//! Converts a Llama-architecture safetensors folder to a Q8_0 GGUF file.

mod checkpoint;
mod config;
mod layout;
mod pre_tokenizer;
mod tokenizer;

use std::fs::{self, File};
use std::path::Path;

use serde::de::DeserializeOwned;

use checkpoint::Checkpoint;
pub(crate) use checkpoint::is_weights;
use config::Config;
use layout::Planned;

use crate::error::AtPath;
use crate::gguf::{self, Encoding, Value};
use crate::{Error, Reporter};

/// All that the import reads beside the weights.
pub(crate) const METADATA_FILES: [&str; 5] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
];

type Metadata = Vec<(String, Value)>;

/// Refuses a model that can't be imported, before its weights are there.
pub(crate) fn check_supported(folder: &Path) -> Result<(), Error> {
    tokenizer::metadata(folder, &Config::read(folder)?).map(drop)
}

/// Writes `target`, and removes it again if that fails.
pub(crate) fn import(folder: &Path, target: &Path, progress: &dyn Reporter) -> Result<(), Error> {
    let config = Config::read(folder)?;
    let mut metadata = config.metadata();
    metadata.extend(tokenizer::metadata(folder, &config)?);
    let checkpoint = Checkpoint::open(folder)?;
    let plan = layout::plan(&config, &checkpoint)?;
    let all_q8_0 = plan.iter().all(|p| p.tensor.encoding != Encoding::F16);
    let file_type = match all_q8_0 {
        true => llama_cpp_sys_2::LLAMA_FTYPE_MOSTLY_Q8_0,
        false => llama_cpp_sys_2::LLAMA_FTYPE_MOSTLY_F16,
    };
    metadata.push(("general.file_type".into(), Value::U32(file_type as _)));

    write(target, &metadata, &plan, &checkpoint, progress).inspect_err(|_| {
        // It is of no use, and on a full disk it is in the way.
        let _ = fs::remove_file(target);
    })
}

fn write(
    target: &Path,
    metadata: &Metadata,
    plan: &[Planned],
    checkpoint: &Checkpoint,
    progress: &dyn Reporter,
) -> Result<(), Error> {
    let tensors: Vec<_> = plan.iter().map(|planned| planned.tensor.clone()).collect();
    // About a byte per value, which is close enough for a bar.
    let size = |tensor: &gguf::Tensor| (tensor.rows * tensor.columns) as u64;
    progress.begin("Importing to Q8_0", tensors.iter().map(size).sum());
    let mut file = File::create(target).at(target)?;
    gguf::write_header(&mut file, metadata, &tensors).at(target)?;
    for planned in plan {
        let values = planned.values(checkpoint)?;
        gguf::write_tensor(&mut file, &planned.tensor, &values).at(target)?;
        progress.advance(size(&planned.tensor));
    }
    file.sync_all().at(target)
}

fn read_text(path: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(path).at(path)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_str(&read_text(path)?).map_err(|error| Error::malformed(path, error))
}

fn read_optional_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, Error> {
    match path.exists() {
        true => read_json(path),
        false => Ok(T::default()),
    }
}
