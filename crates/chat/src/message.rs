//! A conversation, as a client gives it.

use std::str::FromStr;

use logitbox_engine::Token;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{ToolCall, Tools};

/// Templates paste a role between control tokens, so it can't be free text.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    User,
    Assistant,
    Tool,
}

impl FromStr for Role {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Ok(match name.to_ascii_lowercase().as_str() {
            // OpenAI's newer name for it, which few templates know.
            "system" | "developer" => Self::System,
            "user" => Self::User,
            "assistant" => Self::Assistant,
            "tool" => Self::Tool,
            _ => {
                let name = format!("{name:.200}");
                return Err(format!(
                    "the role {name:?} is not one of system, developer, user, assistant, tool"
                ));
            }
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// What the assistant thought before it wrote `content`. The template decides whether it stays.
    pub reasoning: String,
    /// The assistant's, after its `content`.
    pub calls: Vec<ToolCall>,
    /// For a tool's result: the id of its call and the name of the tool, where the client gave them.
    pub call_id: String,
    pub tool_name: String,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        let [reasoning, call_id, tool_name] = <[String; 3]>::default();
        Self { role, content: content.into(), reasoning, calls: Vec::new(), call_id, tool_name }
    }

    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: reasoning.into(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.content.is_empty() && self.reasoning.is_empty() && self.calls.is_empty()
    }
}

/// How long the model is to reason, in OpenAI's words.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl Effort {
    /// The tokens of reasoning that it stands for, where the template can't tell the model.
    pub(crate) fn budget(self) -> Option<usize> {
        match self {
            Self::Minimal => Some(128),
            Self::Low => Some(512),
            Self::Medium => Some(2048),
            Self::None | Self::High | Self::XHigh | Self::Max => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Conversation {
    /// The tokens of earlier turns, up to the end of a reply. They are used untouched.
    pub history: Vec<Token>,
    pub messages: Vec<Message>,
    /// Whether a last message of the assistant is the start of its reply.
    pub continues: bool,
    /// Whether the model is to reason. `None` leaves it to `effort`, and then to the template.
    pub thinking: Option<bool>,
    pub effort: Option<Effort>,
    /// More variables for the template.
    pub variables: Map<String, Value>,
    pub tools: Tools,
}

impl Conversation {
    pub fn new(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }

    /// What the request says outright of whether to reason.
    pub(crate) fn switch(&self) -> Option<bool> {
        if self.effort == Some(Effort::None) { Some(false) } else { self.thinking }
    }
}
