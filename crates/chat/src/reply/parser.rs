//! From a reply's tokens, as they come, to its reasoning and its answer.

use std::sync::Arc;

use logitbox_engine::{FinishReason, Piece};

use super::syntax::{Mark, Place, Syntax};
use crate::family::Phase;

/// Without the tags, and without the whitespace around them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReplyText {
    pub reasoning: String,
    pub answer: String,
}

impl ReplyText {
    pub fn append(&mut self, next: &Self) {
        self.reasoning += &next.reasoning;
        self.answer += &next.answer;
    }
}

/// Its results, joined, don't depend on how the reply was cut into pieces.
pub struct Parser {
    syntax: Arc<Syntax>,
    place: Place,
    sorted: Sorted,
}

#[derive(Default)]
struct Sorted {
    reasoning: Part,
    answer: Part,
    /// Whitespace that is dropped if a tag follows it.
    blanks: Vec<u8>,
}

#[derive(Default)]
struct Part {
    unsent: Vec<u8>,
    has_begun: bool,
    /// Whether a tag has come since its last text.
    was_interrupted: bool,
}

impl Parser {
    pub(crate) fn new(syntax: Arc<Syntax>, place: Place) -> Self {
        Self { syntax, place, sorted: Sorted::default() }
    }

    /// What has become certain with this piece.
    pub fn push(&mut self, piece: &Piece) -> ReplyText {
        let mut read = 0;
        for (at, token) in &piece.tags {
            self.read(&piece.text[read..at.start]);
            let text = piece.text[at.clone()].as_bytes();
            self.syntax
                .read_token(&mut self.place, *token, text, &mut |mark| self.sorted.add(mark));
            read = at.end;
        }
        self.read(&piece.text[read..]);
        self.sorted.take()
    }

    /// What was still held, once the reply has ended.
    pub fn finish(&mut self, reason: FinishReason) -> ReplyText {
        // Where a tag is due, the limit has most likely cut that tag in two.
        if reason == FinishReason::Length
            && !matches!(self.place.phase, Phase::Start | Phase::Answer)
        {
            self.place.pending.clear();
        }
        self.place.settle(&mut |mark| self.sorted.add(mark));
        if self.place.phase == Phase::Start {
            self.sorted.answer.unsent.append(&mut self.sorted.blanks);
        }
        self.sorted.take()
    }

    /// For a whole reply that is given as text.
    pub(crate) fn split(mut self, text: &str) -> ReplyText {
        self.read(text);
        self.finish(FinishReason::EndToken)
    }

    fn read(&mut self, text: &str) {
        self.syntax.read_text(&mut self.place, text.as_bytes(), &mut |mark| self.sorted.add(mark));
    }
}

impl Sorted {
    fn add(&mut self, mark: Mark) {
        match mark {
            Mark::Tag => {
                self.blanks.clear();
                for part in [&mut self.reasoning, &mut self.answer] {
                    part.was_interrupted = part.has_begun;
                }
            }
            Mark::Text(Phase::Start | Phase::Reasoning, byte) if byte.is_ascii_whitespace() => {
                self.blanks.push(byte);
            }
            Mark::Text(Phase::Reasoning, byte) => self.reasoning.add(&mut self.blanks, byte),
            Mark::Text(Phase::Answer | Phase::Wrapped, byte) => {
                self.answer.add(&mut self.blanks, byte)
            }
            Mark::Text(..) => {}
        }
    }

    fn take(&mut self) -> ReplyText {
        ReplyText { reasoning: self.reasoning.take(), answer: self.answer.take() }
    }
}

impl Part {
    fn add(&mut self, blanks: &mut Vec<u8>, byte: u8) {
        // Else two stretches could join into a word that the model never wrote, and no ban saw.
        if std::mem::take(&mut self.was_interrupted) && !byte.is_ascii_whitespace() {
            self.unsent.push(b'\n');
        }
        self.unsent.extend(blanks.drain(..).chain([byte]));
        self.has_begun = true;
    }

    /// Tags are ASCII, so whole characters stay whole.
    fn take(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unsent)).into_owned()
    }
}
