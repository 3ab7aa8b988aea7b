//! The wire formats. Each dialect, the native API among them, only translates: its request to a
//! `Job`, and the job's `Update`s to its replies.

mod anthropic;
mod compat;
mod delivery;
mod dialect;
mod kobold;
mod llama;
pub mod native;
mod ollama;
mod openai;
mod page;
pub mod plugins;
mod responses;
pub mod tokens;

use axum::Router;

use crate::http::{OpenRequests, unknown_route};

pub fn router() -> Router {
    let open_requests = OpenRequests::default();
    let dialects = [
        &native::DIALECT,
        &openai::DIALECT,
        &responses::DIALECT,
        &anthropic::DIALECT,
        &ollama::DIALECT,
        &llama::DIALECT,
        &kobold::DIALECT,
    ];
    let keyed = dialects.map(|dialect| dialect.router(&open_requests));
    let keyless = native::keyless_routes().merge(page::router()).fallback(unknown_route);
    keyed.into_iter().fold(Router::new(), Router::merge).merge(native::DIALECT.attach(keyless))
}
