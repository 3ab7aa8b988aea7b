//! From text to tokens, without counting all of a text that is far too long to evaluate.

use super::Engine;
use crate::limits::MAX_COUNTED_EXCESS;
use crate::{Context, Error, Token};

impl Engine {
    /// Of any length.
    pub fn tokenize(&self, context: &Context) -> Result<Vec<Token>, Error> {
        context.tokenize(&self.tokenizer, &self.chat, self.bos, usize::MAX)
    }

    /// For a context that is to be evaluated.
    pub fn tokenize_prompt(&self, context: &Context) -> Result<Vec<Token>, Error> {
        let tokens =
            context.tokenize(&self.tokenizer, &self.chat, self.bos, self.most_counted())?;
        self.check_worth_counting(&tokens).map(|()| tokens)
    }

    /// Text tokens for a text that is to be scored.
    pub fn tokenize_continuation(&self, text: &str) -> Result<Vec<Token>, Error> {
        let tokens = self.tokenizer.spell_until(text, self.most_counted());
        let tokens = tokens.map_err(|why| Error::invalid("continuation", why))?;
        self.check_worth_counting(&tokens).map(|()| tokens)
    }

    /// Refuses the start of a prompt that is already far longer than the window.
    pub fn check_worth_counting(&self, so_far: &[Token]) -> Result<(), Error> {
        let (counted, window) = (self.most_counted(), self.window);
        match so_far.len() > counted {
            true => Err(Error::ContextFarExceeded { counted, window }),
            false => Ok(()),
        }
    }

    pub(super) fn most_counted(&self) -> usize {
        self.window + MAX_COUNTED_EXCESS
    }
}
