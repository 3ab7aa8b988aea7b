//! Adds exports to a component, through which the host reads and writes its state.
//!
//! | Export | Does |
//! |---|---|
//! | `values`, `get`, `set` | Count, read and write the memories' sizes and the mutable globals |
//! | `memories`, `viewN` | Count the memories, and give one as a list, without a copy |
//! | `seek`, `writeN` | Write a list into a memory at an address |

use std::fmt::Write;

use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, Component, ComponentAliasSection,
    ComponentExportKind, ComponentExportSection, ComponentSectionId, ComponentTypeSection,
    ComponentValType, Encode, ExportKind, InstanceSection, Module, ModuleArg, PrimitiveValType,
    RawSection, SectionId,
};
use wasmparser::{Instance, Parser, Payload, TypeRef, ValType, ValidPayload, Validator};
use wasmtime::{Result, bail, format_err};

use crate::LoadError;

/// What a module defines, and now exports under the names of `state_name`.
#[derive(Default, Clone)]
struct State {
    memories: Vec<u32>,
    globals: Vec<(u32, ValType)>,
}

pub(super) fn export_name(accessor: &str) -> String {
    format!("logitbox-state-{accessor}")
}

fn state_name(kind: &str, index: u32) -> String {
    format!("logitbox:{kind}{index}")
}

/// `component` must have passed Wizer, which allows modules at the outermost level only.
pub(crate) fn add_accessors(component: &[u8]) -> Result<Vec<u8>, LoadError> {
    rewrite(component).map_err(|error| LoadError::NoSnapshot(format!("{error:#}")))
}

fn rewrite(wasm: &[u8]) -> Result<Vec<u8>> {
    let (mut component, mut validator) = (Component::new(), Validator::new());
    let (mut modules, mut instances, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        // Only to count what is in each index space, so the functions' bodies are passed over.
        let valid = validator.payload(&payload)?;
        match (&payload, payload.as_section().filter(|_| depth == 1)) {
            (Payload::Version { .. }, _) => depth += 1,
            (Payload::End(_), _) => depth -= 1,
            (Payload::ModuleSection { .. }, Some((id, range))) => {
                let (data, state) = export_state(&wasm[range])?;
                component.section(&RawSection { id, data: &data });
                modules.push(state);
            }
            (_, Some((id, range))) => _ = component.section(&RawSection { id, data: &wasm[range] }),
            _ => {}
        }
        if let (Payload::InstanceSection(section), 1) = (&payload, depth) {
            for instance in section.clone() {
                instances.push(match instance? {
                    Instance::Instantiate { module_index, .. } => {
                        let state = modules.get(module_index as usize).cloned();
                        state.ok_or_else(|| format_err!("it runs a module that isn't its own"))?
                    }
                    Instance::FromExports(_) => State::default(),
                });
            }
        }
        if let (ValidPayload::End(types), 0) = (valid, depth) {
            add_helper(&mut component, types.as_ref(), &instances)?;
        }
    }
    Ok(component.finish())
}

