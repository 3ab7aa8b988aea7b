//! From what a client wrote to the tokens of a prompt.

use logitbox_chat::{Body, Prompt, PromptError, PromptSource, ReplyStart};
use logitbox_engine::{Token, TokenLogprobs};

use super::Lease;
use crate::error::ApiError;

/// What a text's tokens are for, which decides how long it may be.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// A text far longer than the window is refused before all of it is tokenized.
    Evaluate,
    /// To a client or to a plugin. The model doesn't run, so its window is no limit.
    Show,
}

pub struct Prompted {
    pub tokens: Vec<Token>,
    pub reply: ReplyStart,
    /// As the client wrote it, if it was text that is to be echoed.
    pub text: Option<String>,
    /// For each token but the first, with `Echo::Scores`.
    pub scores: Vec<TokenLogprobs>,
    /// How many of the last tokens a plugin has taken back. The output's first tokens spell them again.
    pub taken_back: usize,
}

impl Prompted {
    /// Those that the output's tokens follow, and the rest.
    pub fn kept_and_taken_back(&self) -> (&[Token], &[Token]) {
        self.tokens.split_at(self.tokens.len() - self.taken_back)
    }
}

impl Lease {
    /// An error in it blames `field`.
    pub fn prompt(
        &self,
        source: impl Into<PromptSource>,
        purpose: Purpose,
        field: &str,
    ) -> Result<Prompted, ApiError> {
        let most = if purpose == Purpose::Show { usize::MAX } else { self.engine().most_counted() };
        let mut source = source.into();
        if let Body::Conversation(conversation) = &mut source.body {
            self.engine().check_generates()?;
            self.preset.iter().for_each(|preset| preset.complete(conversation));
        }
        let Prompt { tokens, reply } =
            self.chat.prompt(&source, most).map_err(|error| match error {
                PromptError::Body(why) => ApiError::invalid(field, why),
                PromptError::Tools(why) => ApiError::invalid("tools", why),
                PromptError::Variables(why) => ApiError::invalid("chat_template_kwargs", why),
            })?;
        if purpose == Purpose::Evaluate {
            self.engine().check_worth_counting(&tokens)?;
        }
        Ok(Prompted { tokens, reply, text: None, scores: Vec::new(), taken_back: 0 })
    }

    /// Of checked tokens, with control tokens spelled out.
    pub fn text_of(&self, tokens: &[Token]) -> String {
        self.engine().tokenizer().detokenize(tokens).unwrap_or_default()
    }

    /// Refuses a prompt that is empty, or that must fit the window and doesn't.
    pub fn check_length(&self, prompt: &[Token], purpose: Purpose) -> Result<(), ApiError> {
        match purpose == Purpose::Show && !prompt.is_empty() {
            true => Ok(()),
            false => Ok(self.engine().check_length(prompt)?),
        }
    }
}
