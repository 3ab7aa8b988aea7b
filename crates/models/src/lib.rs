//! Turns a model's name into a GGUF file: hub download, safetensors import and the local store.

mod card;
mod checksum;
mod error;
pub mod gguf;
mod hub;
mod import;
mod progress;
mod source;
mod store;

pub use card::Card;
pub use error::Error;
pub use hub::Hub;
pub use progress::{Reporter, Unreported};
pub use source::Source;
pub use store::Store;
