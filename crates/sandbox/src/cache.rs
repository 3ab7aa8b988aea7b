//! Compiled components and functions on disk.
//!
//! A file is the compiler's artefact followed by a checksum of its name and that artefact. Anything
//! else under that name is compiled anew, so a damaged cache costs time and nothing more.
#![allow(unsafe_code)]

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::LoadError;

const CHECKSUM_BYTES: usize = 16;

/// Goes up with each change to how plugins are rewritten, so that they are compiled again.
const REWRITING: u32 = 1;

pub(crate) struct Cache {
    folder: PathBuf,
    engine: Engine,
    /// Stands for wasmtime's version and settings, and the processor.
    engine_hash: u64,
}

impl Cache {
    pub fn new(folder: PathBuf, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        (env!("CARGO_PKG_VERSION"), REWRITING).hash(&mut hasher);
        Self { folder, engine: engine.clone(), engine_hash: hasher.finish() }
    }

    /// The component stored under `key`, or else the one that `compile` gives, which is then stored.
    pub fn get_or_compile(
        &self,
        key: &[&[u8; 32]],
        compile: impl FnOnce() -> Result<Vec<u8>, LoadError>,
    ) -> Result<Component, LoadError> {
        let name = self.name(key, "cwasm");
        if let Ok(component) = self.read(&name) {
            return Ok(component);
        }
        let artefact = compile()?;
        // Read back, because a mapped file's pages are shared and can be paged out.
        let stored = self.write(&name, &artefact).and_then(|()| self.read(&name));
        let compiled = stored.or_else(|error| {
            let folder = self.folder.display();
            tracing::warn!("cannot cache a compiled plugin in {folder}: {error:#}");
            // SAFETY: wasmtime made it just now.
            unsafe { Component::deserialize(&self.engine, &artefact) }
        });
        compiled.map_err(|error| LoadError::NotWasm(format!("{error:#}")))
    }

    pub fn name(&self, key: &[&[u8; 32]], extension: &str) -> String {
        let hash = Sha256::new_with_prefix(self.engine_hash.to_le_bytes());
        let hash = key.iter().fold(hash, |hash, part| hash.chain_update(part));
        format!("{}.{extension}", hex::encode(hash.finalize()))
    }

    /// The artefact that `write` stored.
    pub fn read_bytes(&self, name: &str) -> wasmtime::Result<Vec<u8>> {
        let path = self.folder.join(name);
        let mut bytes = std::fs::read(&path)?;
        verify(name, &bytes[..], bytes.len() as u64, &path)?;
        bytes.truncate(bytes.len() - CHECKSUM_BYTES);
        Ok(bytes)
    }

    /// Never maps the stored file, or a write to it would change code that was already checked.
    fn read(&self, name: &str) -> wasmtime::Result<Component> {
        let path = self.folder.join(name);
        let Ok((copy, length)) = self.private_copy(&path) else {
            // The folder is full or read-only.
            let bytes = self.read_bytes(name)?;
            // SAFETY: the checksum shows that this is what `write` stored.
            return unsafe { Component::deserialize(&self.engine, bytes) };
        };
        verify(name, BufReader::with_capacity(1 << 16, &copy), length, &path)?;
        // SAFETY: likewise, and the copy has no name by which it could be changed.
        unsafe {
            Component::deserialize_file(&self.engine, format!("/dev/fd/{}", copy.as_raw_fd()))
        }
    }

    fn private_copy(&self, path: &Path) -> io::Result<(File, u64)> {
        let (mut stored, mut copy) = (File::open(path)?, tempfile::tempfile_in(&self.folder)?);
        let length = io::copy(&mut stored, &mut copy)?;
        copy.rewind()?;
        Ok((copy, length))
    }

    pub fn write(&self, name: &str, artefact: &[u8]) -> wasmtime::Result<()> {
        DirBuilder::new().mode(0o700).recursive(true).create(&self.folder)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(artefact)?;
        file.write_all(&checksum(name, artefact)?)?;
        file.persist(self.folder.join(name))?;
        Ok(())
    }
}

fn verify(name: &str, mut file: impl BufRead, length: u64, path: &Path) -> wasmtime::Result<()> {
    let artefact = (&mut file).take(length.saturating_sub(CHECKSUM_BYTES as u64));
    let (found, mut recorded) = (checksum(name, artefact)?, Vec::new());
    file.read_to_end(&mut recorded)?;
    if recorded != found {
        tracing::warn!("{} is damaged; compiling it again", path.display());
        wasmtime::bail!("the checksum is wrong");
    }
    Ok(())
}

/// Against damage, not forgery. A start can read 100 MB, too much for a cryptographic hash.
fn checksum(name: &str, mut artefact: impl BufRead) -> io::Result<[u8; CHECKSUM_BYTES]> {
    let mut hash = XxHash3_128::new();
    hash.write(name.as_bytes());
    while let bytes @ [_, ..] = artefact.fill_buf()? {
        hash.write(bytes);
        let count = bytes.len();
        artefact.consume(count);
    }
    Ok(hash.finish_128().to_le_bytes())
}

#[test]
fn what_it_compiles_checks_the_clock_within_a_long_fill() {
    use wasmtime::{Store, UpdateDeadline, component::Linker};

    let fills_8_mb = "(component \
        (core module $m (memory 128) \
          (func $fill (memory.fill (i32.const 0) (i32.const 7) (i32.const 0x800000))) (start $fill)) \
        (core instance (instantiate $m)))";
    let engine = Engine::new(&crate::runtime::engine_config()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::new(folder.path().into(), &engine);
    let compile = || crate::compiler::compile(&wat::parse_str(fills_8_mb).unwrap(), &cache);
    let component = cache.get_or_compile(&[], compile).unwrap();
    let mut store = Store::new(&engine, 0);
    store.epoch_deadline_callback(|mut store| {
        *store.data_mut() += 1;
        Ok(UpdateDeadline::Continue(0))
    });
    Linker::new(&engine).instantiate(&mut store, &component).unwrap();
    assert!(*store.data() >= 8, "{}", store.data());
}
