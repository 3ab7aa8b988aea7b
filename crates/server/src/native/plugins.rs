//! What `GET /v1/plugins` sends back.

use logitbox_sandbox::Plugin;
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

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
