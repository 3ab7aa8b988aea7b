//! One entry of `[[presets]]`: a model under another name, with plugins and defaults of its own.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use logitbox_chat::{Conversation, Effort, Message, Role, Scope};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::param_files::ParamFiles;

/// A plugin as a request or a preset lists it.
#[derive(Debug, Clone, Deserialize, ToSchema)]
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

/// Only the operator can name files.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with the plugin's `name`")]
struct ListedPlugin {
    name: String,
    id: Option<String>,
    #[serde(default)]
    params: Map<String, Value>,
    #[serde(default)]
    param_files: ParamFiles,
    scope: Option<Scope>,
}

/// It serialises to its sampling options, which have the names that a request gives them.
#[derive(Debug, Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    #[serde(skip_serializing)]
    pub name: String,
    #[serde(skip_serializing)]
    pub model: String,
    #[serde(default, rename = "plugins", skip_serializing)]
    listed: Vec<ListedPlugin>,
    /// Those, with what their files hold.
    #[serde(skip)]
    pub plugins: Vec<PluginEntry>,
    #[serde(skip_serializing)]
    pub system: Option<String>,
    #[serde(skip_serializing)]
    thinking: Option<bool>,
    #[serde(skip_serializing)]
    reasoning_effort: Option<Effort>,
    pub max_tokens: Option<usize>,
    pub temperature: Option<f32>,
    pub reasoning_temperature: Option<f32>,
    pub top_k: Option<usize>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub logit_bias: Option<BTreeMap<String, f32>>,
    pub repeat_penalty: Option<f32>,
    pub repeat_last_n: Option<usize>,
    pub frequency_penalty: Option<f32>,
    pub presence_penalty: Option<f32>,
    pub seed: Option<u64>,
    pub stop: Option<Vec<String>>,
}

impl Preset {
    pub(super) fn read_plugins(&mut self, base: &Path) -> Result<()> {
        for ListedPlugin { name, id, mut params, param_files, scope } in self.listed.drain(..) {
            let read = param_files.add_to(&mut params, base);
            read.with_context(|| format!("the preset {:?}, `{name}`", self.name))?;
            self.plugins.push(PluginEntry { name, id, params: Some(params.into()), scope });
        }
        Ok(())
    }

    pub fn sets_reasoning(&self) -> bool {
        self.thinking.is_some() || self.reasoning_effort.is_some()
    }

    /// Adds what the conversation doesn't settle itself.
    pub fn complete(&self, conversation: &mut Conversation) {
        let Conversation { messages, thinking, effort, variables, .. } = conversation;
        // Apps send an empty one where the user has typed none.
        let sets_none =
            |message: &Message| message.role != Role::System || message.content.is_empty();
        let lacks_system = !messages.is_empty() && messages.iter().all(sets_none);
        if let Some(system) = self.system.as_ref().filter(|_| lacks_system) {
            messages.retain(|message| message.role != Role::System);
            messages.insert(0, Message::new(Role::System, system));
        }
        let names = ["enable_thinking", "thinking", "reasoning_effort"];
        if thinking.is_none()
            && effort.is_none()
            && !names.iter().any(|&n| variables.contains_key(n))
        {
            (*thinking, *effort) = (self.thinking, self.reasoning_effort);
        }
    }
}
