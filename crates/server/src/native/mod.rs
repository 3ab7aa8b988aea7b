//! The native API's wire format, and its routes. Its doc comments become `/openapi.json`.

pub mod context;
mod delivery;
pub mod generate;
pub mod inspect;
pub mod logits;
mod openapi;
pub mod plugins;
pub mod reply;
pub mod routes;
pub mod score;
mod states;
mod text;
pub mod token;
mod usage;
