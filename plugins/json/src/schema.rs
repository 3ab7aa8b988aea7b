//! Refuses, or makes stricter, what llguidance would accept and then not enforce.

use logitbox_sdk::prelude::*;

/// llguidance keeps numbers as `f64`, which holds every integer up to here.
const LARGEST_EXACT: f64 = ((1u64 << 53) - 1) as f64;

pub fn make_enforceable(schema: &mut Value) -> Result<()> {
    let members = match schema {
        Value::Array(schemas) => return schemas.iter_mut().try_for_each(make_enforceable),
        Value::Object(members) => members,
        _ => return Ok(()),
    };
    let required = members.get("required").and_then(Value::as_array).map_or(0, Vec::len);
    for (keyword, value) in members {
        match keyword.as_str() {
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
            "properties" | "patternProperties" | "$defs" | "definitions" => {
                let named = value.as_object_mut().into_iter().flatten();
                named.map(|(_, schema)| schema).try_for_each(make_enforceable)?;
            }
            "default" | "examples" => {}
            // Under any other name too, because a `$ref` can point there.
            _ => make_enforceable(value)?,
        }
    }
    Ok(())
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
