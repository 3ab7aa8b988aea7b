//! What a generation continues, and its tokens.

use super::chat::Chat;
use super::markup::{Forbid, unused_character};
use crate::limits::MAX_MESSAGES;
use crate::{Error, Token, Tokenizer, Vocabulary};

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Context {
    pub prompt: Prompt,
    /// For a chat: the tokens of the conversation up to the end of a reply. They are used
    /// untouched, and the messages are the turns that follow.
    pub history: Vec<Token>,
    /// Text to append; after messages, the start of the assistant's turn. It yields no control token.
    pub prefill: String,
    /// Begin a text or a chat with the model's BOS token, if it uses one.
    pub add_special: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Prompt {
    /// Used as written: control tokens in it are parsed.
    Text(String),
    /// Used untouched.
    Tokens(Vec<Token>),
    /// Rendered by the model's template, which gets `thinking` as `enable_thinking`.
    Chat { messages: Vec<Message>, thinking: Option<bool> },
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Message {
    pub role: String,
    /// Only ever text, whatever it spells.
    pub content: String,
}

impl Message {
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into() }
    }
}

impl Context {
    pub fn new(prompt: Prompt) -> Self {
        Self { prompt, history: Vec::new(), prefill: String::new(), add_special: true }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::new(Prompt::Text(text.into()))
    }

    /// `bos` is the token that the model wants first, if any. More than `most` tokens may be only a part.
    pub(crate) fn tokenize(
        &self,
        tokenizer: &Tokenizer,
        chat: &Chat,
        bos: Option<Token>,
        most: usize,
    ) -> Result<Vec<Token>, Error> {
        let seam = unused_character(self.texts().into_iter())?;
        let markup = &tokenizer.markup;
        if !self.history.is_empty() && !matches!(self.prompt, Prompt::Chat { .. }) {
            return Err(Error::invalid("context", "only messages can continue a conversation"));
        }
        tokenizer.vocabulary().check("context", &self.history)?;
        let mut tokens = self.history.clone();
        let (param, mut text) = match &self.prompt {
            Prompt::Text(text) => ("prompt", text.clone()),
            Prompt::Tokens(ids) => {
                tokenizer.vocabulary().check("prompt", ids)?;
                tokens.extend(ids);
                ("prefill", String::new())
            }
            Prompt::Chat { messages, thinking } => {
                if messages.len() > MAX_MESSAGES {
                    let message =
                        format!("{} are over the limit of {MAX_MESSAGES}", messages.len());
                    return Err(Error::invalid("messages", message));
                }
                let escape = |text: &str| markup.break_up(text, Forbid::AllMarkup, seam);
                let escaped = messages.iter().map(|m| Message::new(&m.role, escape(&m.content)));
                let messages: Vec<_> = escaped.collect();
                if self.history.is_empty() {
                    ("messages", chat.render(&messages, *thinking)?)
                } else {
                    let so_far = tokenizer.detokenize(&self.history)?;
                    ("messages", chat.render_after(&so_far, &messages, *thinking, seam)?)
                }
            }
        };
        tokenizer.check_spellable(&self.prefill).map_err(|why| Error::invalid("prefill", why))?;
        text.push_str(&markup.break_up(&self.prefill, Forbid::Control, seam));
        for part in text.split(seam) {
            let encoded = tokenizer.encode(part, true, !tokens.is_empty(), most, &mut tokens);
            encoded.map_err(|message| Error::invalid(param, message))?;
        }
        if tokens.len() > most {
            return Ok(tokens);
        }
        drop_second_end(&mut tokens, self.history.len(), tokenizer.vocabulary());
        let is_given = matches!(self.prompt, Prompt::Tokens(_)) || !self.history.is_empty();
        let wants_bos = self.add_special && !is_given;
        if let Some(bos) = bos.filter(|bos| wants_bos && tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
        Ok(tokens)
    }

    fn texts(&self) -> Vec<&str> {
        let mut texts = vec![self.prefill.as_str()];
        match &self.prompt {
            Prompt::Text(text) => texts.push(text),
            Prompt::Tokens(_) => {}
            Prompt::Chat { messages, .. } => texts.extend(messages.iter().map(|m| &*m.content)),
        }
        texts
    }
}

/// The template closes the reply that ends at `joint`, which the model may have done already.
fn drop_second_end(tokens: &mut Vec<Token>, joint: usize, vocabulary: &Vocabulary) {
    let is_end = |token: &Token| vocabulary.is_end(*token);
    let is_blank = |token: &&Token| vocabulary.bytes(**token).trim_ascii().is_empty();
    let blanks = tokens[joint..].iter().take_while(is_blank).count();
    if tokens[..joint].last().is_some_and(is_end) && tokens.get(joint + blanks).is_some_and(is_end)
    {
        tokens.drain(joint..=joint + blanks);
    }
}
