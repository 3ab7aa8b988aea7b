//! Makes a long `memory.copy`, `memory.fill` or `memory.init` go a slice at a time.
//!
//! wasmtime checks its clock before such an instruction and never inside it, so one that fills a large
//! memory would hold the model's thread for a fifth of a second. Each becomes a call of a function
//! that is added to its module.

use std::ops::Range;

use wasm_encoder::{
    BlockType, CodeSection, Component, ComponentSectionId, Encode, Function, Instruction, Module,
    RawSection, SectionId,
};
use wasmparser::{FunctionBody, Operator, Parser, Payload, Result, SectionLimited, TypeRef};

use crate::LoadError;

/// Under a millisecond, even if every page is new.
const SLICE_BYTES: i32 = 1 << 20;

/// `(func (param i32 i32 i32))`, which is what all three instructions take.
const SIGNATURE: [u8; 6] = [0x60, 3, 0x7F, 0x7F, 0x7F, 0];

#[derive(Clone, Copy, PartialEq)]
enum Bulk {
    Copy { dst_mem: u32, src_mem: u32 },
    Fill { mem: u32 },
    Init { mem: u32, data_index: u32 },
}

/// `component` must have passed Wizer, which allows modules at the outermost level only.
pub(crate) fn slice_long_writes(component: &[u8]) -> Result<Vec<u8>, LoadError> {
    rewrite_component(component).map_err(|error| LoadError::NotWasm(error.to_string()))
}

fn rewrite_component(wasm: &[u8]) -> Result<Vec<u8>> {
    let (mut component, mut depth) = (Component::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        match (&payload, payload.as_section().filter(|_| depth == 1)) {
            (Payload::Version { .. }, _) => depth += 1,
            (Payload::End(_), _) => depth -= 1,
            (_, Some((id, range))) if id == ComponentSectionId::CoreModule as u8 => {
                component.section(&RawSection { id, data: &rewrite_module(&wasm[range])? });
            }
            (_, Some((id, range))) => _ = component.section(&RawSection { id, data: &wasm[range] }),
            _ => {}
        }
    }
    Ok(component.finish())
}

fn rewrite_module(wasm: &[u8]) -> Result<Vec<u8>> {
    let payloads = || Parser::new(0).parse_all(wasm);
    let (mut types, mut functions) = (0, 0);
    let (mut code, mut added) = (CodeSection::new(), Vec::new());
    for payload in payloads() {
        match payload? {
            Payload::TypeSection(section) => {
                for group in section {
                    types += group?.types().len() as u32;
                }
            }
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let is_function =
                        matches!(import?.ty, TypeRef::Func(_) | TypeRef::FuncExact(_));
                    functions += u32::from(is_function);
                }
            }
            Payload::FunctionSection(section) => functions += section.count(),
            Payload::CodeSectionEntry(body) => {
                code.raw(&rewrite_body(wasm, &body, functions, &mut added)?);
            }
            _ => {}
        }
    }
    let mut declarations = Vec::new();
    for bulk in &added {
        types.encode(&mut declarations);
        code.function(&bulk.in_slices());
    }

    let mut module = Module::new();
    for payload in payloads() {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else {
            continue;
        };
        let data = match payload {
            Payload::TypeSection(section) => &extended(wasm, &section, 1, &SIGNATURE),
            Payload::FunctionSection(section) => {
                &extended(wasm, &section, added.len(), &declarations)
            }
            _ => &wasm[range],
        };
        match id == SectionId::Code as u8 {
            true => module.section(&code),
            false => module.section(&RawSection { id, data }),
        };
    }
    Ok(module.finish())
}

/// A section's contents, with `count` more items at the end, where they change no index.
fn extended<T>(wasm: &[u8], section: &SectionLimited<T>, count: usize, items: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    (section.count() as usize + count).encode(&mut bytes);
    bytes.extend_from_slice(&wasm[section.original_position()..section.range().end]);
    bytes.extend_from_slice(items);
    bytes
}

/// The function for `added[n]` will have the index `first_added + n`.
fn rewrite_body(
    wasm: &[u8],
    body: &FunctionBody,
    first_added: u32,
    added: &mut Vec<Bulk>,
) -> Result<Vec<u8>> {
    let Range { start: mut copied, end } = body.range();
    let (mut operators, mut bytes) = (body.get_operators_reader()?, Vec::new());
    // A short constant length stays, because the compiler turns that into a few moves.
    let mut is_short = false;
    while !operators.eof() {
        let (operator, offset) = operators.read_with_offset()?;
        if let Some(bulk) = Bulk::of(&operator).filter(|_| !is_short) {
            let known = added.iter().position(|&known| known == bulk);
            let index = known.unwrap_or(added.len()) as u32;
            added.extend(known.is_none().then_some(bulk));
            bytes.extend_from_slice(&wasm[copied..offset]);
            Instruction::Call(first_added + index).encode(&mut bytes);
            copied = operators.original_position();
        }
        is_short = matches!(operator, Operator::I32Const { value: 0..=1024 });
    }
    bytes.extend_from_slice(&wasm[copied..end]);
    Ok(bytes)
}

impl Bulk {
    fn of(operator: &Operator) -> Option<Self> {
        match *operator {
            Operator::MemoryCopy { dst_mem, src_mem } => Some(Self::Copy { dst_mem, src_mem }),
            Operator::MemoryFill { mem } => Some(Self::Fill { mem }),
            Operator::MemoryInit { mem, data_index } => Some(Self::Init { mem, data_index }),
            _ => None,
        }
    }

