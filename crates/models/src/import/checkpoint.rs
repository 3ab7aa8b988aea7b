//! Reads tensors from a folder's safetensors files, a part at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::AtPath;
use crate::gguf::Encoding;
use crate::{Error, files};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// `model.safetensors` or one of its shards, and not an adapter or a copy in another layout.
pub(crate) fn is_weights(name: &str) -> bool {
    name == "model.safetensors" || (name.starts_with("model-") && name.ends_with(".safetensors"))
}

pub(super) struct Checkpoint {
    pub folder: PathBuf,
    tensors: BTreeMap<String, Stored>,
}

struct Stored {
    path: PathBuf,
    data_start: u64,
    info: TensorInfo,
}

impl Checkpoint {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let mut paths = files::with_extension(folder, "safetensors")?;
        paths.retain(|path| is_weights(&files::name(path)));
        if paths.is_empty() {
            return Err(Error::malformed(folder, "it has no model.safetensors"));
        }
        let mut tensors = BTreeMap::new();
        for path in paths {
            let (data_start, header) = read_header(&path)?;
            for (name, info) in header.tensors() {
                let stored = Stored { path: path.clone(), data_start, info: info.clone() };
                if tensors.insert(name.clone(), stored).is_some() {
                    return Err(Error::malformed(&path, format!("another file has {name} too")));
                }
            }
        }
        let folder = folder.to_owned();
        Ok(Self { folder, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensors.get(name)?.info.shape)
    }

    /// Panics unless `shape` knows the name.
    pub fn encoding(&self, name: &str) -> Result<Encoding, Error> {
        match self.tensors[name].info.dtype {
            Dtype::F32 => Ok(Encoding::F32),
            Dtype::F16 => Ok(Encoding::F16),
            Dtype::BF16 => Ok(Encoding::BF16),
            other => Err(Error::Unsupported(format!("{name} is stored as {other}"))),
        }
    }

    /// These of its values, which must exist.
    pub fn read(&self, name: &str, wanted: Range<usize>) -> Result<Vec<f32>, Error> {
        let (Stored { path, data_start, info }, encoding) =
            (&self.tensors[name], self.encoding(name)?);
        let size = if encoding == Encoding::F32 { 4 } else { 2 };
        let mut bytes = vec![0; wanted.len() * size];
        let mut file = File::open(path).at(path)?;
        let start = data_start + (info.data_offsets.0 + wanted.start * size) as u64;
        file.seek(SeekFrom::Start(start)).at(path)?;
        file.read_exact(&mut bytes).at(path)?;
        let values = match encoding {
            Encoding::F32 => decode(&bytes, f32::from_le_bytes),
            Encoding::F16 => decode(&bytes, |pair| f16::from_le_bytes(pair).to_f32()),
            _ => decode(&bytes, |pair| bf16::from_le_bytes(pair).to_f32()),
        };
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::malformed(path, format!("{name} holds NaN or infinity")));
        }
        Ok(values)
    }
}

fn decode<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(value).collect()
}

/// Returns where the data starts, and the header.
fn read_header(path: &Path) -> Result<(u64, Metadata), Error> {
    let damaged = |why: &str| Error::malformed(path, format!("damaged or incomplete: {why}"));
    let mut file = File::open(path).at(path)?;
    let file_size = file.metadata().at(path)?.len();
    let mut length = [0; 8];
    let read = file.read_exact(&mut length);
    read.map_err(|error| damaged(&error.to_string()))?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES.min(file_size - 8) {
        return Err(damaged("it doesn't begin with a safetensors header"));
    }
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header).at(path)?;
    let header = serde_json::from_slice::<Metadata>(&header);
    let header = header.map_err(|error| damaged(&error.to_string()))?;
    let expected = (8 + length).saturating_add(header.data_len() as u64);
    if file_size != expected {
        return Err(damaged(&format!("it has {file_size} bytes, not {expected}")));
    }
    Ok((8 + length, header))
}
