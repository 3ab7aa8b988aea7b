use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::bindings::sampler;
use crate::error::abridge;
use crate::limits::{MAX_MANIFEST_BYTES, MAX_SCHEMA_VALUES};
use crate::{ParamsError, integers};

/// What a plugin says of itself.
#[derive(Debug)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    pub params_schema: Value,
    validator: Validator,
}

impl Manifest {
    pub(crate) fn check(raw: sampler::Manifest) -> Result<Self, String> {
        let texts = [&raw.name, &raw.version, &raw.description, &raw.params_schema];
        if texts.iter().map(|text| text.len()).sum::<usize>() > MAX_MANIFEST_BYTES {
            return Err(format!("it is over {} KB", MAX_MANIFEST_BYTES >> 10));
        }
        Self::check_name(&raw.name)?;
        let schema: Value = serde_json::from_str(&raw.params_schema)
            .map_err(|error| format!("the params schema is not JSON: {error}"))?;
        // The plugin wrote the schema and the host runs it, so its cost must be bounded:
        // no endless references, and a regex engine that doesn't backtrack.
        check_expansion(&schema, &schema, 0, &mut 0)?;
        let validator = jsonschema::options()
            .offline()
            .with_pattern_options(PatternOptions::regex())
            .build(&schema)
            .map_err(|error| format!("the params schema is not a JSON Schema: {error}"))?;
        Ok(Self {
            name: raw.name,
            version: raw.version,
            description: raw.description,
            params_schema: schema,
            validator,
        })
    }

    pub(crate) fn from_json(json: &str) -> Result<Self, String> {
        let fields: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let [name, version, description, params_schema] =
            ["name", "version", "description", "params_schema"]
                .map(|field| fields[field].as_str().unwrap_or_default().to_owned());
        Self::check(sampler::Manifest { name, version, description, params_schema })
    }

    /// Whether clients could ask for a plugin by this name.
    pub fn check_name(name: &str) -> Result<(), String> {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !(1..=64).contains(&name.len()) || !name.chars().all(allowed) {
            let name = abridge(format!("{name:?}"));
            return Err(format!("the name {name} is not 1 to 64 of a-z, 0-9 and -"));
        }
        if logitbox_engine::is_reserved_name(name) {
            return Err(format!("`{name}` is the name of a native stage"));
        }
        Ok(())
    }

    /// Returns them as the plugin is to get them.
    pub(crate) fn checked_params(&self, mut params: Value) -> Result<Value, ParamsError> {
        self.validator.validate(&params).map_err(without_values)?;
        integers::settle(&mut params, &self.params_schema)?;
        Ok(params)
    }

    /// For a part of the params, which need not make a valid whole.
    pub(crate) fn check_each_param(&self, params: &Value) -> Result<(), ParamsError> {
        let mut errors = self.validator.iter_errors(params);
        let inside = errors.find(|error| !error.instance_path().as_str().is_empty());
        inside.map(without_values).map_or(Ok(()), Err)
    }
}

/// A value may be large, or the operator's secret.
fn without_values(error: ValidationError) -> ParamsError {
    let param = error.instance_path().as_str().strip_prefix('/');
    let subject = param.map_or("params".into(), |param| format!("`{param}`"));
    ParamsError {
        param: param.map(|param| abridge(param.to_owned())),
        message: abridge(error.masked_with(subject).to_string()),
    }
}

/// Walks `value` with every reference replaced by its target, counting values.
fn check_expansion(
    root: &Value,
    value: &Value,
    depth: usize,
    count: &mut usize,
) -> Result<(), String> {
    const MAX_DEPTH: usize = 128;
    *count += 1;
    if *count > MAX_SCHEMA_VALUES || depth > MAX_DEPTH {
        return Err(format!(
            "the params schema refers to itself, or expands to over {MAX_SCHEMA_VALUES} values"
        ));
    }
    let mut visit = |child| check_expansion(root, child, depth + 1, count);
    match value {
        Value::Array(items) => items.iter().try_for_each(visit),
        Value::Object(members) => members.iter().try_for_each(|(key, member)| {
            match (key.as_str(), member.as_str()) {
                ("$ref", Some(reference)) => {
                    let pointer = reference.strip_prefix('#').filter(|p| !p.contains('%'));
                    visit(pointer.and_then(|p| root.pointer(p)).ok_or_else(|| {
                        format!("the reference {reference:?} is no pointer into the params schema")
                    })?)
                }
                // Each would let a reference mean something other than what was counted.
                ("$dynamicRef" | "$recursiveRef", Some(_)) => Err(unsupported(key)),
                ("$id" | "id", Some(_)) if depth > 0 && has_reference(value) => {
                    Err(unsupported(key))
                }
                _ => visit(member),
            }
        }),
        _ => Ok(()),
    }
}

fn has_reference(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reference),
        Value::Object(members) => {
            members.contains_key("$ref") || members.values().any(has_reference)
        }
        _ => false,
    }
}

fn unsupported(keyword: &str) -> String {
    format!("a params schema can't use `{keyword}` below its root")
}
