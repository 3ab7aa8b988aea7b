//! Reasoning about schemas. It may give up, and never guesses.

use std::cell::Cell;
use std::collections::BTreeSet;

use logitbox_sdk::prelude::*;

const TYPES: [&str; 6] = ["null", "boolean", "number", "string", "array", "object"];

/// Keywords that restrict a value, and whose negation is not attempted.
const NOT_NEGATED: &str = "oneOf multipleOf divisibleBy pattern format items prefixItems additionalItems \
    unevaluatedItems contains uniqueItems additionalProperties patternProperties propertyNames \
    unevaluatedProperties dependencies dependentRequired dependentSchemas if extends disallow \
    $dynamicRef $recursiveRef";

/// Bounds all the work for one schema.
const STEPS: usize = 200_000;

/// References may form a cycle.
const DEEPEST: usize = 12;

/// A text to exclude takes a regex that is nested as deep as it is long.
const LONGEST_EXCLUDED: usize = 60;

pub struct Logic<'a> {
    root: &'a Value,
    /// Draft 4 ignores the keyword.
    has_const: bool,
    /// Under an `$id` of its own, a reference doesn't start from the root.
    has_inner_scope: bool,
    steps: Cell<usize>,
    depth: Cell<usize>,
}

impl<'a> Logic<'a> {
    pub fn new(root: &'a Value) -> Self {
        let has_const = root["$schema"].as_str().is_none_or(|draft| !draft.contains("draft-04"));
        let has_inner_scope = children(root).any(|child| scan(child).has_scoped_reference);
        Self { root, has_const, has_inner_scope, steps: Cell::new(STEPS), depth: Cell::new(0) }
    }

    /// A schema that exactly the other values fit.
    pub fn negation(&self, schema: &Value) -> Option<Value> {
        if let Value::Bool(all) = schema {
            return Some(json!(!all));
        }
        let mut ways = Vec::new();
        for (keyword, value) in schema.as_object()? {
            ways.extend(self.within_bounds(|| self.ways_to_fail(keyword, value))?);
            // Old drafts ignore what stands beside a reference, and new ones don't.
            if ways.len() > 1 && schema.get("$ref").is_some() {
                return None;
            }
        }
        Some(if ways.is_empty() { json!(false) } else { json!({"anyOf": ways}) })
    }

    fn ways_to_fail(&self, keyword: &str, value: &Value) -> Option<Vec<Value>> {
        let bound =
            |name: &str| value.is_number().then(|| vec![json!({"type": "number", name: value})]);
        let size = |kind: &str, name: &str, change: i64| {
            let size = value.as_u64()?.checked_add_signed(change);
            Some(Vec::from_iter(size.map(|size| json!({"type": kind, name: size}))))
        };
        let negations =
            || value.as_array()?.iter().map(|part| self.negation(part)).collect::<Option<Vec<_>>>();
        match keyword {
            "$ref" => Some(vec![self.negation(self.target(value)?)?]),
            "not" => Some(vec![value.clone()]),
            "allOf" => negations(),
            "anyOf" => Some(vec![json!({"allOf": negations()?})]),
            "type" => {
                let names = type_names(value)?;
                let others = TYPES.into_iter().filter(|name| !names.contains(name));
                // No keyword says that a number has a fraction.
                let is_exact = names.contains(&"number") || !names.contains(&"integer");
                is_exact.then(|| others.map(|name| json!({"type": name})).collect())
            }
            "const" => self.has_const.then(|| other_values(std::slice::from_ref(value)))?,
            "enum" => other_values(value.as_array()?),
            "minimum" => bound("exclusiveMaximum"),
            "maximum" => bound("exclusiveMinimum"),
            "exclusiveMinimum" => bound("maximum"),
            "exclusiveMaximum" => bound("minimum"),
            "minLength" => size("string", "maxLength", -1),
            "maxLength" => size("string", "minLength", 1),
            "minItems" => size("array", "maxItems", -1),
            "maxItems" => size("array", "minItems", 1),
            "minProperties" => size("object", "maxProperties", -1),
            "maxProperties" => size("object", "minProperties", 1),
            "required" => {
                let without = |name: &Value| {
                    Some(json!({"type": "object", "properties": {name.as_str()?: false}}))
                };
                value.as_array()?.iter().map(without).collect()
            }
            "properties" => {
                let with_wrong = |(name, schema): (&String, &Value)| {
                    Some(
                        json!({"type": "object", "required": [name], "properties": {name: self.negation(schema)?}}),
                    )
                };
                value.as_object()?.iter().map(with_wrong).collect()
            }
            "additionalProperties" | "items" if *value == true || *value == json!({}) => {
                Some(Vec::new())
            }
            _ if NOT_NEGATED.split_whitespace().any(|name| name == keyword) => None,
            _ => Some(Vec::new()),
        }
    }

