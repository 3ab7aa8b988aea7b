//! Keeps users' text from being read as the model's markup.
//!
//! llama.cpp matches added tokens such as `<think>` even when told to parse no special ones. So a
//! seam is put inside each such spelling, and the tokenizer never reads across a seam.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use aho_corasick::AhoCorasick;
use logitbox_engine::{Token, Vocabulary};

use crate::family::Family;

/// Characters for private use, of which each prompt takes one.
pub(super) const SEAMS: RangeInclusive<char> = '\u{F0000}'..=char::MAX;

pub(super) struct Markup {
    spellings: AhoCorasick,
    /// For each spelling, in order of id.
    tokens: Vec<(Token, Kind)>,
    /// The characters that they begin with.
    initials: Vec<char>,
}

#[derive(Clone, Copy)]
pub(super) struct Escaping {
    pub seam: char,
    /// Also after each character that could begin markup. A template that deletes a part of a text
    /// can join what is left into a tag.
    pub everywhere: bool,
}

#[derive(Clone, Copy)]
struct Kind {
    is_control: bool,
    marks_reasoning: bool,
}

/// Who wrote a text, which decides what it may spell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Writer {
    /// No markup at all.
    User,
    /// The tags around reasoning, which templates look for in earlier replies.
    Assistant,
    /// Anything but a control token.
    Prefill,
}

impl Markup {
    /// An added token is markup only if the template uses it: Gemma's `<table>` is a plain word.
    pub fn new(vocabulary: &Vocabulary, family: &Family, template: &str) -> Result<Self, String> {
        let classify = |token| {
            let spelling = str::from_utf8(vocabulary.bytes(token)).ok()?;
            let is_control = vocabulary.is_control(token);
            let is_familys = family.tags().any(|tag| tag == spelling);
            // A template can put a role's tag together from its name.
            let has_bars = spelling.starts_with("<|") || spelling.starts_with("<｜");
            let is_markup = is_control || is_familys || has_bars || template.contains(spelling);
            let marks_reasoning = is_familys && !family.has_headers();
            is_markup.then_some((token, Kind { is_control, marks_reasoning }))
        };
        let tags = vocabulary.tokens().filter(|&token| vocabulary.is_tag(token));
        let tokens: Vec<_> = tags.filter_map(classify).collect();
        let spellings = AhoCorasick::new(tokens.iter().map(|&(token, _)| vocabulary.bytes(token)));
        let initial = |&(token, _): &(Token, _)| {
            String::from_utf8_lossy(vocabulary.bytes(token)).chars().next()
        };
        let initials = BTreeSet::from_iter(tokens.iter().filter_map(initial)).into_iter().collect();
        Ok(Self { spellings: spellings.map_err(|error| error.to_string())?, tokens, initials })
    }

    pub fn has(&self, token: Token) -> bool {
        self.tokens.binary_search_by_key(&token, |&(own, _)| own).is_ok()
    }

    /// Whether one token spells all of `text`.
    pub fn has_spelling(&self, text: &str) -> bool {
        self.spellings.find_overlapping_iter(text).any(|found| found.len() == text.len())
    }

    /// The markup that a prompt's text spells, in order.
    pub fn found_in<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Token> + 'a {
        self.spellings.find_overlapping_iter(text).map(|found| self.tokens[found.pattern()].0)
    }

    pub fn may_begin_in(&self, text: &str) -> bool {
        text.contains(&self.initials[..])
    }

    /// Returns `text` with a seam after the first character of each spelling that is forbidden to `writer`.
    pub fn break_up(&self, text: &str, writer: Writer, escaping: Escaping) -> String {
        let is_forbidden = |kind: Kind| match writer {
            Writer::User => true,
            Writer::Assistant => !kind.marks_reasoning,
            Writer::Prefill => kind.is_control,
        };
        let (mut forbidden, mut allowed) = (HashSet::new(), HashSet::new());
        for found in self.spellings.find_overlapping_iter(text) {
            let is_forbidden = is_forbidden(self.tokens[found.pattern()].1);
            if is_forbidden { &mut forbidden } else { &mut allowed }.insert(found.start());
        }
        let mut broken = String::with_capacity(text.len());
        for (offset, character) in text.char_indices() {
            broken.push(character);
            let may_begin = || self.initials.contains(&character) && !allowed.contains(&offset);
            if forbidden.contains(&offset) || (escaping.everywhere && may_begin()) {
                broken.push(escaping.seam);
            }
        }
        broken
    }
}

/// A character to mark seams with, which none of `texts` holds.
pub(super) fn unused_character<'a>(texts: impl IntoIterator<Item = &'a str>) -> Option<char> {
    let characters = texts.into_iter().flat_map(str::chars);
    let used: HashSet<char> = characters.filter(|c| SEAMS.contains(c)).collect();
    SEAMS.into_iter().find(|c| !used.contains(c))
}
