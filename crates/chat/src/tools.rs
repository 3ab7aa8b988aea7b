//! The tools that a conversation offers, and the calls that were made in it.

pub use logitbox_calls::{Choice, check_name as check_tool_name};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tools {
    /// All are shown to the model, so that the prompt doesn't change with the choice.
    pub listed: Vec<Tool>,
    pub choice: Choice,
    /// The names of those that may be called, if not all.
    pub among: Option<Vec<String>>,
    /// Whether a reply has one call at most.
    pub is_single: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// A JSON Schema. `None` if it has no arguments.
    pub parameters: Option<Value>,
    pub is_strict: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    /// Empty if the client's API has none.
    pub id: String,
    pub name: String,
    pub arguments: Map<String, Value>,
}

impl Tools {
    pub(crate) fn callable(&self) -> Vec<logitbox_calls::Tool> {
        let is_among =
            |tool: &&Tool| self.among.as_ref().is_none_or(|names| names.contains(&tool.name));
        let callable = |tool: &Tool| logitbox_calls::Tool {
            name: tool.name.clone(),
            parameters: tool.schema(),
            strict: tool.is_strict,
        };
        self.listed
            .iter()
            .filter(|_| self.choice != Choice::None)
            .filter(is_among)
            .map(callable)
            .collect()
    }
}

impl Tool {
    /// As templates take it.
    pub(crate) fn definition(&self) -> Value {
        let function = json!({"name": self.name, "description": self.description, "parameters": self.schema()});
        json!({"type": "function", "function": function})
    }

    fn schema(&self) -> Value {
        self.parameters.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}}))
    }
}
