//! A family's tags in one model's vocabulary, and the one walk through them that all readers share.

use std::collections::HashMap;
use std::sync::Arc;

use logitbox_engine::{Token, Tokenizer, Vocabulary};
use parking_lot::Mutex;

use crate::family::{Family, Phase};

pub(crate) struct Syntax {
    pub family: &'static Family,
    pub vocabulary: Arc<Vocabulary>,
    /// The tokens of the family's `close`.
    pub closing: Vec<Token>,
    moves: Vec<(&'static [Phase], Tag, Phase)>,
    /// The tokens that add no text, by their spellings.
    controls: HashMap<Vec<u8>, Token>,
    /// Each takes a look at the whole vocabulary, and a family has a few dozen places.
    passages: Mutex<HashMap<Place, Arc<Passages>>>,
}

struct Tag {
    /// Where the vocabulary has one for it.
    token: Option<Token>,
    /// Empty for a control token, since text that spells one is only text.
    text: &'static [u8],
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub phase: Phase,
    /// The newest bytes, while they may be the start of a tag.
    pub pending: Vec<u8>,
}

/// What some more of a reply turned out to be.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    Tag,
    Text(Phase, u8),
}

/// The tokens that would add something else than the answer's text at some place.
#[derive(Default)]
pub(crate) struct Passages {
    /// They complete a tag.
    pub tags: Vec<Token>,
    /// They end in the start of one.
    pub tag_starts: Vec<Token>,
    pub blanks: Vec<Token>,
    /// They complete a tag and go on into the answer, where no stage has had its say.
    pub overruns: Vec<Token>,
}

impl Place {
    pub fn new(phase: Phase) -> Self {
        Self { phase, pending: Vec::new() }
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.phase, Phase::ReasoningGap | Phase::Reasoning)
    }

    /// Whether the next word would be the answer's first.
    pub fn awaits_answer(&self) -> bool {
        matches!(self.phase, Phase::Start | Phase::AnswerGap | Phase::WrappedGap)
    }

    pub fn is_answer(&self) -> bool {
        matches!(self.phase, Phase::Answer | Phase::Wrapped)
    }

    /// Takes what is pending for text.
    pub fn settle(&mut self, mark: &mut impl FnMut(Mark)) {
        while !self.pending.is_empty() {
            self.settle_one(mark);
        }
    }

    fn settle_one(&mut self, mark: &mut impl FnMut(Mark)) {
        let byte = self.pending.remove(0);
        self.phase = match self.phase {
            phase if byte.is_ascii_whitespace() => phase,
            Phase::Start | Phase::AnswerGap => Phase::Answer,
            Phase::ReasoningGap => Phase::Reasoning,
            Phase::WrappedGap => Phase::Wrapped,
            phase => phase,
        };
        mark(Mark::Text(self.phase, byte));
    }
}

