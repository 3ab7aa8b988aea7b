//! Which kinds of value an argument can have. That decides whether a bare `12` is a number or a string.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// What a value that isn't JSON can say for null and for each boolean, with its JSON.
pub const WORDS: [(&str, &str); 6] = [
    ("null", "null"),
    ("None", "null"),
    ("true", "true"),
    ("True", "true"),
    ("false", "false"),
    ("False", "false"),
];

/// The bare texts that are read as a number, where one can stand.
pub const NUMBER: &str = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?";

/// Subschemas that are looked at for one argument, since references may form cycles.
const FUEL: usize = 500;

/// It may have more than the schema allows, but never fewer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kinds(u8);

impl Kinds {
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const NUMBER: Self = Self(4);
    pub const STRING: Self = Self(8);
    pub const ARRAY: Self = Self(16);
    pub const OBJECT: Self = Self(32);
    pub const ALL: Self = Self(63);
    pub const BUT_STRING: Self = Self(Self::ALL.0 - Self::STRING.0);

    pub fn of_argument(parameters: &Value, name: &str) -> Self {
        let mut search = Search { root: parameters, fuel: FUEL };
        let schemas = search.properties().into_iter().filter_map(|listed| listed.get(name));
        let kinds = schemas.map(|schema| search.allowed(schema)).reduce(|one, other| one | other);
        kinds.filter(|&kinds| kinds != 0).map_or(Self::ALL, Self)
    }

    /// The arguments of which `of_argument` can know anything.
    pub fn listed_names(parameters: &Value) -> BTreeSet<&str> {
        let listed = Search { root: parameters, fuel: FUEL }.properties();
        listed.into_iter().flat_map(Map::keys).map(String::as_str).collect()
    }

    pub fn has(self, kind: Self) -> bool {
        self.0 & kind.0 != 0
    }

    /// Those of `WORDS` that it has.
    pub fn words(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let kind = |json| if json == "null" { Self::NULL } else { Self::BOOLEAN };
        WORDS.into_iter().filter(move |&(_, json)| self.has(kind(json)))
    }

    /// The first bytes that make a bare text an array or an object.
    pub fn brackets(self) -> impl Iterator<Item = u8> {
        let all = [(Self::ARRAY, b'['), (Self::OBJECT, b'{')];
        all.into_iter().filter(move |&(kind, _)| self.has(kind)).map(|(_, byte)| byte)
    }

    /// Whether a bare text that begins so could still be a word or a number.
    pub(crate) fn may_be_scalar(self, start: &[u8]) -> bool {
        let is_numeric = start.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte));
        (is_numeric && self.has(Self::NUMBER))
            || self.words().any(|(word, _)| word.as_bytes().starts_with(start))
    }

    /// The JSON of a whole bare text, unless it is a string.
    pub(crate) fn scalar(self, text: &[u8]) -> Option<&[u8]> {
        let word = self.words().find(|(word, _)| word.as_bytes() == text);
        let is_number =
            self.has(Self::NUMBER) && serde_json::from_slice::<serde_json::Number>(text).is_ok();
        word.map(|(_, json)| json.as_bytes()).or(is_number.then_some(text))
    }
}

struct Search<'a> {
    root: &'a Value,
    fuel: usize,
}

impl<'a> Search<'a> {
    /// Those of the root and of each of its branches.
    fn properties(&mut self) -> Vec<&'a Map<String, Value>> {
        let (mut unread, mut listed) = (vec![self.root], Vec::new());
        while let Some(schema) = unread.pop().filter(|_| self.has_fuel()) {
            listed.extend(schema["properties"].as_object());
            let branches =
                ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| list(&schema[key]));
            unread.extend(branches.chain(self.target(schema)).take(self.fuel));
        }
        listed
    }

    fn allowed(&mut self, schema: &'a Value) -> u8 {
        let mut kinds = Kinds::ALL.0;
        if !self.has_fuel() {
            return kinds;
        }
        let mut narrow = |choices: Vec<u8>| {
            kinds &= choices.into_iter().reduce(|one, other| one | other).unwrap_or(Kinds::ALL.0);
        };
        let types = &schema["type"];
        narrow(list(types).chain(types.is_string().then_some(types)).map(of_type).collect());
        narrow(list(&schema["enum"]).chain(schema.get("const")).map(of_value).collect());
        for key in ["anyOf", "oneOf"] {
            narrow(list(&schema[key]).map(|branch| self.allowed(branch)).collect());
        }
        for part in list(&schema["allOf"]).chain(self.target(schema)) {
            narrow(vec![self.allowed(part)]);
        }
        kinds
    }

    fn target(&self, schema: &Value) -> Option<&'a Value> {
        self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
    }

    fn has_fuel(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn of_type(name: &Value) -> u8 {
    let kind = match name.as_str() {
        Some("null") => Kinds::NULL,
        Some("boolean") => Kinds::BOOLEAN,
        Some("number" | "integer") => Kinds::NUMBER,
        Some("string") => Kinds::STRING,
        Some("array") => Kinds::ARRAY,
        Some("object") => Kinds::OBJECT,
        _ => Kinds::ALL,
    };
    kind.0
}

fn of_value(value: &Value) -> u8 {
    let kind = match value {
        Value::Null => Kinds::NULL,
        Value::Bool(_) => Kinds::BOOLEAN,
        Value::Number(_) => Kinds::NUMBER,
        Value::String(_) => Kinds::STRING,
        Value::Array(_) => Kinds::ARRAY,
        Value::Object(_) => Kinds::OBJECT,
    };
    kind.0
}
