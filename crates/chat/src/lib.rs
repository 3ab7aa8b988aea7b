//! Between a conversation and a model's tokens.
//!
//! [`Chat::prompt`] renders typed messages with the model's template. The [`ReplyStart`] that comes
//! with the tokens gives a [`Parser`], which tells the reply's reasoning from its answer, and can
//! limit a sampling stage to either.

mod family;
mod message;
mod prompt;
mod reply;

pub use family::reasons;
pub use message::{Conversation, Effort, Message, Role};
pub use prompt::{Body, Chat, MAX_MESSAGES, Prompt, PromptError, PromptSource, check_template};
pub use reply::{Parser, ReplyStart, ReplyText, Scope};
