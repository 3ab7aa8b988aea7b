//! Finds matches of regular expressions in a text, and endings of it that may grow into one.
//! No regex library tells the second, so this runs their automaton itself.

use logitbox_sdk::prelude::*;
use regex_automata::nfa::thompson::{Config, NFA, State, WhichCaptures};
use regex_automata::util::look::Look;
use regex_automata::util::primitives::StateID;
use regex_syntax::hir::{self, Hir};
use unicode_normalization::UnicodeNormalization;

use crate::matcher::Found;
use crate::spelling::{Unit, accented, straight_quote};

const MOST_BYTES: usize = 16 << 20;

pub struct Patterns {
    automaton: NFA,
    has_accents: bool,
}

/// A state of the automaton, and where in the text its match began.
type Thread = (StateID, usize);

impl Patterns {
    pub fn new(patterns: &[String], ignore_case: bool, whole_words: bool) -> Result<Self> {
        let parse = |pattern: &str| {
            let parsed = regex_syntax::ParserBuilder::new()
                .case_insensitive(ignore_case)
                .build()
                .parse(pattern);
            parsed.map_err(|why| why.to_string())
        };
        let mut all = Vec::new();
        for (index, pattern) in patterns.iter().enumerate() {
            let parsed = parse(pattern).map_err(|why| format!("`patterns/{index}`: {why}"))?;
            if parsed.properties().minimum_len() == Some(0) {
                return Err(format!(
                    "`patterns/{index}` matches the empty text, so it would ban all"
                )
                .into());
            }
            let typed: String = pattern.nfc().map(straight_quote).collect();
            all.extend((typed != *pattern).then(|| parse(&typed).ok()).flatten());
            all.push(parsed);
        }
        let mut whole = Hir::alternation(all);
        if whole_words {
            let [start, end] =
                [hir::Look::WordStartHalfUnicode, hir::Look::WordEndHalfUnicode].map(Hir::look);
            whole = Hir::concat(vec![start, whole, end]);
        }
        let config =
            Config::new().which_captures(WhichCaptures::None).nfa_size_limit(Some(MOST_BYTES));
        let built = NFA::compiler().configure(config).build_from_hir(&whole);
        let automaton = built.map_err(|why| format!("`patterns` are too large: {why}"))?;
        Ok(Self { automaton, has_accents: patterns.iter().any(|pattern| !pattern.is_ascii()) })
    }

    /// The ending that may grow into a match if an accent follows its last letter.
    pub fn search_before_accent(&self, units: &[Unit], from: usize) -> Option<Found> {
        let (last, earlier) = units.split_last().filter(|_| self.has_accents)?;
        let found = accented(last.character).into_iter().filter_map(|character| {
            self.search(&[earlier, &[Unit { character, ..*last }]].concat(), from, false)
        });
        found.map(|(Found::Whole(start) | Found::Prefix(start))| Found::Prefix(start)).min()
    }

    /// For what begins at the byte `from` or later. With `is_final`, no more text follows.
    pub fn search(&self, units: &[Unit], from: usize, is_final: bool) -> Option<Found> {
        let text = String::from_iter(units.iter().map(|unit| unit.character));
        let sources =
            units.iter().flat_map(|unit| std::iter::repeat_n(unit.at, unit.character.len_utf8()));
        let sources = Vec::from_iter(sources);
        let (mut threads, mut last_seen) =
            (Vec::<Thread>::new(), vec![usize::MAX; self.automaton.states().len()]);
        let mut found = None;
        for at in 0..=text.len() {
            if let Some(&source) =
                sources.get(at).filter(|&&source| source >= from && text.is_char_boundary(at))
            {
                threads.push((self.automaton.start_anchored(), source));
            }
            // Of two threads in one state, the one that began first stays.
            let mut unread = Vec::from_iter(threads.drain(..).rev());
            while let Some((id, start)) = unread.pop() {
                if std::mem::replace(&mut last_seen[id], at) == at {
                    continue;
                }
                let mut note = |new: Found| found = Some(found.map_or(new, |old| new.min(old)));
                let step = match (self.automaton.state(id), text.as_bytes().get(at)) {
                    (State::Union { alternates }, _) => Step::Free(alternates),
                    (State::BinaryUnion { alt1, alt2 }, _) => Step::Free(&[*alt1, *alt2]),
                    (State::Capture { next, .. }, _) => Step::Free(&[*next]),
                    (State::Match { .. }, _) => Step::Found(Found::Whole(start)),
                    (State::Look { look, next }, byte)
                        if byte.is_some() || is_final || !looks_ahead(*look) =>
                    {
                        let holds =
                            self.automaton.look_matcher().matches(*look, text.as_bytes(), at);
                        Step::Free(&[*next][..usize::from(holds)])
                    }
                    (_, None) => Step::Found(Found::Prefix(start)),
                    (State::ByteRange { trans }, Some(&byte)) => {
                        Step::Byte(trans.matches_byte(byte).then_some(trans.next))
                    }
                    (State::Sparse(choices), Some(&byte)) => Step::Byte(choices.matches_byte(byte)),
                    (State::Dense(choices), Some(&byte)) => Step::Byte(choices.matches_byte(byte)),
                    (State::Look { .. } | State::Fail, Some(_)) => Step::Byte(None),
                };
                match step {
                    Step::Free(next) => unread.extend(next.iter().map(|&next| (next, start))),
                    Step::Byte(next) => threads.extend(next.map(|next| (next, start))),
                    Step::Found(new) => note(new),
                }
            }
        }
        found
    }
}

enum Step<'a> {
    Free(&'a [StateID]),
    Byte(Option<StateID>),
    Found(Found),
}

fn looks_ahead(look: Look) -> bool {
    !matches!(
        look,
        Look::Start | Look::StartLF | Look::WordStartHalfAscii | Look::WordStartHalfUnicode
    )
}
