//! The fields that every model route takes.

use logitbox_engine::{Context, Message, Prompt, Query};
use serde::Deserialize;
use utoipa::ToSchema;

use super::token::TextOrIds;
use crate::error::ApiError;
use crate::service::{Caller, Lease, Purpose, Service};

/// Declares a request that begins with the context's fields. Serde can't both flatten a shared
/// struct and refuse unknown fields.
macro_rules! request_with_context {
    ($(#[$($attribute:tt)*])* pub struct $name:ident { $($fields:tt)* }) => {
        $(#[$($attribute)*])*
        #[derive(Default, serde::Deserialize, utoipa::ToSchema)]
        #[serde(deny_unknown_fields, expecting = "a JSON object")]
        pub struct $name {
            /// A configured name. Absent: the default.
            pub model: Option<String>,
            /// Text in which control tokens are parsed, or token ids. Give this or `messages`.
            pub prompt: Option<crate::native::token::TextOrIds>,
            /// Rendered by the model's template. Their content is only ever text.
            pub messages: Option<Vec<crate::native::context::ChatMessage>>,
            /// Text appended to the context; with `messages`, the start of the assistant's turn.
            pub prefill: Option<String>,
            /// Passed to the template as `enable_thinking`.
            pub thinking: Option<bool>,
            /// Begin text or messages with the model's BOS, if it has one. Default true.
            pub add_special: Option<bool>,
            /// Reuse a stored prefix. Default true.
            pub cache: Option<bool>,
            $($fields)*
        }

        impl $name {
            fn take_context(&mut self) -> crate::native::context::ContextFields {
                crate::native::context::ContextFields {
                    model: self.model.take(),
                    prompt: self.prompt.take(),
                    messages: self.messages.take(),
                    prefill: self.prefill.take(),
                    thinking: self.thinking,
                    add_special: self.add_special,
                    cache: self.cache,
                }
            }
        }
    };
}
pub(super) use request_with_context;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `role` and `content`")]
pub struct ChatMessage {
    /// `system`, `developer`, `user`, `assistant` or `tool`.
    pub role: String,
    pub content: String,
}

pub struct ContextFields {
    pub model: Option<String>,
    pub prompt: Option<TextOrIds>,
    pub messages: Option<Vec<ChatMessage>>,
    pub prefill: Option<String>,
    pub thinking: Option<bool>,
    pub add_special: Option<bool>,
    pub cache: Option<bool>,
}

impl ContextFields {
    pub fn resolve(self, service: &Service, caller: &Caller) -> Result<(Lease, Context), ApiError> {
        let model = service.model(caller, self.model.as_deref())?;
        let prompt = match (self.prompt, self.messages) {
            (Some(_), Some(_)) | (None, None) => {
                return Err(ApiError::invalid("prompt", "give either `prompt` or `messages`"));
            }
            (Some(_), None) if self.thinking.is_some() => {
                return Err(ApiError::invalid("thinking", "it applies only to `messages`"));
            }
            (Some(TextOrIds::Text(text)), None) => Prompt::Text(text),
            (Some(TextOrIds::Ids(ids)), None) => {
                Prompt::Tokens(ids.tokens("prompt", model.vocabulary())?)
            }
            (None, Some(messages)) => Prompt::Chat {
                messages: (messages.into_iter().map(|m| Message::new(m.role, m.content))).collect(),
                thinking: self.thinking,
            },
        };
        let mut context = Context::new(prompt);
        context.prefill = self.prefill.unwrap_or_default();
        context.add_special = self.add_special.unwrap_or(context.add_special);
        Ok((model, context))
    }

    /// Tokenizes the context for a question about it. This blocks.
    pub fn query(self, service: &Service, caller: &Caller) -> Result<(Lease, Query), ApiError> {
        self.query_for(Purpose::Evaluate, service, caller)
    }

    pub fn query_for(
        self,
        purpose: Purpose,
        service: &Service,
        caller: &Caller,
    ) -> Result<(Lease, Query), ApiError> {
        let cache = self.cache;
        let (model, context) = self.resolve(service, caller)?;
        let mut query = Query::new(purpose.tokenize(&model, &context)?);
        (query.cache, query.owner) = (cache.unwrap_or(query.cache), caller.owner());
        Ok((model, query))
    }
}
