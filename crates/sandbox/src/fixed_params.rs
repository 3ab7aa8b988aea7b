//! Params that an operator sets for every request, such as a watermark's key.

use serde_json::{Map, Value};

use crate::{Manifest, ParamsError};

#[derive(Default)]
pub(crate) struct FixedParams(Map<String, Value>);

impl FixedParams {
    pub fn new(params: Map<String, Value>, manifest: &Manifest) -> Result<Self, ParamsError> {
        let known = manifest.params_schema["properties"].as_object();
        let is_unknown = |name: &&String| known.is_some_and(|known| !known.contains_key(*name));
        if let Some(name) = params.keys().find(is_unknown) {
            return Err(refusal(name, "is not one of the plugin's params"));
        }
        manifest.check_each_param(&Value::Object(params.clone()))?;
        Ok(Self(params))
    }

    /// A client's params, completed.
    pub fn add_to(&self, given: &Value) -> Result<Value, ParamsError> {
        if !given.is_object() {
            return Err(ParamsError {
                param: None,
                message: "params must be a JSON object".into(),
            });
        }
        let mut params = given.clone();
        for (name, value) in &self.0 {
            if given.get(name).is_some() {
                return Err(refusal(name, "is fixed by the operator"));
            }
            params[name] = value.clone();
        }
        Ok(params)
    }

    pub fn remove_from(&self, mut schema: Value) -> Value {
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !self.0.contains_key(name));
        }
        if let Some(Value::Array(required)) = schema.get_mut("required") {
            required.retain(|name| name.as_str().is_none_or(|name| !self.0.contains_key(name)));
        }
        schema
    }
}

fn refusal(name: &str, why: &str) -> ParamsError {
    ParamsError { param: Some(name.into()), message: format!("`{name}` {why}") }
}
