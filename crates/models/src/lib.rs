//! Turns a model's name into a GGUF file: hub download, safetensors import and the local store.

mod card;
mod checksum;
mod error;
mod files;
pub mod gguf;
mod hub;
mod import;
mod progress;
mod source;
mod store;
mod web;

pub use card::Card;
pub use error::Error;
use hub::Hub;
pub use progress::Reporter;
pub use source::{HubId, Source};
pub use store::{Store, StoredModel};
pub use web::download;
