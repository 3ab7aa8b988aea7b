use std::collections::HashMap;
use std::sync::OnceLock;

use crate::limits::VOCABULARY_PADDING;
use crate::{Argument, Error, TextError};

/// An index into the vocabulary, and into the logit vector.
pub type Token = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Text,
    /// Text that the tokenizer matches whole, before anything else, such as `<think>`.
    Added,
    /// Markup of the model, such as `<|im_start|>`.
    Control,
}

/// A model's tokens and their bytes.
#[derive(Debug)]
pub struct Vocabulary {
    bytes: Vec<u8>,
    /// Token `t` is `bytes[offsets[t]..offsets[t + 1]]`.
    offsets: Vec<usize>,
    kinds: Vec<Kind>,
    end_tokens: Vec<Token>,
    suppressed: Vec<Token>,
    /// Built on first use: most models never need it.
    index: OnceLock<Index>,
}

#[derive(Debug)]
struct Index {
    by_text: HashMap<Vec<u8>, Token>,
    longest: usize,
}

impl Vocabulary {
    pub(crate) fn new(
        tokens: impl IntoIterator<Item = (Vec<u8>, Kind)>,
        end_tokens: Vec<Token>,
    ) -> Self {
        let (mut bytes, mut offsets, mut kinds) = (Vec::new(), vec![0], Vec::new());
        for (spelling, kind) in tokens {
            bytes.extend(spelling);
            offsets.push(bytes.len());
            kinds.push(kind);
        }
        Self { bytes, offsets, kinds, end_tokens, suppressed: Vec::new(), index: OnceLock::new() }
    }

    pub(crate) fn suppressing(self, suppressed: Vec<Token>) -> Self {
        Self { suppressed, ..self }
    }

    /// The tokens that the model's file says must never be drawn.
    pub(crate) fn suppressed(&self) -> &[Token] {
        &self.suppressed
    }

    pub fn size(&self) -> usize {
        self.kinds.len()
    }

    pub fn tokens(&self) -> std::ops::Range<Token> {
        0..self.size() as Token
    }

    /// Checks an id that a client gave.
    pub fn token(&self, id: i128) -> Result<Token, TextError> {
        let token = Token::try_from(id).ok().filter(|token| self.tokens().contains(token));
        token.ok_or(TextError::UnknownToken { id, last: self.size() - 1 })
    }

    /// Like `token`, for a list.
    pub fn check(&self, tokens: &[Token]) -> Result<(), TextError> {
        tokens.iter().try_for_each(|&token| self.token(token.into()).map(drop))
    }

    pub(crate) fn check_as(&self, argument: Argument, tokens: &[Token]) -> Result<(), Error> {
        self.check(tokens).map_err(|error| Error::invalid(argument, error))
    }

    /// The token's spelling, which can be a part of a character. Panics on an unknown token.
    pub fn bytes(&self, token: Token) -> &[u8] {
        &self.bytes[self.offsets[token as usize]..self.offsets[token as usize + 1]]
    }

    /// What the token adds to generated text: nothing, for a control or end token.
    pub fn text(&self, token: Token) -> &[u8] {
        if self.is_control(token) || self.is_end(token) {
            return &[];
        }
        self.bytes(token)
    }

    pub fn is_control(&self, token: Token) -> bool {
        self.kind(token) == Kind::Control
    }

    /// Whether it is a control token, or an added one that has the form of a tag, such as `<think>`.
    pub fn is_tag(&self, token: Token) -> bool {
        match self.kind(token) {
            Kind::Control => !self.bytes(token).is_empty(),
            // Some vocabularies add plain words and runs of spaces, which users may write.
            Kind::Added => {
                let (bytes, bar) = (self.bytes(token), "｜".as_bytes());
                matches!(bytes, [b'<' | b'[', .., b'>' | b']'])
                    || (bytes.len() > 2 * bar.len()
                        && bytes.starts_with(bar)
                        && bytes.ends_with(bar))
            }
            Kind::Text => false,
        }
    }

    pub fn is_end(&self, token: Token) -> bool {
        self.end_tokens.contains(&token)
    }

    pub fn end_tokens(&self) -> &[Token] {
        &self.end_tokens
    }

    /// Whether the same ids are the same text in both. Models of one family differ in their markup.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let agrees = |token| {
            let is_markup = self.is_control(token) || other.is_control(token);
            is_markup || self.bytes(token) == other.bytes(token)
        };
        self.size().abs_diff(other.size()) <= VOCABULARY_PADDING
            && (0..self.size().min(other.size()) as Token).all(agrees)
    }

    pub(crate) fn kind(&self, token: Token) -> Kind {
        self.kinds[token as usize]
    }

    /// The text token that is spelled exactly so.
    pub(crate) fn find(&self, text: &[u8]) -> Option<Token> {
        self.index().by_text.get(text).copied()
    }

    /// Spells `text` by always taking the longest token that fits.
    pub(crate) fn spell_greedily(&self, mut text: &[u8]) -> Option<Vec<Token>> {
        let mut tokens = Vec::new();
        while !text.is_empty() {
            let mut lengths = (1..=text.len().min(self.index().longest)).rev();
            let token = lengths.find_map(|length| self.find(&text[..length]))?;
            text = &text[self.bytes(token).len()..];
            tokens.push(token);
        }
        Some(tokens)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            // A later token replaces an earlier one, so a SentencePiece word beats its byte fallback.
            let texts = self.tokens().map(|token| (self.text(token).to_vec(), token));
            let by_text: HashMap<_, _> = texts.filter(|(text, _)| !text.is_empty()).collect();
            let longest = by_text.keys().map(Vec::len).max().unwrap_or(0);
            Index { by_text, longest }
        })
    }
}
