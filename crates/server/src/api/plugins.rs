//! Plugins as every dialect has them: emitting in a reply, and listed.

use logitbox_engine::Emitted;
use logitbox_sandbox::Plugin;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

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
