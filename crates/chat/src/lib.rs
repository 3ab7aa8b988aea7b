//! Between a conversation and a model's tokens.
//!
//! [`Chat::prompt`] renders typed messages with the model's template. The [`ReplyStart`] that comes
//! with the tokens gives a [`Parser`], which tells the reply's reasoning, answer and tool
//! calls apart, and can limit a sampling stage to the reasoning or the answer.

mod family;
mod message;
mod prompt;
mod reply;
mod tools;

pub use family::reasons;
pub use message::{Conversation, Effort, Message, Role};
pub use prompt::{
    Body, Chat, Compile, CompiledTemplate, MAX_MESSAGES, Prompt, PromptError, PromptSource,
    compile_here,
};
pub use reply::{CallText, Parser, ReplyStart, ReplyText, Scope};
pub use tools::{Choice, Tool, ToolCall, Tools, check_tool_name};
