//! Converts a safetensors folder to a GGUF file.

mod architecture;
mod checkpoint;
mod file_type;
mod plan;
mod sentences;
mod tokenizer;

use std::fs::{self, File};
use std::path::Path;

use serde::de::DeserializeOwned;

use architecture::Architecture;
use checkpoint::Checkpoint;
pub(crate) use checkpoint::is_weights;
pub(crate) use file_type::FileType;
use plan::{Plan, Planned};
use sentences::Sentences;

use crate::error::AtPath;
use crate::gguf::{self, Value};
use crate::{Error, Reporter};

/// All that the import reads beside the weights.
pub(crate) const METADATA_FILES: [&str; 8] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "modules.json",
    "sentence_bert_config.json",
    sentences::POOLING_FILE,
];

type Metadata = Vec<(String, Value)>;

/// Keys of the metadata, without the prefix that they share.
type Settings = Vec<(&'static str, Value)>;

/// Refuses a model that can't be imported, before its weights are there.
pub(crate) fn check_supported(folder: &Path, tag: Option<&str>) -> Result<(), Error> {
    tag.map(FileType::of_tag).transpose()?;
    describe(folder).map(drop)
}

/// Writes `target`, and removes it again if that fails.
pub(crate) fn import(
    folder: &Path,
    tag: Option<&str>,
    target: &Path,
    progress: &dyn Reporter,
) -> Result<(), Error> {
    let (architecture, mut metadata) = describe(folder)?;
    let file_type = FileType::of_tag(tag.unwrap_or(architecture.usual_type()))?;
    metadata.push(("general.file_type".into(), Value::U32(file_type.number)));
    let checkpoint = Checkpoint::open(folder)?;
    let mut plan = Plan::new(&checkpoint, file_type.encoding);
    architecture.plan(&mut plan)?;
    let plan = plan.finish(architecture.name())?;

    // The quantiser reads a GGUF file, so one with the checkpoint's own encodings comes first.
    let exact = target.with_extension("exact");
    let first = if file_type.encoding.is_some() { target } else { &exact };
    // About a byte per value, which is close enough for a bar.
    let size = plan.iter().map(|planned| (planned.tensor.rows * planned.tensor.columns) as u64);
    progress.begin(&format!("Importing to {}", file_type.name), size.sum());
    let written = write(first, &metadata, &plan, &checkpoint, progress).and_then(|()| {
        if file_type.encoding.is_none() {
            progress.begin_unmeasured(&format!("Quantising to {}", file_type.name));
            gguf::quantise(&exact, target, file_type.number).at(target)?;
        }
        File::open(target).and_then(|file| file.sync_all()).at(target)
    });
    // They are of no use, and on a full disk they are in the way.
    let _ = fs::remove_file(&exact);
    written.inspect_err(|_| _ = fs::remove_file(target))
}

fn describe(folder: &Path) -> Result<(Box<dyn Architecture>, Metadata), Error> {
    let (config, sentences) = (architecture::ConfigFile::read(folder)?, Sentences::read(folder)?);
    let architecture = architecture::recognise(&config, sentences)?;
    let mut metadata = vec![
        ("general.architecture".into(), architecture.name().into()),
        ("general.quantization_version".into(), Value::U32(2)),
    ];
    metadata.extend(prefixed(architecture.name(), architecture.settings()));
    metadata.extend(tokenizer::metadata(folder, &config.json, &*architecture, sentences)?);
    Ok((architecture, metadata))
}

fn prefixed(prefix: &str, settings: Settings) -> impl Iterator<Item = (String, Value)> {
    settings.into_iter().map(move |(key, value)| (format!("{prefix}.{key}"), value))
}

fn write(
    target: &Path,
    metadata: &Metadata,
    plan: &[Planned],
    checkpoint: &Checkpoint,
    progress: &dyn Reporter,
) -> Result<(), Error> {
    let tensors: Vec<_> = plan.iter().map(|planned| planned.tensor.clone()).collect();
    let mut file = File::create(target).at(target)?;
    gguf::write_header(&mut file, metadata, &tensors).at(target)?;
    for planned in plan {
        for rows in planned.slabs() {
            let values = planned.values(checkpoint, rows.clone())?;
            gguf::write_rows(&mut file, &planned.tensor, rows.start, &values).at(target)?;
            progress.advance(values.len() as u64);
        }
    }
    Ok(())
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
