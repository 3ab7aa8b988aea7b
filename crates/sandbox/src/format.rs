//! Checks what a file imports and exports, and wraps a core module as a component.

use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::LoadError;

const WIT: &str = include_str!("../../../wit/plugin.wit");
pub(crate) const VERSION: &str = "1.0.0";
pub(crate) const HOST: &str = "logitbox:plugin/host@1.0.0";

/// How a core module names the interfaces under the standard, newer mangling.
const STANDARD_PREFIX: &str = "cm32p2|";
const STANDARD_VERSION: &str = "1";

/// The names at the outermost level of a file.
#[derive(Default)]
struct Outline<'a> {
    /// The interface or module, and the function if the file is a core module.
    imports: Vec<(&'a str, Option<&'a str>)>,
    exports: Vec<&'a str>,
    has_wit: bool,
}

pub(crate) fn to_component(wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
    if !wasm.starts_with(b"\0asm") {
        let reason = "the file doesn't begin as a .wasm file does";
        return Err(LoadError::NotWasm(reason.into()));
    }
    let outline = Outline::read(wasm).map_err(|error| LoadError::NotWasm(error.to_string()))?;
    outline.check()?;
    if Parser::is_component(wasm) {
        return Ok(wasm.to_vec());
    }
    wrap(wasm.to_vec(), outline.has_wit).map_err(LoadError::NotAPlugin)
}

fn wrap(mut module: Vec<u8>, has_wit: bool) -> Result<Vec<u8>, String> {
    let wrapped = (|| {
        if !has_wit {
            let mut resolve = wit_parser::Resolve::default();
            let package = resolve.push_str("plugin.wit", WIT)?;
            let world = resolve.select_world(&[package], None)?;
            let encoding = StringEncoding::UTF8;
            wit_component::embed_component_metadata(&mut module, &resolve, world, encoding)?;
        }
        ComponentEncoder::default().module(&module)?.validate(true).encode()
    })();
    wrapped.map_err(|error| format!("{error:#}"))
}

impl<'a> Outline<'a> {
    fn read(wasm: &'a [u8]) -> wasmparser::Result<Self> {
        let mut outline = Self::default();
        let mut depth = 0;
        for payload in Parser::new(0).parse_all(wasm) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                _ if depth > 1 => {}
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        let import = import?;
                        outline.imports.push((import.module, Some(import.name)));
                    }
                }
                Payload::ComponentImportSection(section) => {
                    for import in section {
                        outline.imports.push((import?.name.name, None));
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        outline.exports.push(export?.name);
                    }
                }
                Payload::ComponentExportSection(section) => {
                    for export in section {
                        outline.exports.push(export?.name.name);
                    }
                }
                Payload::CustomSection(section) => {
                    outline.has_wit |= section.name().starts_with("component-type");
                }
                _ => {}
            }
        }
        Ok(outline)
    }

    /// Exact, because wasmtime would also link a version that merely looks compatible.
    fn check(&self) -> Result<(), LoadError> {
        let imported = self.imports.iter().map(|(name, _)| version_of("host", name));
        let exported = self.exports.iter().map(|name| version_of("sampler", name));
        let exported: Vec<_> = exported.flatten().collect();
        let mut versions = imported.flatten().chain(exported.iter().copied());
        if let Some(other) = versions.find(|&version| version != VERSION) {
            return Err(LoadError::OtherVersion(other.into()));
        }
        let mut imports = self.imports.iter();
        if let Some((name, function)) = imports.find(|(name, _)| version_of("host", name).is_none())
        {
            let function = function.map(|function| format!("::{function}"));
            let import = format!("{name}{}", function.unwrap_or_default());
            return Err(LoadError::ForbiddenImport(import.escape_debug().to_string()));
        }
        if exported.is_empty() {
            let reason = format!("it doesn't export `logitbox:plugin/sampler@{VERSION}`");
            return Err(LoadError::NotAPlugin(reason));
        }
        Ok(())
    }
}

/// The version in a name such as `logitbox:plugin/sampler@1.0.0#step`, if it is of this interface.
fn version_of<'a>(interface: &str, name: &'a str) -> Option<&'a str> {
    let standard = name.strip_prefix(STANDARD_PREFIX);
    let rest = standard.unwrap_or(name).strip_prefix("logitbox:plugin/")?;
    let rest = rest.strip_prefix(interface)?.strip_prefix('@')?;
    let version = rest.split(['#', '|']).next()?;
    let is_served = standard.is_some() && version == STANDARD_VERSION;
    Some(if is_served { VERSION } else { version })
}
