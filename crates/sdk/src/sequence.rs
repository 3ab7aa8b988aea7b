use crate::Token;

/// The tokens so far. The SDK keeps it up to date, through rewinds too.
#[derive(Debug, Clone)]
pub struct Sequence {
    pub(crate) tokens: Vec<Token>,
    pub(crate) prompt_length: usize,
    pub(crate) max_tokens: usize,
}

impl Sequence {
    /// The prompt, then the generated tokens.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    pub fn prompt(&self) -> &[Token] {
        &self.tokens[..self.prompt_length]
    }

    pub fn generated(&self) -> &[Token] {
        &self.tokens[self.prompt_length..]
    }

    /// The most that can be generated.
    pub fn max_tokens(&self) -> usize {
        self.max_tokens
    }
}
