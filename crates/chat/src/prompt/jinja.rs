//! Jinja as Transformers sets it up, and as Python's own behaves where minijinja differs.

use std::fmt::Write as _;
use std::io;

use minijinja::value::{Kwargs, Value, ValueKind};
use minijinja::{Environment, Error, ErrorKind};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

use super::markup::SEAMS;

const NAME: &str = "chat";

/// A template comes from a model's file, and could loop for hours. It gets this many steps, and more
/// for each byte that it is given and each pair of messages, since some look ahead from every one.
const STEPS: usize = 100_000;
const STEPS_PER_BYTE: usize = 50;
const STEPS_PER_PAIR: usize = 20;

pub trait CompiledTemplate: Send + Sync {
    fn render(&self, variables: &serde_json::Value) -> Result<String, String>;
}

/// How a template's source is made ready to run: [`compile_here`], or that in another process.
pub type Compile = fn(&str) -> Result<Box<dyn CompiledTemplate>, String>;

/// Only its steps are limited, and one step can take any time or memory.
pub fn compile_here(source: &str) -> Result<Box<dyn CompiledTemplate>, String> {
    Ok(Box::new(Jinja::compile(source).map_err(|error| error.to_string())?))
}

struct Jinja(Environment<'static>);

impl Jinja {
    fn compile(source: &str) -> Result<Self, Error> {
        let mut jinja = Environment::new();
        jinja.set_trim_blocks(true);
        jinja.set_lstrip_blocks(true);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| Err::<Value, _>(failure(message)));
        jinja.add_function("strftime_now", strftime_now);
        jinja.add_filter("tojson", to_json);
        jinja.add_filter("string", |value: &Value| match value.kind() {
            ValueKind::Seq | ValueKind::Map => {
                serde_json::to_value(value).map(|all| repr(&all)).map_err(failure)
            }
            _ => Ok(value.to_string()),
        });
        jinja.add_filter("length", |value: &Value| match value.is_undefined() {
            true => Ok(0),
            false => minijinja::filters::length(value),
        });
        jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        jinja.add_test("sequence", |value: &Value| {
            matches!(value.kind(), ValueKind::Seq | ValueKind::String | ValueKind::Map)
        });
        // Jinja reads every kind of line break as `\n`.
        jinja.add_template_owned(NAME, without_generation_blocks(&source.replace("\r\n", "\n")))?;
        Ok(Self(jinja))
    }
}

impl CompiledTemplate for Jinja {
    fn render(&self, variables: &serde_json::Value) -> Result<String, String> {
        let messages = variables["messages"].as_array().map_or(0, Vec::len);
        let steps = STEPS + STEPS_PER_BYTE * size(variables) + STEPS_PER_PAIR * messages * messages;
        let mut jinja = self.0.clone();
        jinja.set_fuel(Some(steps as u64));
        let text = jinja.get_template(NAME).and_then(|template| template.render(variables));
        text.map_err(|error| match error.kind() {
            ErrorKind::OutOfFuel => {
                failure(format!("it ran past its limit of {steps} steps")).to_string()
            }
            _ => error.to_string(),
        })
    }
}

/// About that of its JSON.
fn size(value: &serde_json::Value) -> usize {
    use serde_json::Value::*;
    4 + match value {
        String(text) => text.len(),
        Array(items) => items.iter().map(size).sum(),
        Object(members) => members.iter().map(|(name, member)| name.len() + size(member)).sum(),
        Null | Bool(_) | Number(_) => 0,
    }
}

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// `{% generation %}` marks the assistant's text for training, and changes nothing.
fn without_generation_blocks(source: &str) -> String {
    let rewrite =
        |tag: &str| match tag.split("%}").next().map(|words| words.trim_matches(['-', '+', ' '])) {
            Some("generation") => tag.replacen("generation", "if true", 1),
            Some("endgeneration") => tag.replacen("endgeneration", "endif", 1),
            _ => tag.to_owned(),
        };
    Vec::from_iter(source.split("{%").map(rewrite)).join("{%")
}

