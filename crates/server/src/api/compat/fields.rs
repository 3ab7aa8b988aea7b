//! A JSON object as other servers read it: an unknown field passes, and `null` is absent.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::ApiError;
use crate::numbers::{in_plain_words, write_as_integers};

#[derive(Default)]
pub struct Fields {
    given: Map<String, Value>,
    /// What comes before a field's name in an error, such as `options.`.
    path: String,
}

impl Fields {
    pub fn new(given: Map<String, Value>) -> Self {
        Self { given, path: String::new() }
    }

    pub fn raw(&self, name: &str) -> Option<&Value> {
        self.given.get(name).filter(|value| !value.is_null())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.given.keys().map(String::as_str)
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ApiError> {
        let read = |value: &Value| {
            T::deserialize(value).or_else(|_| {
                let mut value = value.clone();
                write_as_integers(&mut value);
                T::deserialize(value)
            })
        };
        let refuse = |why| self.refuse(name, format!("{:.300}", in_plain_words(&why)));
        self.raw(name).map(read).transpose().map_err(refuse)
    }

    pub fn required<T: DeserializeOwned>(&self, name: &str) -> Result<T, ApiError> {
        self.get(name)?.ok_or_else(|| self.refuse(name, "it is required"))
    }

    pub fn is_on(&self, name: &str) -> Result<bool, ApiError> {
        Ok(self.get(name)?.unwrap_or(false))
    }

    /// An option with several names. Clients send it under all of them, some left at `default`.
    pub fn any<T>(&self, names: &[&str], default: T) -> Result<T, ApiError>
    where
        T: DeserializeOwned + PartialEq,
    {
        let mut found: Option<(&str, T)> = None;
        for name in names {
            match (self.get(name)?.filter(|value| *value != default), &found) {
                (Some(value), Some((first, earlier))) if value != *earlier => {
                    return Err(self.refuse(name, format!("it contradicts `{first}`")));
                }
                (Some(value), None) => found = Some((name, value)),
                _ => {}
            }
        }
        Ok(found.map_or(default, |(_, value)| value))
    }

    /// Empty if it is absent.
    pub fn object(&self, name: &str) -> Result<Self, ApiError> {
        let given = self.get(name)?.unwrap_or_default();
        Ok(Self { given, path: self.path_of(&[name]) + "." })
    }

    /// These, and over them the fields of the object `name`. Only a number or a switch gives way:
    /// anything else may be a constraint.
    pub fn merged_with(&self, name: &str) -> Result<Self, ApiError> {
        let mut merged = self.given.clone();
        for (field, value) in self.object(name)?.given.into_iter().filter(|(_, v)| !v.is_null()) {
            let holds = |outer: &&Value| !(outer.is_number() || outer.is_boolean());
            if self.raw(&field).filter(holds).is_some_and(|outer| *outer != value) {
                return Err(self.refuse(&field, format!("it contradicts the one in `{name}`")));
            }
            merged.insert(field, value);
        }
        Ok(Self::new(merged))
    }

    /// With each of the `defaults` for which it has no field under any of its `names`.
    pub fn or(&self, defaults: Value, names: fn(&str) -> &'static [&'static str]) -> Self {
        let mut given = self.given.clone();
        for (name, value) in defaults.as_object().into_iter().flatten() {
            if names(name).iter().chain([&name.as_str()]).all(|name| self.raw(name).is_none()) {
                given.insert(name.clone(), value.clone());
            }
        }
        Self { given, path: self.path.clone() }
    }

    pub fn objects(&self, name: &str) -> Result<Vec<Self>, ApiError> {
        let (list, path): (Option<Vec<_>>, _) = (self.get(name)?, self.path_of(&[name]));
        let nest = |(index, given)| Self { given, path: format!("{path}[{index}].") };
        Ok(list.into_iter().flatten().enumerate().map(nest).collect())
    }

    /// The whole name of the first of these that was given.
    pub fn path_of(&self, names: &[&str]) -> String {
        let given = names.iter().find(|name| self.raw(name).is_some());
        format!("{}{}", self.path, given.unwrap_or(&names[0]))
    }

    pub fn refuse(&self, name: &str, why: impl Display) -> ApiError {
        ApiError::invalid(&self.path_of(&[name]), why)
    }
}

/// One text or a list, without the empty ones that a form's blank lines become.
#[derive(Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
pub struct Texts(pub Vec<String>);

impl TryFrom<Value> for Texts {
    type Error = serde_json::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let mut texts = match value {
            Value::String(text) => vec![text],
            list => serde_json::from_value(list)?,
        };
        texts.retain(|text| !text.is_empty());
        Ok(Self(texts))
    }
}