    /// Out of bounds, it traps after some slices and not before. The instance is never used again.
    fn in_slices(self) -> Function {
        use Instruction::*;
        let (target, source, length) = (0, 1, 2);
        let write = match self {
            Self::Copy { dst_mem, src_mem } => MemoryCopy { dst_mem, src_mem },
            Self::Fill { mem } => MemoryFill(mem),
            Self::Init { mem, data_index } => MemoryInit { mem, data_index },
        };
        // A fill's source is its value.
        let source_step = if matches!(self, Self::Fill { .. }) { 0 } else { SLICE_BYTES };
        // A copy upwards takes its last slice first, so as not to overwrite what it has yet to read.
        let from_the_end = match self {
            Self::Copy { .. } => &[LocalGet(target), LocalGet(source), I32GtU][..],
            _ => &[I32Const(0)],
        };
        let is_long = [LocalGet(length), I32Const(SLICE_BYTES), I32GtU];
        let add = |local, step| [LocalGet(local), I32Const(step), I32Add, LocalSet(local)];
        let at_the_end = |local| [LocalGet(local), LocalGet(length), I32Add];
        let steps = [
            &is_long[..],
            &[If(BlockType::Empty), Loop(BlockType::Empty)],
            &add(length, -SLICE_BYTES),
            from_the_end,
            &[If(BlockType::Empty)],
            &at_the_end(target),
            &at_the_end(source),
            &[I32Const(SLICE_BYTES), write.clone(), Else],
            &[LocalGet(target), LocalGet(source), I32Const(SLICE_BYTES), write.clone()],
            &add(target, SLICE_BYTES),
            &add(source, source_step),
            &[End],
            &is_long,
            &[BrIf(0), End, End],
            &[LocalGet(target), LocalGet(source), LocalGet(length), write, End],
        ]
        .concat();
        let mut function = Function::new([]);
        steps.iter().for_each(|step| _ = function.instruction(step));
        function
    }
}

#[cfg(test)]
mod tests {
    use wasmtime::{Config, Engine, Instance, Store, UpdateDeadline};

    use super::*;

    const SLICE: u32 = SLICE_BYTES as u32;
    const MEMORY: u32 = 6 * SLICE;

    fn module() -> Vec<u8> {
        let text: String = (0..3 * SLICE).map(|at| char::from(b'a' + (at % 23) as u8)).collect();
        let function = |name, write| {
            format!(
                "(func (export \"{name}\") (param i32 i32 i32) \
                   local.get 0 local.get 1 local.get 2 {write})"
            )
        };
        let functions = [
            function("copy", "memory.copy"),
            function("across", "memory.copy 0 1"),
            function("fill", "memory.fill"),
            function("init", "memory.init $text"),
            function("constant", "drop i32.const 0x300000 memory.fill"),
        ];
        wat::parse_str(format!(
            "(module (import \"\" \"\" (func)) (memory (export \"a\") 96) (memory (export \"b\") 96) \
               (data $text \"{text}\") {})",
            functions.concat()
        ))
        .unwrap()
    }

    /// The first memory afterwards, unless it trapped, and how often the clock was checked.
    fn run(module: &wasmtime::Module, name: &str, operands: [u32; 3]) -> (Option<Vec<u8>>, u32) {
        let mut store = Store::new(module.engine(), 0);
        store.epoch_deadline_callback(|mut store| {
            *store.data_mut() += 1;
            Ok(UpdateDeadline::Continue(0))
        });
        let import = wasmtime::Func::wrap(&mut store, || ());
        let instance = Instance::new(&mut store, module, &[import.into()]).unwrap();
        let memories = ["a", "b"].map(|name| instance.get_memory(&mut store, name).unwrap());
        for (memory, period) in memories.iter().zip([251, 241]) {
            let pattern = Vec::from_iter(0..period);
            for part in memory.data_mut(&mut store).chunks_mut(pattern.len()) {
                part.copy_from_slice(&pattern[..part.len()]);
            }
        }
        let function = instance.get_typed_func::<_, ()>(&mut store, name).unwrap();
        let outcome = function.call(&mut store, <(u32, u32, u32)>::from(operands));
        (outcome.ok().map(|()| memories[0].data(&store).to_vec()), *store.data())
    }

    #[test]
    fn slices_write_what_the_instruction_does_and_check_the_clock_between() {
        let engine = Engine::new(Config::new().epoch_interruption(true)).unwrap();
        let wasm = module();
        let [sliced, whole] = [rewrite_module(&wasm).unwrap(), wasm]
            .map(|w| wasmtime::Module::new(&engine, w).unwrap());
        let lengths = [0, 5, SLICE, SLICE + 1, 3 * SLICE, 4 * SLICE + 7, MEMORY, u32::MAX];
        let places = [(0, 0), (3, 0), (0, 3), (2 * SLICE, 9), (9, 2 * SLICE), (u32::MAX, 0)];
        for name in ["copy", "across", "fill", "init", "constant"] {
            for ((target, source), length) in places.iter().flat_map(|&p| lengths.map(|l| (p, l))) {
                let operands = [target, source, length];
                let (memory, checks) = run(&sliced, name, operands);
                let (expected, checks_of_whole) = run(&whole, name, operands);
                assert!(memory == expected, "{name} {operands:?}");
                let slices = if name == "constant" { 3 } else { length / SLICE };
                assert!(
                    memory.is_none() || checks >= checks_of_whole + slices,
                    "{name} {operands:?}"
                );
            }
        }
    }
}