fn strftime_now(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format))
        .map_err(|_| failure("a bad date format"))?;
    Ok(text)
}

/// Python's `json.dumps`.
pub(super) fn dumps(value: &serde_json::Value) -> String {
    let (mut bytes, separators) = (Vec::new(), Separators(", ".into(), ": ".into()));
    // Writing to memory can't fail.
    _ = value.serialize(&mut Serializer::with_formatter(&mut bytes, separators));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The same, with its options.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let mut value = serde_json::to_value(value).map_err(failure)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    let separators = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([item, key]) => Separators(item.clone(), key.clone()),
        _ => Separators(", ".into(), ": ".into()),
    };
    let mut bytes = Vec::new();
    let written = match options.get::<Option<u8>>("indent")?.map(|width| vec![b' '; width.into()]) {
        Some(indent) => value.serialize(&mut Serializer::with_formatter(
            &mut bytes,
            PrettyFormatter::with_indent(&indent),
        )),
        None => value.serialize(&mut Serializer::with_formatter(&mut bytes, separators)),
    };
    written.map_err(failure)?;
    let text = String::from_utf8(bytes).map_err(failure)?;
    Ok(if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        in_ascii(&text)
    } else {
        text
    })
}

/// Python's `repr`, which is how SmolLM3's template shows a tool.
fn repr(value: &serde_json::Value) -> String {
    use serde_json::Value::*;
    match value {
        Null => "None".into(),
        Bool(is_on) => if *is_on { "True" } else { "False" }.into(),
        Number(number) => number.to_string(),
        String(text) => quoted(text),
        Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(repr)).join(", ")),
        Object(members) => {
            let members =
                members.iter().map(|(name, member)| format!("{}: {}", quoted(name), repr(member)));
            format!("{{{}}}", Vec::from_iter(members).join(", "))
        }
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let escape = |character: char| match character {
        '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
        _ if character == quote => format!("\\{quote}"),
        _ if character.is_control() => format!("\\x{:02x}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("{quote}{}{quote}", String::from_iter(text.chars().map(escape)))
}

/// A seam stays, since it is taken out later.
fn in_ascii(json: &str) -> String {
    let escape = |character: char| match character.is_ascii() || SEAMS.contains(&character) {
        true => character.to_string(),
        false => character
            .encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| format!("\\u{unit:04x}"))
            .collect(),
    };
    json.chars().map(escape).collect()
}

/// Between two items, and after a key.
struct Separators(String, String);

impl Formatter for Separators {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        if is_first { Ok(()) } else { out.write_all(self.0.as_bytes()) }
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        is_first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, is_first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(self.1.as_bytes())
    }
}

/// The expected texts are what Transformers renders.
#[test]
fn it_renders_as_python_does() {
    let variables = serde_json::json!({"x": {"b": [1, "é🎉"], "a": null}, "nothing": null});
    for (source, expected) in [
        ("{{ x | tojson }}", r#"{"b": [1, "é🎉"], "a": null}"#),
        (
            "{{ x | tojson(sort_keys=true, separators=(',', ':'), ensure_ascii=true) }}",
            r#"{"a":null,"b":[1,"\u00e9\ud83c\udf89"]}"#,
        ),
        (
            "{{ x | string }} {{ [\"it's\\n\", true] | string }}",
            r#"{'b': [1, 'é🎉'], 'a': None} ["it's\n", True]"#,
        ),
        ("{{ x.b | tojson(indent=1) }}", "[\n 1,\n \"é🎉\"\n]"),
        (
            "{{ x.missing | length }} {{ nothing is iterable }} {{ 'a' is sequence }} {{ nothing }}",
            "0 False True None",
        ),
        ("a\r\n  {%- generation %}\r\nb{% endgeneration -%} c\r\n", "abc"),
    ] {
        assert_eq!(Jinja::compile(source).unwrap().render(&variables).unwrap(), expected);
    }
}
