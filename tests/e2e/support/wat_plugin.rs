//! A plugin written by hand from the WIT file alone, as a core module without any metadata.

/// Allows only token 1000, whatever the logits.
pub const SOURCE: &str = r#"
(module
  (import "logitbox:plugin/host@1.0.0" "vocab-size" (func $vocab-size (result i32)))
  (import "logitbox:plugin/host@1.0.0" "random" (func $random (result f64)))
  ;; imports
  (memory (export "memory") 16)
  (table 1 funcref)
  ;; The manifest: four strings as pointer and length.
  (data (i32.const 0) "\00\01\00\00\07\00\00\00" "\08\01\00\00\01\00\00\00"
                      "\08\01\00\00\00\00\00\00" "\00\02\00\00\00\01\00\00")
  (data (i32.const 256) "by-hand 1")
  (data (i32.const 512) "SCHEMA")
  ;; At 64 is `ok` with nothing but zeros. At 128 is `ok(only([(1000, 0.0)]))`.
  (data (i32.const 128) "\00\00\00\00\02\00\00\00\90\00\00\00\01\00\00\00" "\e8\03\00\00\00\00\00\00")
  (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) (i32.const 4096))
  (func (export "logitbox:plugin/sampler@1.0.0#describe") (result i32)
    ;; describe
    (i32.const 0))
  (func (export "logitbox:plugin/sampler@1.0.0#prepare") (result i32)
    ;; prepare
    (i32.const 64))
  (func (export "logitbox:plugin/sampler@1.0.0#start") (param i32 i32 i32 i32 i32) (result i32) (i32.const 64))
  (func (export "logitbox:plugin/sampler@1.0.0#draft") (result i32) (i32.const 64))
  (func (export "logitbox:plugin/sampler@1.0.0#step") (param i32 i32) (result i32) (i32.const 128))
  (func (export "logitbox:plugin/sampler@1.0.0#accept") (param i32) (result i32) (i32.const 64))
  (func (export "logitbox:plugin/sampler@1.0.0#rewind") (param i32) (result i32) (i32.const 64))
  (func (export "logitbox:plugin/sampler@1.0.0#finish") (param i32)))
"#;

/// The module, with each of `edits` made to its text. The schema is `{}` unless one replaces `SCHEMA`.
pub fn core_module(edits: &[(&str, &str)]) -> Vec<u8> {
    let mut source = SOURCE.to_owned();
    for (old, new) in edits.iter().chain(&[("SCHEMA", "{}")]) {
        source = match *old {
            "SCHEMA" => source.replace(old, &format!("{new:256}").replace('"', "\\\"")),
            _ => source.replace(old, new),
        };
    }
    wat::parse_str(source).unwrap()
}

/// Wraps a module as `wasm-tools component new` does.
pub fn component(mut module: Vec<u8>, wit: &str) -> Vec<u8> {
    let mut resolve = wit_parser::Resolve::default();
    let package = resolve.push_str("plugin.wit", wit).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    let encoding = wit_component::StringEncoding::UTF8;
    wit_component::embed_component_metadata(&mut module, &resolve, world, encoding).unwrap();
    let encoder = wit_component::ComponentEncoder::default();
    encoder.module(&module).unwrap().encode().unwrap()
}
