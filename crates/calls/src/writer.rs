//! Writes calls as the model would, for a template that can't.

use serde_json::{Map, Value};

use crate::format::{Format, Notation, Strings};
use crate::kinds::WORDS;

impl Format {
    /// Each call is a name and its arguments.
    pub fn write<'a>(
        &self,
        calls: impl IntoIterator<Item = (&'a str, &'a Map<String, Value>)>,
    ) -> String {
        let (trigger, rest, _) = self.openings[0];
        let opening = [trigger, rest].concat();
        let anew = [self.end[0], "\n", &opening].concat();
        let calls = calls.into_iter().map(|(name, arguments)| {
            [name, self.after_name[0], &members(arguments, self.notation.as_ref())].concat()
        });
        let calls = Vec::from_iter(calls).join(self.next.first().unwrap_or(&anew.as_str()));
        [&opening, &calls, self.end[0]].concat()
    }
}

fn members(object: &Map<String, Value>, notation: Option<&Notation<&str>>) -> String {
    let Some(own) = notation else {
        let member =
            |(key, item): (&String, _)| format!("{}: {}", Value::from(&**key), value(item, None));
        return format!("{{{}}}", Vec::from_iter(object.iter().map(member)).join(", "));
    };
    let member = |(key, item): (&String, &Value)| {
        let (after_key, written) = match (&own.strings, item) {
            (Strings::Bare, Value::String(text)) => (own.after_key, text.clone()),
            (Strings::Announced(sign), Value::String(text)) => (*sign, text.clone()),
            _ => (own.after_key, value(item, notation)),
        };
        [own.before_key, key, after_key, &written, own.after_value].concat()
    };
    [own.open, &Vec::from_iter(object.iter().map(member)).join(own.comma), own.close].concat()
}

fn value(item: &Value, notation: Option<&Notation<&str>>) -> String {
    let strings = notation.map(|notation| &notation.strings);
    let inner = notation.filter(|_| matches!(strings, Some(Strings::Between(_))));
    match (item, strings) {
        (Value::Object(object), _) => members(object, inner),
        (Value::Array(items), _) => {
            let items = Vec::from_iter(items.iter().map(|item| value(item, notation)));
            format!("[{}]", items.join(inner.map_or(", ", |inner| inner.comma)))
        }
        (Value::String(text), Some(Strings::Between(quote))) => [quote, &**text, quote].concat(),
        // Python's own word is the later of the two.
        (Value::Null | Value::Bool(_), Some(Strings::Escaped)) => {
            let json = item.to_string();
            WORDS.iter().rfind(|(_, own)| *own == json).map_or(json, |(word, _)| (*word).into())
        }
        _ => item.to_string(),
    }
}
