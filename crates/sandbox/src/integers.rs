//! JSON has one kind of number, so `3.0` is an integer. Not every plugin's language agrees.

use serde_json::Value;

use crate::ParamsError;

/// Writes each number that the schema calls an integer as one, and checks that its type holds it.
/// `params` must fit the schema, whose size with its references expanded is bounded.
pub(crate) fn settle(params: &mut Value, root: &Value) -> Result<(), ParamsError> {
    visit(params, root, root).map_err(|(path, why)| {
        let param = Vec::from_iter(path.into_iter().rev()).join("/");
        ParamsError { message: format!("`{param}` {why}"), param: Some(param) }
    })
}

/// The path, from the innermost name out, and what is wrong there.
type Refusal = (Vec<String>, String);

fn visit(value: &mut Value, schema: &Value, root: &Value) -> Result<(), Refusal> {
    if !schema.is_object() {
        return Ok(());
    }
    let target = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    for part in target.into_iter().chain(schema["allOf"].as_array().into_iter().flatten()) {
        visit(value, part, root)?;
    }
    for branches in [&schema["anyOf"], &schema["oneOf"]].into_iter().filter_map(Value::as_array) {
        // A value need not be meant for a branch, so that one's range refuses nothing.
        branches.iter().for_each(|branch| _ = visit(value, branch, root));
    }
    let inside = |step: String, part: &mut Value, schema| {
        visit(part, schema, root).map_err(|(path, why)| ([path, vec![step]].concat(), why))
    };
    match value {
        Value::Array(items) => items.iter_mut().enumerate().try_for_each(|(index, item)| {
            inside(
                index.to_string(),
                item,
                schema["prefixItems"].get(index).unwrap_or(&schema["items"]),
            )
        }),
        Value::Object(members) => members.iter_mut().try_for_each(|(name, member)| {
            let own = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            inside(format!("{name:.100}"), member, own)
        }),
        Value::Number(_) => integer(value, schema).map_err(|why| (Vec::new(), why)),
        _ => Ok(()),
    }
}

fn integer(value: &mut Value, schema: &Value) -> Result<(), String> {
    let types =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let whole = value.as_f64().filter(|number| number.fract() == 0.0).map(|number| number as i128);
    let whole = value.as_number().and_then(|number| number.as_i128()).or(whole);
    let Some(whole) = whole.filter(|_| types.iter().any(|name| name == "integer")) else {
        return Ok(());
    };
    if let Some((least, most)) = range(schema["format"].as_str().unwrap_or_default())
        && !(least..=most).contains(&whole)
    {
        return Err(format!("is not from {least} to {most}"));
    }
    *value = serde_json::Number::from_i128(whole).map_or(value.take(), Value::Number);
    Ok(())
}

/// Of the formats that the Rust kit writes. One without a size is as wide as a pointer.
fn range(format: &str) -> Option<(i128, i128)> {
    let (sign, bits) = format.split_once("int")?;
    let bits: u32 = if bits.is_empty() {
        32
    } else {
        bits.parse().ok().filter(|bits| (1..=64).contains(bits))?
    };
    match sign {
        "" => Some((-1 << (bits - 1), (1 << (bits - 1)) - 1)),
        "u" => Some((0, (1 << bits) - 1)),
        _ => None,
    }
}
