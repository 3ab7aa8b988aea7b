//! Between text and tokens, in both directions.

pub(crate) mod chat;
pub(crate) mod context;
pub(crate) mod decoder;
mod markup;
pub(crate) mod stop;
pub(crate) mod tokenizer;
pub(crate) mod vocabulary;
