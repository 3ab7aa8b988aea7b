//! The routes of other servers. `tests/python` and `tests/node` try them with the real clients.

mod constraints;
mod kobold;
mod llama;
mod ollama;
mod openai;
mod options;
pub mod other_servers;
pub mod route;
mod silly_tavern;
mod text_in;
mod text_out;
