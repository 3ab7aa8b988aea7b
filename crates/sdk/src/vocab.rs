//! The model's vocabulary.

use std::sync::OnceLock;

use crate::{Result, Token, imports};

/// The number of tokens, which is the length of every logit vector.
pub fn size() -> usize {
    imports::vocab_size() as usize
}

pub fn tokens() -> std::ops::Range<Token> {
    0..imports::vocab_size()
}

/// The token's spelling. It can be a part of a UTF-8 character.
pub fn bytes(token: Token) -> Vec<u8> {
    imports::token_bytes(token)
}

/// What the token adds to the generated text: nothing, for a control or end token.
pub fn text(token: Token) -> Vec<u8> {
    if is_control(token) || end_tokens().contains(&token) {
        return Vec::new();
    }
    bytes(token)
}

/// Whether the token is markup of the model, such as `<|im_start|>`, and not text.
pub fn is_control(token: Token) -> bool {
    imports::is_control(token)
}

/// Every token that ends a generation. Many models have several.
pub fn end_tokens() -> Vec<Token> {
    // Many plugins ask at every step, and a call to the host costs more than all else that they do.
    static END_TOKENS: OnceLock<Vec<Token>> = OnceLock::new();
    END_TOKENS.get_or_init(imports::end_tokens).clone()
}

/// Text tokens whose bytes, joined, are exactly `text`.
pub fn tokenize(text: &str) -> Result<Vec<Token>> {
    Ok(imports::tokenize(text)?)
}
