//! What the dialects of other servers share: clients send one server's fields to another's routes.

pub mod blocks;
pub mod embedding;
pub mod fields;
mod incoming;
pub mod input;
pub mod options;
pub mod output;
pub mod tools;
pub mod unsupported;

pub use incoming::Incoming;
