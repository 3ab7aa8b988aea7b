//! BERT's tokenizer, as Transformers has it. llama.cpp's drops most of a Korean syllable and the vowel
//! signs of Indian scripts, and spells out words that BERT takes for unknown.

use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

use crate::{Token, Vocabulary};

/// A word of more characters is unknown.
const LONGEST_WORD: usize = 100;

pub(crate) struct WordPiece {
    pub lowercases: bool,
    pub strips_accents: bool,
    pub unknown: Token,
}

impl WordPiece {
    pub fn tokenize(&self, text: &str, vocabulary: &Vocabulary) -> Vec<Token> {
        let (text, mut tokens) = (self.with_words_apart(text), Vec::new());
        for word in text.split_whitespace() {
            tokens.extend(pieces(word, vocabulary).unwrap_or(vec![self.unknown]));
        }
        tokens
    }

    fn with_words_apart(&self, text: &str) -> String {
        use GeneralCategory::{Control, Format, NonspacingMark, PrivateUse};
        let is_kept = |&c: &char| match c.general_category() {
            Control | Format | PrivateUse => matches!(c, '\t' | '\n' | '\r'),
            _ => c != char::REPLACEMENT_CHARACTER,
        };
        let kept = text.chars().filter(is_kept);
        let plain: String = match self.strips_accents {
            true => kept.nfd().filter(|c| c.general_category() != NonspacingMark).collect(),
            false => kept.collect(),
        };
        let mut spaced = String::new();
        for character in plain.chars() {
            match character {
                alone if stands_alone(alone) => spaced.extend([' ', alone, ' ']),
                letter if self.lowercases => spaced.extend(letter.to_lowercase()),
                letter => spaced.push(letter),
            }
        }
        spaced
    }
}

/// Punctuation, and the ideographs of Chinese, which has no spaces.
fn stands_alone(character: char) -> bool {
    character.is_ascii_punctuation()
        || character.general_category_group() == GeneralCategoryGroup::Punctuation
        || matches!(
            u32::from(character),
            0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF
                | 0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F
        )
}

/// The longest that fits, each time. In the vocabulary, a piece that begins a word has a space first.
fn pieces(word: &str, vocabulary: &Vocabulary) -> Option<Vec<Token>> {
    let is_short = word.chars().count() <= LONGEST_WORD;
    let (spelled, mut tokens) = (is_short.then(|| format!(" {word}"))?, Vec::new());
    let mut rest = spelled.as_bytes();
    while !rest.is_empty() {
        let mut lengths = (1..=rest.len()).rev();
        let (token, length) = lengths.find_map(|n| Some((vocabulary.find(&rest[..n])?, n)))?;
        tokens.push(token);
        rest = &rest[length..];
    }
    Some(tokens)
}
