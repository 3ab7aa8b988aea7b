//! Sets of strings, and the JSON texts that stand for them.

mod formats;
mod pattern;

use std::collections::HashSet;
use std::rc::Rc;

use logitbox_sdk::prelude::*;
pub use pattern::Pattern;

use crate::document::{Name, PatternId};
use crate::prebuilt::PREBUILT;
use crate::regex::*;
use crate::shape::{Check, Size};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Texts {
    pub length: Size,
    /// Each with whether a text must match it, or must not.
    pub patterns: Vec<(PatternId, bool)>,
    pub except: Vec<Name>,
    only: Option<Rc<[Name]>>,
}

impl Texts {
    pub fn keep_only<'a>(&mut self, texts: impl Iterator<Item = &'a str>) {
        let earlier = self
            .only
            .as_ref()
            .map(|only| HashSet::<&str>::from_iter(only.iter().map(|text| &**text)));
        let is_listed = |text: &&str| earlier.as_ref().is_none_or(|earlier| earlier.contains(text));
        self.only = Some(texts.filter(is_listed).map(Name::from).collect());
    }

    /// All the texts that it may have, if they come from a list.
    pub fn listed(&self, patterns: &[Pattern]) -> Option<impl Iterator<Item = &Name>> {
        Some(
            self.only
                .as_ref()?
                .iter()
                .filter(|text| self.meets_rules(text, patterns) != Some(false)),
        )
    }

    /// `None` if only the validator can tell.
    pub fn has(&self, text: &str, patterns: &[Pattern]) -> Option<bool> {
        match self.only.as_ref().is_none_or(|only| only.iter().any(|listed| **listed == *text)) {
            true => self.meets_rules(text, patterns),
            false => Some(false),
        }
    }

    fn meets_rules(&self, text: &str, patterns: &[Pattern]) -> Option<bool> {
        let is_excepted = self.except.iter().any(|other| **other == *text);
        if is_excepted || !self.length.allows(text.chars().count() as u64) {
            return Some(false);
        }
        let mut verdict = Some(true);
        for &(pattern, wanted) in &self.patterns {
            match patterns[pattern].matches(text) {
                Some(matches) if matches != wanted => return Some(false),
                Some(_) => {}
                None => verdict = None,
            }
        }
        verdict
    }

    /// True only if that is plain to see.
    pub fn is_empty(&self, patterns: &[Pattern]) -> bool {
        let is_denied =
            |&(pattern, wanted): &(PatternId, bool)| self.patterns.contains(&(pattern, !wanted));
        self.length.is_empty()
            || self.patterns.iter().any(is_denied)
            || self.listed(patterns).is_some_and(|mut listed| listed.next().is_none())
    }

    /// Those that match a pattern and those that don't, where there are any.
    pub fn split(&self, pattern: PatternId, patterns: &[Pattern]) -> impl Iterator<Item = Self> {
        let part = move |matches| {
            let mut part = self.clone();
            part.patterns.push((pattern, matches));
            // The exceptions are many, and seldom make the difference.
            let plain = Self { except: Vec::new(), ..part.clone() };
            (self.patterns.is_empty() || !is_nothing(&plain.spellings(patterns).0)).then_some(part)
        };
        [true, false].into_iter().filter_map(part)
    }

    /// With their quotes.
    pub fn spellings(&self, patterns: &[Pattern]) -> (RegexAst, Check) {
        self.written(patterns, true)
    }

    /// As they are, with no quotes or escapes. They need the same check as their `spellings`.
    pub fn verbatim(&self, patterns: &[Pattern]) -> RegexAst {
        self.written(patterns, false).0
    }

    fn written(&self, patterns: &[Pattern], is_json: bool) -> (RegexAst, Check) {
        if let Some(listed) = self.listed(patterns) {
            let listed = Vec::from_iter(listed);
            let is_sure = listed.iter().all(|text| self.meets_rules(text, patterns).is_some());
            let check = if is_sure { Check::None } else { Check::Whole };
            let written = |text: &Name| if is_json { spelled(text) } else { literal(&**text) };
            return (either(listed.into_iter().map(written)), check);
        }
        if self.is_empty(patterns) {
            return (RegexAst::NoMatch, Check::None);
        }
        let characters = |character: &RegexAst| {
            let count = |count: u64| u32::try_from(count).unwrap_or(u32::MAX - 1);
            repeat(character.clone(), count(self.length.least), self.length.most.map(count))
        };
        if self.patterns.is_empty() && self.except.is_empty() {
            if !is_json {
                return (characters(&PREBUILT.character), Check::None);
            }
            let inside = characters(&PREBUILT.spelled_character);
            return (concat([literal("\""), inside, literal("\"")]), Check::None);
        }
        let (mut wanted, mut banned, mut check) = (Vec::new(), Vec::new(), Check::None);
        for &(pattern, must_match) in &self.patterns {
            let pattern = &patterns[pattern];
            match (must_match, pattern.check) {
                (true, _) => wanted.push(pattern.texts.clone()),
                (false, Check::None) => banned.push(pattern.texts.clone()),
                (false, _) => check = Check::Whole,
            }
            check = check.max(pattern.check);
        }
        if wanted.is_empty() || self.length != Size::default() {
            wanted.push(characters(&PREBUILT.character));
        }
        let surely_has_texts = match self.patterns[..] {
            // No list of exceptions uses up an endless set.
            [] => self.length.most.is_none(),
            [(only, true)] => {
                wanted.len() == 1 && self.except.is_empty() && patterns[only].has_texts
            }
            _ => false,
        };
        banned.extend(self.except.iter().map(|text| literal(&**text)));
        let first = wanted[0].clone();
        let (wanted, banned) = (all(wanted), either(banned));
        let verbatim = (!is_json).then(|| all([wanted.clone(), not(banned.clone())]));
        let exact = quoted_except(wanted, banned);
        let wider = |texts| (if is_json { quoted(texts) } else { texts }, Check::Whole);
        match if surely_has_texts { Some(true) } else { matches_something(&exact) } {
            Some(true) => (verbatim.unwrap_or(exact), check),
            Some(false) => (RegexAst::NoMatch, Check::None),
            None if matches_something(&first) == Some(true) => wider(first),
            None => wider(any_text()),
        }
    }
}

/// The usual JSON for one text.
pub fn spelled(text: &str) -> RegexAst {
    literal(json!(text).to_string())
}