    /// True only if no value fits all of `one` and all of `other`.
    pub fn are_disjoint(&self, one: &[&Value], other: &[&Value]) -> bool {
        self.within_bounds(|| Some(self.is_empty(&[one, other].concat(), Vec::new())))
            .unwrap_or(false)
    }

    /// Whether no value fits `unread` and the plain keywords of `read` together.
    fn is_empty<'b>(&'b self, unread: &[&'b Value], mut read: Vec<&'b Value>) -> bool {
        let (mut unread, mut unions) = (unread.to_vec(), Vec::new());
        while let Some(schema) = unread.pop() {
            if self.within_bounds(|| Some(())).is_none() || read.len() > 4 * DEEPEST {
                return false;
            }
            // What stands beside a reference may be ignored, so it proves nothing.
            if let Some(reference) = schema.get("$ref") {
                unread.extend(self.target(reference));
                read.push(&Value::Null);
                continue;
            }
            unread.extend(schema["allOf"].as_array().into_iter().flatten());
            unions.extend(
                [&schema["anyOf"], &schema["oneOf"]].into_iter().filter_map(Value::as_array),
            );
            read.push(schema);
        }
        self.contradict(&read) || self.each_choice_is_empty(&unions, &read)
    }

    fn each_choice_is_empty(&self, unions: &[&Vec<Value>], read: &[&Value]) -> bool {
        let Some((union, rest)) = unions.split_first() else {
            return false;
        };
        let is_empty = |branch| {
            self.within_bounds(|| Some(self.is_empty(&[branch], read.to_vec()))).unwrap_or(false)
        };
        union.iter().all(is_empty) || self.each_choice_is_empty(rest, read)
    }

    fn contradict(&self, schemas: &[&Value]) -> bool {
        let mut types = BTreeSet::from(TYPES);
        let mut lists = Vec::new();
        for &schema in schemas {
            if let Some(names) = type_names(&schema["type"]) {
                types.retain(|name| {
                    names.contains(name) || (*name == "number" && names.contains(&"integer"))
                });
            }
            lists.extend(schema["enum"].as_array().map(Vec::as_slice));
            lists.extend(schema.get("const").filter(|_| self.has_const).map(std::slice::from_ref));
        }
        if let Some((first, rest)) = lists.split_first() {
            let is_in_all = |value: &&Value| {
                rest.iter().all(|list| list.iter().any(|other| may_equal(value, other)))
            };
            let possible: BTreeSet<_> = first.iter().filter(is_in_all).map(type_of).collect();
            types.retain(|name| possible.contains(name));
        }
        let mut required =
            schemas.iter().filter_map(|schema| schema["required"].as_array()).flatten();
        let is_impossible = |name: &Value| {
            let rules = schemas.iter().filter_map(|schema| rule_for(schema, name.as_str()?));
            self.are_disjoint(&rules.collect::<Vec<_>>(), &[])
        };
        schemas.iter().any(|&schema| *schema == false)
            || types.is_empty()
            || (types == BTreeSet::from(["object"]) && required.any(is_impossible))
    }

    fn target(&self, reference: &Value) -> Option<&'a Value> {
        let path = reference.as_str()?.strip_prefix('#')?;
        self.root.pointer(path).filter(|_| !path.contains('%') && !self.has_inner_scope)
    }

    fn within_bounds<T>(&self, work: impl FnOnce() -> Option<T>) -> Option<T> {
        self.steps.set(self.steps.get().checked_sub(1)?);
        let depth = self.depth.replace(self.depth.get() + 1);
        let result = (depth < DEEPEST).then(work).flatten();
        self.depth.set(depth);
        result
    }
}

