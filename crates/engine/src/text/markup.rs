//! Keeps users' text from being read as the model's markup.
//!
//! llama.cpp matches added tokens such as `<think>` even when told to parse no special ones. So a
//! seam is put inside each such spelling, and the tokenizer never reads across a seam.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;

use super::vocabulary::{Kind, Vocabulary};
use crate::Error;

pub(super) struct Markup {
    spellings: AhoCorasick,
    kinds: Vec<Kind>,
}

/// How much of the markup a text is kept from spelling.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Forbid {
    Control,
    AllMarkup,
}

impl Markup {
    pub fn new(vocabulary: &Vocabulary) -> Result<Self, String> {
        let markup = vocabulary.tokens().filter(|&token| vocabulary.is_markup(token));
        let (spellings, kinds): (Vec<_>, _) =
            markup.map(|token| (vocabulary.bytes(token), vocabulary.kind(token))).unzip();
        let spellings = AhoCorasick::new(spellings).map_err(|error| error.to_string())?;
        Ok(Self { spellings, kinds })
    }

    /// Returns `text` with `seam` after the first character of each forbidden spelling.
    pub fn break_up(&self, text: &str, forbid: Forbid, seam: char) -> String {
        let mut starts: Vec<usize> = (self.spellings.find_overlapping_iter(text))
            .filter(|m| forbid == Forbid::AllMarkup || self.kinds[m.pattern()] == Kind::Control)
            .map(|found| found.start())
            .collect();
        starts.sort_unstable();
        let mut broken = String::with_capacity(text.len());
        for (offset, character) in text.char_indices() {
            broken.push(character);
            if starts.binary_search(&offset).is_ok() {
                broken.push(seam);
            }
        }
        broken
    }

    /// `offset`, or the start of the spelling that it would cut in two.
    pub fn cut_before(&self, text: &str, offset: usize) -> usize {
        let reach = self.spellings.max_pattern_len();
        let nearby = offset.saturating_sub(reach)..text.len().min(offset + reach);
        let input = aho_corasick::Input::new(text).span(nearby);
        let mut spellings = self.spellings.find_overlapping_iter(input);
        let cut = spellings.find(|found| found.start() < offset && offset < found.end());
        cut.map_or(offset, |found| found.start())
    }
}

/// A character to mark seams with, which none of `texts` holds.
pub(super) fn unused_character<'a>(texts: impl Iterator<Item = &'a str>) -> Result<char, Error> {
    let private_use = '\u{F0000}'..=char::MAX;
    let characters = texts.flat_map(str::chars);
    let used: HashSet<char> = characters.filter(|c| private_use.contains(c)).collect();
    let unused = private_use.into_iter().find(|c| !used.contains(c));
    unused.ok_or_else(|| Error::invalid("prompt", "the text uses every private-use character"))
}
