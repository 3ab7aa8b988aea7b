//! How long a prompt may be.

use super::Engine;
use crate::limits::MAX_COUNTED_EXCESS;
use crate::sequence::{check_length, check_room};
use crate::{Error, Token};

impl Engine {
    /// Refuses a prompt that is empty, or longer than the window.
    pub fn check_length(&self, prompt: &[Token]) -> Result<(), Error> {
        self.check_worth_counting(prompt)?;
        check_length(prompt, self.window())
    }

    /// Refuses a continuation that the window can't hold after its prompt.
    pub fn check_room(&self, prompt: &[Token], continuation: &[Token]) -> Result<(), Error> {
        self.check_worth_counting(continuation)?;
        check_room(prompt.len() + continuation.len(), self.window())
    }

    /// Where tokenizing a text that is to be evaluated may stop, since it is far too long by then.
    pub fn most_counted(&self) -> usize {
        self.window() + MAX_COUNTED_EXCESS
    }

    /// Refuses the start of a prompt that has passed `most_counted`.
    pub fn check_worth_counting(&self, so_far: &[Token]) -> Result<(), Error> {
        let (counted, window) = (self.most_counted(), self.window());
        match so_far.len() > counted {
            true => Err(Error::ContextFarExceeded { counted, window }),
            false => Ok(()),
        }
    }
}
