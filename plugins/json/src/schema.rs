//! Refuses, or makes stricter, what llguidance would accept and then not enforce.

use logitbox_sdk::prelude::*;

/// llguidance keeps numbers as `f64`, which holds every integer up to here.
const LARGEST_EXACT: f64 = ((1u64 << 53) - 1) as f64;

/// Keywords that hold values, and those that hold schemas by name.
const DATA: [&str; 4] = ["const", "enum", "default", "examples"];
const NAMED: [&str; 7] = [
    "properties",
    "patternProperties",
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "dependentRequired",
];

pub fn make_enforceable(schema: &mut Value) -> Result<()> {
    let Value::Object(members) = schema else {
        return Ok(());
    };
    let required = members.get("required").and_then(Value::as_array).map_or(0, Vec::len);
    for (keyword, value) in members.iter_mut() {
        match keyword.as_str() {
            "$ref" if value.as_str().is_some_and(points_into_data) => {
                return Err(
                    format!("the `$ref` {value} points to a value, and not to a schema").into()
                );
            }
            "x-guidance" => return Err("`x-guidance` could switch checks off".into()),
            "const" | "enum" | "multipleOf" => check_numbers(keyword, value)?,
            "minimum" | "exclusiveMinimum" => narrow(keyword, value, -LARGEST_EXACT)?,
            "maximum" | "exclusiveMaximum" => narrow(keyword, value, LARGEST_EXACT)?,
            // A grammar can't keep a model from repeating a name, and a repeat counts once.
            "minProperties" if value.as_f64().is_some_and(|n| n > required as f64 + 1.0) => {
                return Err(
                    "`minProperties` may exceed the number of `required` by 1 at most".into()
                );
            }
            _ => {}
        }
    }
    subschemas(schema).into_iter().try_for_each(make_enforceable)
}

/// All that can be a schema one level down: under any name, because a `$ref` can point there.
pub fn subschemas(schema: &mut Value) -> Vec<&mut Value> {
    fn items(value: &mut Value) -> Vec<&mut Value> {
        match value {
            Value::Array(list) => list.iter_mut().flat_map(items).collect(),
            _ => vec![value],
        }
    }
    let members = schema.as_object_mut().into_iter().flatten();
    let inside = members.flat_map(|(keyword, value)| match keyword.as_str() {
        keyword if DATA.contains(&keyword) => Vec::new(),
        keyword if NAMED.contains(&keyword) => {
            value.as_object_mut().into_iter().flat_map(|named| named.values_mut()).collect()
        }
        _ => items(value),
    });
    inside.collect()
}

fn points_into_data(reference: &str) -> bool {
    let mut is_name = false;
    reference.rsplit('#').next().unwrap_or_default().split('/').any(|part| {
        let is_keyword = !is_name;
        is_name = is_keyword && NAMED.contains(&part);
        is_keyword && DATA.contains(&part)
    })
}

/// A wider bound, such as that of a 64-bit integer, becomes `widest`. What fits that fits both.
fn narrow(keyword: &str, bound: &mut Value, widest: f64) -> Result<()> {
    if bound.as_f64().is_some_and(|bound| bound / widest > 1.0) {
        *bound = (widest as i64).into();
    }
    check_numbers(keyword, bound)
}

fn check_numbers(keyword: &str, value: &Value) -> Result<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| check_numbers(keyword, item)),
        Value::Object(members) => members.values().try_for_each(|v| check_numbers(keyword, v)),
        _ if value.as_f64().is_some_and(|number| number.abs() > LARGEST_EXACT) => {
            Err(format!("`{keyword}` has {value}, and numbers past 2^53 can't be enforced").into())
        }
        _ => Ok(()),
    }
}
