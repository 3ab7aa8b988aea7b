use logitbox_engine::{Context, Error, Token};

use super::Model;

/// What a text's tokens are for, which decides how long it may be.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A text far longer than the window is refused before all of it is tokenized.
    Evaluate,
    /// To a client or to a plugin. The model doesn't run, so its window is no limit.
    Show,
}

impl Purpose {
    pub fn of_generation(max_tokens: Option<usize>, has_plugins: bool) -> Self {
        if max_tokens == Some(0) && has_plugins { Self::Show } else { Self::Evaluate }
    }

    pub fn tokenize(self, model: &Model, context: &Context) -> Result<Vec<Token>, Error> {
        match self {
            Self::Evaluate => model.engine().tokenize_prompt(context),
            Self::Show => model.engine().tokenize(context),
        }
    }

    /// Refuses a prompt that is empty, or that must fit the window and doesn't.
    pub fn check_length(self, model: &Model, prompt: &[Token]) -> Result<(), Error> {
        match self == Self::Show && !prompt.is_empty() {
            true => Ok(()),
            false => model.engine().check_length(prompt),
        }
    }
}