fn export_state(wasm: &[u8]) -> Result<(Vec<u8>, State)> {
    let (mut state, mut memories, mut globals) = (State::default(), 0, 0);
    let (mut count, mut exports) = (0, Vec::new());
    let mut sections = Vec::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        match &payload {
            Payload::ImportSection(section) => {
                for import in section.clone().into_imports() {
                    let kind = import?.ty;
                    memories += u32::from(matches!(kind, TypeRef::Memory(_)));
                    globals += u32::from(matches!(kind, TypeRef::Global(_)));
                }
            }
            Payload::MemorySection(section) => {
                state.memories.extend(memories..memories + section.count())
            }
            Payload::GlobalSection(section) => {
                for (index, global) in (globals..).zip(section.clone()) {
                    let kind = global?.ty;
                    state.globals.extend(kind.mutable.then_some((index, kind.content_type)));
                }
            }
            Payload::ExportSection(section) => {
                count = section.count() as usize;
                exports = wasm[section.original_position()..section.range().end].to_vec();
                continue;
            }
            _ => {}
        }
        sections.extend(payload.as_section());
    }
    let memories = state.memories.iter().map(|&index| ("memory", ExportKind::Memory, index));
    let globals = state.globals.iter().map(|&(index, _)| ("global", ExportKind::Global, index));
    for (word, kind, index) in memories.chain(globals) {
        state_name(word, index).encode(&mut exports);
        kind.encode(&mut exports);
        index.encode(&mut exports);
        count += 1;
    }
    let mut data = Vec::new();
    count.encode(&mut data);
    data.extend(exports);

    let later = [
        SectionId::Start,
        SectionId::Element,
        SectionId::DataCount,
        SectionId::Code,
        SectionId::Data,
    ];
    let place = sections.iter().position(|(id, _)| later.map(u8::from).contains(id));
    let mut sections = Vec::from_iter(sections.into_iter().map(|(id, range)| (id, &wasm[range])));
    sections.insert(place.unwrap_or(sections.len()), (SectionId::Export.into(), &data));
    let mut module = Module::new();
    sections.into_iter().for_each(|(id, data)| _ = module.section(&RawSection { id, data }));
    Ok((module.finish(), state))
}

