//! Between text and tokens, in both directions.

pub(crate) mod decoder;
pub(crate) mod stop;
pub(crate) mod tokenizer;
pub(crate) mod vocabulary;
pub(crate) mod word_piece;