#[derive(Default)]
struct Scan {
    has_reference: bool,
    has_scoped_reference: bool,
}

fn scan(value: &Value) -> Scan {
    let mut found = Scan { has_reference: value["$ref"].is_string(), ..Scan::default() };
    for inner in children(value).map(scan) {
        found.has_reference |= inner.has_reference;
        found.has_scoped_reference |= inner.has_scoped_reference;
    }
    let opens_scope = |name| value[name].as_str().is_some_and(|id| !id.starts_with('#'));
    found.has_scoped_reference |= found.has_reference && (opens_scope("$id") || opens_scope("id"));
    found
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|m| m.values()))
}

/// What `schema` asks of the property `name`, where that is plain to see.
fn rule_for<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let otherwise =
        schema.get("additionalProperties").filter(|_| schema.get("patternProperties").is_none());
    schema["properties"].get(name).or(otherwise)
}

fn type_names(value: &Value) -> Option<Vec<&str>> {
    let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    names
        .iter()
        .map(|name| name.as_str().filter(|name| *name == "integer" || TYPES.contains(name)))
        .collect()
}

fn type_of(value: &Value) -> &'static str {
    let tests =
        [Value::is_null, Value::is_boolean, Value::is_number, Value::is_string, Value::is_array];
    TYPES[tests.iter().position(|test| test(value)).unwrap_or(tests.len())]
}

/// 1 equals 1.0, inside a list too.
fn may_equal(a: &Value, b: &Value) -> bool {
    match a {
        Value::Number(_) => a.as_f64() == b.as_f64(),
        Value::Array(_) | Value::Object(_) => type_of(a) == type_of(b),
        _ => a == b,
    }
}

/// Schemas that together fit all but `values`.
fn other_values(values: &[Value]) -> Option<Vec<Value>> {
    let texts: Vec<_> = values.iter().filter_map(Value::as_str).collect();
    let is_too_much = |value: &Value| {
        value.is_array()
            || value.is_object()
            || value.as_str().is_some_and(|text| text.len() > LONGEST_EXCLUDED)
    };
    if values.iter().any(is_too_much) {
        return None;
    }
    let mut ways = vec![json!({"type": ["array", "object"]})];
    let simple = [json!(null), json!(true), json!(false)]
        .into_iter()
        .filter(|value| !values.contains(value));
    ways.extend(simple.map(|value| json!({"enum": [value]})));
    ways.push(json!({"type": "string", "pattern": format!("^{}$", other_texts(&texts))}));
    let mut numbers: Vec<_> = values.iter().filter(|value| value.is_number()).collect();
    numbers.sort_by(|a, b| a.as_f64().unwrap_or(0.0).total_cmp(&b.as_f64().unwrap_or(0.0)));
    let mut range = json!({"type": "number"});
    for number in numbers {
        range["exclusiveMaximum"] = number.clone();
        ways.push(std::mem::replace(
            &mut range,
            json!({"type": "number", "exclusiveMinimum": number}),
        ));
    }
    ways.push(range);
    Some(ways)
}

/// A regex for all but `texts`, without look-ahead: it ends early, turns off, or goes on with one of them.
fn other_texts(texts: &[&str]) -> String {
    let code = |character: &char| format!("\\x{{{:x}}}", u32::from(*character));
    let firsts: BTreeSet<_> = texts.iter().filter_map(|text| text.chars().next()).collect();
    let turns_off = match firsts.is_empty() {
        true => r"[\s\S]+".into(),
        false => format!(r"[^{}][\s\S]*", String::from_iter(firsts.iter().map(code))),
    };
    let goes_on = firsts.iter().map(|first| {
        let rests: Vec<_> = texts.iter().filter_map(|text| text.strip_prefix(*first)).collect();
        format!("|{}{}", code(first), other_texts(&rests))
    });
    format!(
        "(?:{turns_off}{}){}",
        String::from_iter(goes_on),
        if texts.contains(&"") { "" } else { "?" }
    )
}