/// A module that imports all state, with each instance's under that instance's number.
fn helper(instances: &[State]) -> Result<(Vec<u8>, u32)> {
    let (mut imports, mut functions) = (String::new(), String::new());
    let (mut memories, mut values) = (0, Vec::new());
    for (instance, state) in instances.iter().enumerate() {
        for &index in &state.memories {
            let (name, m) = (state_name("memory", index), memories);
            writeln!(imports, r#"(import "{instance}" "{name}" (memory $m{m} 0))"#)?;
            // A list is returned through memory, so its first bytes are borrowed until the call is over.
            writeln!(
                functions,
                r#"(export "memory{m}" (memory $m{m}))
                (func (export "view{m}") (result i32)
                    (global.set $borrowed (i64.load $m{m} (i32.const 0)))
                    (i32.store $m{m} (i32.const 0) (i32.const 0))
                    (i32.store $m{m} (i32.const 4) (i32.shl (memory.size $m{m}) (i32.const 16)))
                    (i32.const 0))
                (func (export "viewed{m}") (param i32) (i64.store $m{m} (i32.const 0) (global.get $borrowed)))"#
            )?;
            values.push((
                format!("(i64.extend_i32_u (memory.size $m{m}))"),
                format!("(drop (memory.grow $m{m} (i32.sub (i32.wrap_i64 (local.get 1)) (memory.size $m{m}))))"),
            ));
            memories += 1;
        }
        for &(index, kind) in &state.globals {
            let (name, own) = (state_name("global", index), format!("$g{}", values.len()));
            writeln!(imports, r#"(import "{instance}" "{name}" (global {own} (mut {kind})))"#)?;
            let (widen, narrow) = match kind {
                ValType::I32 => ("i64.extend_i32_u", "i32.wrap_i64"),
                ValType::I64 => ("", ""),
                ValType::F32 => {
                    ("i32.reinterpret_f32 i64.extend_i32_u", "i32.wrap_i64 f32.reinterpret_i32")
                }
                ValType::F64 => ("i64.reinterpret_f64", "f64.reinterpret_i64"),
                _ => bail!("a mutable global holds a {kind}"),
            };
            values.push((
                format!("global.get {own} {widen}"),
                format!("local.get 1 {narrow} global.set {own}"),
            ));
        }
    }
    let (count, (getters, setters)): (_, (Vec<_>, Vec<_>)) =
        (values.len(), values.into_iter().unzip());
    let (get, set) = (by_index(&getters), by_index(&setters));
    let text = format!(
        r#"(module {imports} {functions}
        (global $borrowed (mut i64) (i64.const 0))
        (global $address (mut i32) (i32.const 0))
        (func (export "values") (result i32) (i32.const {count}))
        (func (export "memories") (result i32) (i32.const {memories}))
        (func (export "get") (param i32) (result i64) {get})
        (func (export "set") (param i32 i64) {set})
        (func (export "seek") (param i32) (global.set $address (local.get 0)))
        (func (export "place") (param i32 i32 i32 i32) (result i32) (global.get $address))
        (func (export "write") (param i32 i32)))"#
    );
    Ok((wat::parse_str(text)?, memories))
}

/// Runs the one of `cases` that the first param picks.
fn by_index(cases: &[String]) -> String {
    let labels = String::from_iter((0..=cases.len()).map(|label| format!(" {label}")));
    let cases = String::from_iter(cases.iter().map(|case| format!("end {case} return\n")));
    let blocks = "block ".repeat(labels.matches(' ').count());
    format!("{blocks} local.get 0 br_table{labels}\n{cases} end unreachable")
}

/// `known` has all that `component` holds so far.
fn add_helper(
    component: &mut Component,
    known: wasmparser::types::TypesRef,
    instances: &[State],
) -> Result<()> {
    let (module, memories) = helper(instances)?;
    component.section(&RawSection { id: ComponentSectionId::CoreModule.into(), data: &module });
    let arguments =
        (0..instances.len() as u32).map(|own| (own.to_string(), ModuleArg::Instance(own)));
    component.section(InstanceSection::new().instantiate(known.module_count(), arguments));

    let (mut aliases, instance) = (ComponentAliasSection::new(), known.core_instance_count());
    let mut next = [known.function_count(), known.memory_count()];
    let mut alias = |kind, name: &str| {
        aliases.alias(Alias::CoreInstanceExport { instance, kind, name });
        let next = &mut next[usize::from(kind == ExportKind::Memory)];
        std::mem::replace(next, *next + 1)
    };
    let [small, large] = [PrimitiveValType::U32, PrimitiveValType::U64].map(ComponentValType::from);
    let bytes = ComponentValType::Type(known.component_type_count());
    let mut accessors = Vec::new();
    for (name, params, result) in [
        ("values", vec![], Some(small)),
        ("memories", vec![], Some(small)),
        ("get", vec![("index", small)], Some(large)),
        ("set", vec![("index", small), ("value", large)], None),
        ("seek", vec![("address", small)], None),
    ] {
        accessors.push((name.to_owned(), alias(ExportKind::Func, name), params, result, vec![]));
    }
    for index in 0..memories {
        let memory = CanonicalOption::Memory(alias(ExportKind::Memory, &format!("memory{index}")));
        let [view, viewed, write, place] =
            [&format!("view{index}"), &format!("viewed{index}"), "write", "place"]
                .map(|name| alias(ExportKind::Func, name));
        let options = vec![memory, CanonicalOption::PostReturn(viewed)];
        accessors.push((format!("view{index}"), view, vec![], Some(bytes), options));
        // The host copies a list to wherever the allocator says, which is all that there is to do.
        let options = vec![memory, CanonicalOption::Realloc(place)];
        accessors.push((format!("write{index}"), write, vec![("bytes", bytes)], None, options));
    }

    let (mut types, mut lifted) = (ComponentTypeSection::new(), CanonicalFunctionSection::new());
    let mut exports = ComponentExportSection::new();
    types.defined_type().list(PrimitiveValType::U8);
    for (number, (name, function, params, result, options)) in (0..).zip(accessors) {
        types.function().params(params).result(result);
        lifted.lift(function, known.component_type_count() + 1 + number, options);
        let index = known.component_function_count() + number;
        exports.export(export_name(&name).as_str(), ComponentExportKind::Func, index, None);
    }
    component.section(&aliases).section(&types).section(&lifted).section(&exports);
    Ok(())
}
