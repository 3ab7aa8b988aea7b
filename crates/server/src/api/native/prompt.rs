//! The fields that every model route takes.

use logitbox_chat::{Body, Conversation, Message, PromptSource, Role};
use logitbox_engine::Query;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::api::compat::fields::Fields;
use crate::api::compat::tools::{self, Hosted};
use crate::api::tokens::TextOrIds;
use crate::error::ApiError;
use crate::service::{Caller, Lease, Prompted, Purpose};

/// Declares a request that begins with the prompt's fields. Serde can't both flatten a shared
/// struct and refuse unknown fields.
macro_rules! request_with_prompt {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$($attribute)*])*
        #[derive(Default, serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields, expecting = "a JSON object")]
        pub struct $name {
            /// A model's or a preset's name. Absent: the default.
            pub model: Option<String>,
            /// Text in which control tokens are parsed, or token ids. Give this or `messages`.
            pub prompt: Option<crate::api::tokens::TextOrIds>,
            /// Rendered by the model's template. A user's content is only ever text.
            pub messages: Option<Vec<crate::api::native::prompt::ChatMessage>>,
            /// Text appended to the prompt; with `messages`, the start of the assistant's turn.
            pub prefill: Option<String>,
            /// Whether the model reasons before it answers. Default: as its template has it.
            pub thinking: Option<bool>,
            /// `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`.
            #[schema(value_type = Option<String>)]
            pub reasoning_effort: Option<logitbox_chat::Effort>,
            /// More variables for the template.
            #[schema(value_type = Option<Object>)]
            pub chat_template_kwargs: Option<serde_json::Map<String, serde_json::Value>>,
            /// Each has a `name`, and may have `description`, `parameters` and `strict`. OpenAI's form works too.
            #[schema(value_type = Option<Vec<Object>>)]
            pub tools: Option<Vec<serde_json::Value>>,
            /// `auto`, `none`, `required`, or a tool's name. Default `auto`.
            pub tool_choice: Option<serde_json::Value>,
            /// Whether a reply may have several calls. Default true.
            pub parallel_tool_calls: Option<bool>,
            /// Begin text or messages with the model's BOS, if it has one. Default true.
            pub add_special: Option<bool>,
            /// Reuse a stored prefix. Default true.
            pub cache: Option<bool>,
            $($fields)*
        }

        impl $name {
            fn take_prompt(&mut self) -> crate::api::native::prompt::PromptFields {
                crate::api::native::prompt::PromptFields {
                    model: self.model.take(),
                    prompt: self.prompt.take(),
                    messages: self.messages.take(),
                    chat: logitbox_chat::Conversation {
                        thinking: self.thinking,
                        effort: self.reasoning_effort,
                        variables: self.chat_template_kwargs.take().unwrap_or_default(),
                        ..Default::default()
                    },
                    tools: serde_json::json!({
                        "tools": self.tools.take(),
                        "tool_choice": self.tool_choice.take(),
                        "parallel_tool_calls": self.parallel_tool_calls,
                    }),
                    prefill: self.prefill.take().unwrap_or_default(),
                    add_special: self.add_special != Some(false),
                    cache: self.cache != Some(false),
                }
            }
        }
    };
}
pub(super) use request_with_prompt;

#[derive(Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `role` and `content`")]
pub struct ChatMessage {
    /// `system`, `developer`, `user`, `assistant` or `tool`.
    pub role: String,
    /// Only a message with `tool_calls` can do without.
    pub content: Option<String>,
    /// Of an earlier reply, whose `answer` is then the content.
    pub reasoning: Option<String>,
    /// Of an earlier reply, as it gave them.
    #[schema(value_type = Option<Vec<Object>>)]
    pub tool_calls: Option<Vec<Value>>,
    /// In a message of a tool: the `id` of its call. Default: the first call without a result.
    pub tool_call_id: Option<String>,
    /// Or else the name of the tool.
    pub name: Option<String>,
}

impl ChatMessage {
    pub fn new(role: &str, content: String) -> Self {
        Self { role: role.into(), content: Some(content), ..Self::default() }
    }

    fn read(self) -> Result<Message, ApiError> {
        let role = self.role.parse().map_err(|why| ApiError::invalid("messages", why))?;
        if self.name.is_some() && role != Role::Tool {
            return Err(ApiError::invalid("messages", "only a tool's message has a `name`"));
        }
        let calls = fields(json!({"tool_calls": self.tool_calls})).objects("tool_calls")?;
        let content = self.content.or_else(|| (!calls.is_empty()).then(String::new));
        let content =
            content.ok_or_else(|| ApiError::invalid("messages", "one has no `content`"))?;
        Ok(Message {
            calls: calls.into_iter().map(tools::call).collect::<Result<_, _>>()?,
            call_id: self.tool_call_id.unwrap_or_default(),
            tool_name: self.name.unwrap_or_default(),
            ..Message::new(role, content).with_reasoning(self.reasoning.unwrap_or_default())
        })
    }
}

fn fields(object: Value) -> Fields {
    Fields::new(serde_json::from_value(object).unwrap_or_default())
}

pub struct PromptFields {
    pub model: Option<String>,
    pub prompt: Option<TextOrIds>,
    pub messages: Option<Vec<ChatMessage>>,
    /// Without its messages.
    pub chat: Conversation,
    /// The fields that other dialects have too.
    pub tools: Value,
    pub prefill: String,
    pub add_special: bool,
    pub cache: bool,
}

impl PromptFields {
    /// This blocks.
    pub fn tokenize(
        self,
        caller: &Caller,
        purpose: Purpose,
    ) -> Result<(Lease, Prompted), ApiError> {
        let Self { chat, prefill, add_special, .. } = self;
        let model = caller.model(self.model.as_deref())?;
        let tools = tools::read(&fields(self.tools), Hosted::Refused)?;
        let chat_fields = [
            ("tools", !tools.listed.is_empty()),
            ("thinking", chat.thinking.is_some()),
            ("reasoning_effort", chat.effort.is_some()),
            ("chat_template_kwargs", !chat.variables.is_empty()),
        ];
        let (field, body) =
            match (self.prompt, self.messages, chat_fields.iter().find(|(_, given)| *given)) {
                (Some(_), None, Some((field, _))) => {
                    return Err(ApiError::invalid(field, "it applies only to `messages`"));
                }
                (Some(TextOrIds::Text(text)), None, _) => ("prompt", Body::Text(text)),
                (Some(TextOrIds::Ids(ids)), None, _) => {
                    ("prompt", Body::Tokens(ids.tokens("prompt", model.vocabulary())?))
                }
                (None, Some(messages), _) => {
                    let messages = messages.into_iter().map(ChatMessage::read).collect::<Result<
                        _,
                        ApiError,
                    >>(
                    )?;
                    ("messages", Body::Conversation(Conversation { messages, tools, ..chat }))
                }
                _ => return Err(ApiError::invalid("prompt", "give either `prompt` or `messages`")),
            };
        let spellable = model.engine().tokenizer().check_spellable(&prefill);
        spellable.map_err(|why| ApiError::invalid("prefill", why))?;
        let prompt = model.prompt(PromptSource { body, prefill, add_special }, purpose, field)?;
        Ok((model, prompt))
    }

    /// For a question about the prompt. This blocks.
    pub fn query(self, caller: &Caller) -> Result<(Lease, Query), ApiError> {
        let cache = self.cache;
        let (model, prompt) = self.tokenize(caller, Purpose::Evaluate)?;
        let mut query = Query::new(prompt.tokens);
        (query.cache, query.owner) = (cache, caller.owner());
        Ok((model, query))
    }
}
