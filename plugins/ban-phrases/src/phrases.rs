//! Finds phrases in a text, and endings of it that may grow into one.

use unicode_normalization::char::{canonical_combining_class, compose, is_combining_mark};

use crate::matcher::Found;
use crate::spelling::{Unit, decoded, decomposed, is_trailing_jamo};

/// In a phrase, any run of whitespace. Unicode has no such character.
const GAP: char = char::MAX;

#[derive(Default)]
pub struct Phrases {
    /// Sorted, so that those which begin alike lie together.
    sorted: Vec<Vec<char>>,
    ignore_case: bool,
    whole_words: bool,
}

impl Phrases {
    pub fn new(phrases: &[String], ignore_case: bool, whole_words: bool) -> Self {
        let mut sorted = Vec::from_iter(phrases.iter().map(|phrase| key(phrase, ignore_case)));
        sorted.sort_unstable();
        sorted.dedup();
        Self { sorted, ignore_case, whole_words }
    }

    /// For what begins at the byte `from` or later. With `is_final`, no more text follows.
    pub fn search(&self, units: &[Unit], from: usize, is_final: bool) -> Option<Found> {
        let text = decomposed(units, self.ignore_case);
        let starts =
            (0..text.len()).filter(|&start| text[start].at >= from && self.may_cut(&text, start));
        let found = starts.filter_map(|start| {
            let is_whole = self.walk(&self.sorted, 0, &text, start, is_final)?;
            Some(if is_whole {
                Found::Whole(text[start].at)
            } else {
                Found::Prefix(text[start].at)
            })
        });
        found.min()
    }

    /// Follows `phrases`, whose first `depth` characters have matched up to `at`. Returns whether
    /// one matches whole, or `None` if none can any more.
    fn walk(
        &self,
        mut phrases: &[Vec<char>],
        mut depth: usize,
        text: &[Unit],
        mut at: usize,
        is_final: bool,
    ) -> Option<bool> {
        let mut found = None;
        while let [shortest, longer @ ..] = phrases {
            if shortest.len() == depth {
                let may_grow = self.whole_words && !is_final && is_in_word(text[at - 1].character);
                match text.get(at) {
                    None if may_grow => found = Some(false),
                    Some(next)
                        if is_accent_of(text, at, next.character) || !self.may_cut(text, at) => {}
                    _ => return Some(true),
                }
                phrases = longer;
            }
            // Accents are put in order, so the last ones may yet make way for another.
            if !phrases.is_empty()
                && text[at..].iter().all(|unit| canonical_combining_class(unit.character) > 0)
            {
                found = Some(false);
            }
            let Some(&Unit { character, .. }) = text.get(at) else {
                break;
            };
            if character.is_whitespace() {
                let run =
                    text[at..].iter().take_while(|unit| unit.character.is_whitespace()).count();
                found = found.max(self.walk(
                    going_on(phrases, depth, GAP),
                    depth + 1,
                    text,
                    at + run,
                    is_final,
                ));
            }
            (phrases, depth, at) = (going_on(phrases, depth, character), depth + 1, at + 1);
        }
        found
    }

    /// Whether a phrase may begin or end just before `at`.
    fn may_cut(&self, text: &[Unit], at: usize) -> bool {
        !self.whole_words
            || at == 0
            || !(is_in_word(text[at - 1].character) && is_in_word(text[at].character))
    }
}

fn going_on(phrases: &[Vec<char>], depth: usize, next: char) -> &[Vec<char>] {
    let from_next = &phrases[phrases.partition_point(|phrase| phrase[depth] < next)..];
    &from_next[..from_next.partition_point(|phrase| phrase[depth] == next)]
}

/// Whether `next` makes another letter of the one before `at`, as in `café` after `cafe`.
fn is_accent_of(text: &[Unit], at: usize, next: char) -> bool {
    let letter = text[..at].iter().map(|unit| unit.character).rfind(|&c| !is_combining_mark(c));
    is_trailing_jamo(next) || letter.is_some_and(|letter| compose(letter, next).is_some())
}

/// Chinese, Japanese and Thai have no spaces, so a word may end after any of their characters.
fn is_in_word(character: char) -> bool {
    let is_unspaced = matches!(character, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}');
    regex_syntax::is_word_character(character) && !is_unspaced
}

/// Whitespace stands for any, but not in a phrase that is nothing else, nor as a line break at an end.
fn key(phrase: &str, ignore_case: bool) -> Vec<char> {
    let phrase = phrase.strip_prefix('\u{feff}').filter(|rest| !rest.is_empty()).unwrap_or(phrase);
    let units = decomposed(&decoded(phrase.as_bytes(), 0).units, ignore_case);
    let characters = Vec::from_iter(units.iter().map(|unit| unit.character));
    let runs = Vec::from_iter(
        characters.chunk_by(|one, next| one.is_whitespace() == next.is_whitespace()),
    );
    let keys = runs.iter().enumerate().map(|(index, &run)| {
        let is_at_end = index == 0 || index + 1 == runs.len();
        let is_literal = runs.len() == 1 || (is_at_end && run.contains(&'\n'));
        if run[0].is_whitespace() && !is_literal { &[GAP] } else { run }
    });
    keys.flatten().copied().collect()
}
