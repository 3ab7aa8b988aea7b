//! How each family of models writes a tool call.
//!
//! A [`Format`] describes one family. The server's parser and the plugin `tools` both follow a reply
//! with a [`Reader`] made from it, so they can't disagree on where a call begins or what it says.

mod arguments;
mod format;
mod kinds;
mod letter;
mod reader;
mod setup;
mod writer;

pub use format::{Format, Notation, Strings};
pub use kinds::{Kinds, NUMBER, WORDS};
pub use letter::{Letter, Letters};
pub use reader::{Event, Reader, Unexpected};
pub use setup::{Choice, Language, Reasoning, Setup, Tool, check_name};
