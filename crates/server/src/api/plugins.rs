//! Plugins as every dialect has them: named in a request, emitting in a reply, and listed.

use logitbox_chat::Scope;
use logitbox_engine::Emitted;
use logitbox_sandbox::Plugin;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::service::PluginCall;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with the plugin's `name`")]
pub struct PluginEntry {
    pub name: String,
    /// Names the stage, for a plugin that is listed twice.
    pub id: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub params: Option<Value>,
    /// `reasoning`, `answer` or `all`. Default `answer` for `json` and `grammar`, and `all` for others.
    #[schema(value_type = Option<String>)]
    pub scope: Option<Scope>,
}

impl From<PluginEntry> for PluginCall {
    fn from(PluginEntry { name, id, params, scope }: PluginEntry) -> Self {
        Self { name, id, params: params.unwrap_or_else(|| json!({})), scope, option: None }
    }
}

/// A value that a plugin emitted.
#[derive(Serialize, ToSchema)]
pub struct PluginEvent {
    plugin: String,
    /// The generated token that it belongs to, from 1. 0 is before the first.
    pos: usize,
    #[schema(value_type = Value)]
    data: Box<RawValue>,
}

impl From<Emitted> for PluginEvent {
    fn from(Emitted { stage, position, data }: Emitted) -> Self {
        Self { plugin: stage, pos: position, data }
    }
}

#[derive(Serialize, ToSchema)]
pub struct PluginList {
    plugins: Vec<PluginInfo>,
}

#[derive(Serialize, ToSchema)]
struct PluginInfo {
    name: String,
    version: String,
    description: String,
    /// A JSON Schema.
    params_schema: Value,
    sha256: String,
}

impl PluginList {
    pub fn new<'a>(plugins: impl Iterator<Item = (&'a String, &'a Plugin)>) -> Self {
        let plugins = plugins.map(|(name, plugin)| PluginInfo {
            name: name.clone(),
            version: plugin.manifest().version.clone(),
            description: plugin.manifest().description.clone(),
            params_schema: plugin.open_params_schema(),
            sha256: plugin.sha256(),
        });
        Self { plugins: plugins.collect() }
    }
}
