//! Searches the end of the generated text, as it stands and as a JSON string would be read.

use crate::patterns::Patterns;
use crate::phrases::Phrases;
use crate::spelling::{Reading, composed, decoded, unescaped};

/// With the byte at which it begins. The least is the one to act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Found {
    Whole(usize),
    /// An ending that may grow into a match.
    Prefix(usize),
}

/// The part of the text that is still to be searched.
#[derive(Clone, Copy, Default)]
pub struct Window {
    /// No match begins before this byte.
    pub start: usize,
    /// A character earlier, for the edges of words, and never inside an escape.
    context: usize,
}

#[derive(Default)]
pub struct Matcher {
    pub phrases: Phrases,
    pub patterns: Option<Patterns>,
}

impl Matcher {
    /// The window for the next search, or the byte at which a match begins.
    pub fn search(&self, text: &[u8], window: Window, is_final: bool) -> Result<Window, usize> {
        let plain = decoded(text, window.context);
        let in_json = unescaped(&plain);
        let readings = [Some(&plain), Some(&in_json).filter(|in_json| **in_json != plain)];
        let found = readings
            .into_iter()
            .flatten()
            .flat_map(|reading| self.search_in(reading, window.start, is_final));
        match found.min().unwrap_or(Found::Prefix(text.len())) {
            Found::Whole(start) => Err(start),
            Found::Prefix(start) => {
                let context = in_json.units.iter().map(|unit| unit.at).rfind(|&at| at < start);
                Ok(Window { start, context: context.unwrap_or(window.context) })
            }
        }
    }

    fn search_in(
        &self,
        reading: &Reading,
        from: usize,
        is_final: bool,
    ) -> impl Iterator<Item = Found> + use<> {
        let units = &reading.units;
        let by_pattern = self.patterns.as_ref().map_or([None; 3], |patterns| {
            let typed = composed(units);
            [
                patterns.search(units, from, is_final),
                (typed != *units).then(|| patterns.search(&typed, from, is_final)).flatten(),
                patterns.search_before_accent(&typed, from),
            ]
        });
        let phrase = self.phrases.search(units, from, is_final);
        by_pattern.into_iter().chain([phrase, reading.unfinished.map(Found::Prefix)]).flatten()
    }
}
