//! From a reply's tokens, as they come, to its reasoning and its answer.

use std::sync::Arc;

use logitbox_engine::Piece;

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
    reasoning: Vec<u8>,
    answer: Vec<u8>,
    /// Whitespace that is dropped if a tag follows it.
    blanks: Vec<u8>,
    has_reasoned: bool,
    /// Whether a tag has come since the reasoning's last word.
    was_interrupted: bool,
}

impl Parser {
    pub(crate) fn new(syntax: Arc<Syntax>, place: Place) -> Self {
        Self { syntax, place, sorted: Sorted::default() }
    }

    /// What has become certain with this piece.
    pub fn push(&mut self, piece: &Piece) -> ReplyText {
        let mut read = 0;
        for &(offset, token) in &piece.controls {
            self.read(&piece.text[read..offset]);
            self.syntax.read_control(&mut self.place, token, &mut |mark| self.sorted.add(mark));
            read = offset;
        }
        self.read(&piece.text[read..]);
        self.sorted.take()
    }

    /// What was still held, once the reply has ended.
    pub fn finish(&mut self) -> ReplyText {
        self.place.settle(&mut |mark| self.sorted.add(mark));
        if self.place.phase == Phase::Start {
            self.sorted.answer.append(&mut self.sorted.blanks);
        }
        self.sorted.take()
    }

    /// For a whole reply that is given as text.
    pub(crate) fn split(mut self, text: &str) -> ReplyText {
        self.read(text);
        self.finish()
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
                self.was_interrupted = self.has_reasoned;
            }
            Mark::Text(Phase::Start | Phase::Reasoning, byte) if byte.is_ascii_whitespace() => {
                self.blanks.push(byte);
            }
            Mark::Text(Phase::Reasoning, byte) => {
                self.reasoning.extend(std::mem::take(&mut self.was_interrupted).then_some(b'\n'));
                self.reasoning.extend(self.blanks.drain(..).chain([byte]));
                self.has_reasoned = true;
            }
            Mark::Text(Phase::Answer, byte) => {
                self.answer.extend(self.blanks.drain(..).chain([byte]))
            }
            Mark::Text(..) => {}
        }
    }

    /// Tags are ASCII, so whole characters stay whole.
    fn take(&mut self) -> ReplyText {
        let text =
            |bytes: &mut Vec<u8>| String::from_utf8_lossy(&std::mem::take(bytes)).into_owned();
        ReplyText { reasoning: text(&mut self.reasoning), answer: text(&mut self.answer) }
    }
}
