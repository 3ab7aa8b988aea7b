//! JSON has one kind of number, and some clients write 40 as 40.0.

use serde_json::Value;

/// Whether serde refused a value only for being written as a float.
pub fn is_about_a_float(error: &serde_json::Error) -> bool {
    error.is_data() && error.to_string().starts_with("invalid type: floating point")
}

pub fn as_integer(value: &Value) -> Option<i128> {
    let float = || value.as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e30);
    value.as_number()?.as_i128().or_else(|| float().map(|number| number as i128))
}

/// A plugin's `params` stay as they are, since only its own schema says what is an integer there.
pub fn write_as_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(write_as_integers),
        Value::Object(members) => {
            let own = members.iter_mut().filter(|(name, _)| *name != "params");
            own.for_each(|(_, member)| write_as_integers(member));
        }
        _ => {
            if let Some(integer) = as_integer(value).and_then(serde_json::Number::from_i128) {
                *value = integer.into();
            }
        }
    }
}

/// serde's message, with JSON's words in place of Rust's.
pub fn in_plain_words(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let Some((found, rest)) = message.rsplit_once(", expected ") else {
        return message;
    };
    let expected = match rest.split(" at line ").next().unwrap_or_default() {
        "u8" => "a whole number from 0 to 255",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more, within 64 bits",
        "i32" => "a whole number within 32 bits",
        "i64" | "i128" => "a whole number within 64 bits",
        "f32" | "f64" => "a number",
        "a sequence" => "a list",
        "a map" => "an object",
        other if other.starts_with("struct ") || other.starts_with("tuple struct ") => "an object",
        _ => return message,
    };
    let found = found
        .replace("floating point `", "number `")
        .replace(": sequence", ": list")
        .replace(": map", ": object");
    format!("{found}, expected {expected}")
}