impl Syntax {
    pub fn new(family: &'static Family, tokenizer: &Tokenizer) -> Self {
        let vocabulary = Arc::clone(tokenizer.vocabulary());
        let tags = Vec::from_iter(vocabulary.tokens().filter(|&token| vocabulary.is_tag(token)));
        let tag = |spelling: &'static [u8]| {
            let token = tags.iter().copied().find(|&token| vocabulary.bytes(token) == spelling);
            let is_control = token.is_some_and(|token| vocabulary.is_control(token));
            Tag { token, text: if is_control { &[] } else { spelling } }
        };
        let moves = family.moves.iter().map(|&(from, text, to)| (from, tag(text.as_bytes()), to));
        let (moves, mut closing) = (moves.collect(), Vec::new());
        if tokenizer.encode(family.close, true, true, usize::MAX, &mut closing).is_err() {
            // The model can't write it then, so it is never in its reasoning either.
            closing.clear();
        }
        let silent = vocabulary.tokens().filter(|&token| vocabulary.text(token).is_empty());
        let controls = silent.map(|token| (vocabulary.bytes(token).to_vec(), token)).collect();
        Self { family, vocabulary, closing, moves, controls, passages: Mutex::default() }
    }

    pub fn control_token(&self, spelling: &str) -> Option<Token> {
        self.controls.get(spelling.as_bytes()).copied()
    }

    /// The place where a reply to nothing but a question begins.
    pub fn start(&self) -> Place {
        Place::new(if self.family.reasons() { Phase::Start } else { Phase::Answer })
    }

    /// Returns whether the token completed a tag.
    pub fn pass(&self, place: &mut Place, token: Token) -> bool {
        let mut has_tag = false;
        self.read_token(place, token, self.vocabulary.text(token), &mut |mark| {
            has_tag |= matches!(mark, Mark::Tag)
        });
        has_tag
    }

    pub fn read_token(
        &self,
        place: &mut Place,
        token: Token,
        text: &[u8],
        mark: &mut impl FnMut(Mark),
    ) {
        if self.moves.iter().any(|(_, tag, _)| tag.token == Some(token)) {
            place.settle(mark);
            if let Some((_, to)) =
                self.moves_from(place.phase).find(|(tag, _)| tag.token == Some(token))
            {
                place.phase = to;
                return mark(Mark::Tag);
            }
        }
        self.read_text(place, text, mark);
    }

    /// A tag counts however it is cut into tokens, but an answer may quote one that has a token.
    pub fn read_text(&self, place: &mut Place, text: &[u8], mark: &mut impl FnMut(Mark)) {
        for &byte in text {
            place.pending.push(byte);
            while !place.pending.is_empty() {
                let is_answer = place.phase == Phase::Answer;
                let mut moves = self
                    .moves_from(place.phase)
                    .filter(|(tag, _)| !is_answer || tag.token.is_none());
                let begun = moves.find(|(tag, _)| tag.text.starts_with(&place.pending));
                match begun {
                    None => place.settle_one(mark),
                    Some((tag, _)) if tag.text.len() > place.pending.len() => break,
                    Some((_, to)) => {
                        *place = Place::new(to);
                        mark(Mark::Tag);
                    }
                }
            }
        }
    }

    fn moves_from(&self, phase: Phase) -> impl Iterator<Item = (&Tag, Phase)> {
        let moves = self.moves.iter().filter(move |(from, ..)| from.contains(&phase));
        moves.map(|(_, tag, to)| (tag, *to))
    }

    pub fn passages(&self, place: &Place) -> Arc<Passages> {
        let mut known = self.passages.lock();
        Arc::clone(known.entry(place.clone()).or_insert_with(|| self.sort_tokens(place).into()))
    }

    fn sort_tokens(&self, place: &Place) -> Passages {
        let (mut passages, mut next) = (Passages::default(), place.clone());
        for token in self.vocabulary.tokens() {
            next.phase = place.phase;
            next.pending.clone_from(&place.pending);
            let (mut has_tag, mut has_answer, mut overruns) = (false, false, false);
            self.read_token(
                &mut next,
                token,
                self.vocabulary.text(token),
                &mut |mark| match mark {
                    Mark::Tag => has_tag = true,
                    Mark::Text(Phase::Answer | Phase::Wrapped, _) => {
                        (has_answer, overruns) = (true, has_tag)
                    }
                    Mark::Text(..) => {}
                },
            );
            let begins_tag = next.awaits_answer() && !next.pending.is_empty();
            let list = match has_tag {
                true if overruns || begins_tag => &mut passages.overruns,
                _ if has_answer && !place.is_answer() => continue,
                true => &mut passages.tags,
                false if !next.awaits_answer() || self.vocabulary.text(token).is_empty() => {
                    continue;
                }
                false if begins_tag => &mut passages.tag_starts,
                false => &mut passages.blanks,
            };
            list.push(token);
        }
        passages
    }
}
