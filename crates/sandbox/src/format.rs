//! Checks what a file imports and exports, and wraps a core module as a component.

use std::collections::BTreeSet;

use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};

use crate::{LoadError, Power};

const WIT: [&str; 2] =
    [include_str!("../../../wit/plugin.wit"), include_str!("../../../wit/model.wit")];
const IMPORTS: [&str; 7] =
    ["host", "request", "companions", "layers", "steering", "prompt", "branches"];
pub(crate) const VERSION: &str = "1.0.0";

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
    wrap(wasm.to_vec(), &outline).map_err(LoadError::NotAPlugin)
}

/// Those whose interfaces the file imports or exports.
pub(crate) fn powers(wasm: &[u8]) -> Result<BTreeSet<Power>, LoadError> {
    let outline = Outline::read(wasm).map_err(|error| LoadError::NotWasm(error.to_string()))?;
    Ok(Power::ALL.into_iter().filter(|&power| outline.has(power)).collect())
}

fn wrap(mut module: Vec<u8>, outline: &Outline) -> Result<Vec<u8>, String> {
    let wrapped = (|| {
        if !outline.has_wit {
            let mut resolve = wit_parser::Resolve::default();
            let mut files = wit_parser::SourceMap::new();
            files.push_str("plugin.wit", WIT[0]);
            files.push_str("model.wit", WIT[1]);
            let package = resolve.push_group(files.parse().map_err(|(_, error)| error)?)?;
            let world = if outline.has(Power::Search) { "search-plugin" } else { "model-plugin" };
            let world = resolve.select_world(&[package], Some(world))?;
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

    fn has(&self, power: Power) -> bool {
        let mut names = self.imports.iter().map(|(name, _)| name).chain(&self.exports);
        names.any(|name| version_of(power.name(), name).is_some())
    }

    /// Exact, because wasmtime would also link a version that merely looks compatible.
    fn check(&self) -> Result<(), LoadError> {
        let version_of_import = |name| IMPORTS.iter().find_map(|own| version_of(own, name));
        let imported = self.imports.iter().map(|(name, _)| version_of_import(name));
        let searches = self.exports.iter().map(|name| version_of("search", name));
        let exported = self.exports.iter().map(|name| version_of("sampler", name));
        let exported: Vec<_> = exported.flatten().collect();
        let mut versions = imported.chain(searches).flatten().chain(exported.iter().copied());
        if let Some(other) = versions.find(|&version| version != VERSION) {
            return Err(LoadError::OtherVersion(other.into()));
        }
        let mut imports = self.imports.iter();
        if let Some((name, function)) = imports.find(|(name, _)| version_of_import(name).is_none())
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
