//! From a reply's tokens, as they come, to its reasoning, its answer and its tool calls.

use std::sync::Arc;

use logitbox_calls::Letter;
use logitbox_engine::{FinishReason, Piece, Token};

use super::calls::{CallText, Calls, Unit};
use super::syntax::{Mark, Place, Syntax};
use crate::family::Phase;

/// Without the tags, and without the whitespace around them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReplyText {
    pub reasoning: String,
    pub answer: String,
    pub calls: Vec<CallText>,
    pub reasoning_tokens: usize,
}

impl ReplyText {
    pub fn append(&mut self, next: &Self) {
        self.reasoning += &next.reasoning;
        self.answer += &next.answer;
        self.reasoning_tokens += next.reasoning_tokens;
        for more in &next.calls {
            match self.calls.last_mut().filter(|call| call.index == more.index) {
                Some(call) => {
                    call.arguments += &more.arguments;
                    call.whole.clone_from(&more.whole);
                }
                None => self.calls.push(more.clone()),
            }
        }
    }

    /// All that the model wrote, as if it were the answer.
    pub fn unsplit(text: String) -> Self {
        Self { answer: text, ..Self::default() }
    }
}

/// Its results, joined, don't depend on how the reply was cut into pieces.
pub struct Parser {
    calls: Option<Calls>,
    text: TextParser,
    /// After whole tokens, which the text can lag behind.
    place: Place,
}

/// For all but the calls.
struct TextParser {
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
    /// Whether a call may follow the answer, like a tag.
    may_call: bool,
}

#[derive(Default)]
struct Part {
    unsent: Vec<u8>,
    has_begun: bool,
    /// Whether a tag has come since its last text.
    was_interrupted: bool,
}

impl Parser {
    pub(crate) fn new(syntax: Arc<Syntax>, place: Place, calls: Option<Calls>) -> Self {
        let sorted = Sorted { may_call: calls.is_some(), ..Sorted::default() };
        Self { calls, text: TextParser { syntax, place: place.clone(), sorted }, place }
    }

    /// What has become certain with this piece.
    pub fn push(&mut self, piece: &Piece) -> ReplyText {
        let mut read = 0;
        for (at, token) in &piece.tags {
            self.read_text(&piece.text[read..at.start]);
            self.read_tag(*token, &piece.text[at.clone()]);
            read = at.end;
        }
        self.read_text(&piece.text[read..]);
        let calls = self.calls.as_mut().map(Calls::take).unwrap_or_default();
        let (mut reasoning_tokens, has_calls) = (0, self.has_calls());
        for &token in piece.tokens.iter().filter(|_| !has_calls) {
            reasoning_tokens += usize::from(self.place.is_reasoning());
            self.text.syntax.pass(&mut self.place, token);
        }
        ReplyText { calls, reasoning_tokens, ..self.text.sorted.take() }
    }

    /// What was still held, once the reply has ended.
    pub fn finish(&mut self, reason: FinishReason) -> ReplyText {
        let is_at_limit = reason == FinishReason::Length;
        let has_calls = self.has_calls();
        // What may begin a call when the limit comes is most likely one that is cut in two.
        let undecided =
            self.calls.as_mut().filter(|_| !has_calls && !is_at_limit).map(Calls::take_undecided);
        undecided.into_iter().flatten().for_each(|unit| self.text.read(unit));
        let TextParser { place, sorted, .. } = &mut self.text;
        // So is what may begin a tag where one is due.
        if is_at_limit && !matches!(place.phase, Phase::Start | Phase::Answer) {
            place.pending.clear();
        }
        place.settle(&mut |mark| sorted.add(mark));
        if matches!(place.phase, Phase::Start | Phase::Answer) && !has_calls {
            sorted.answer.unsent.append(&mut sorted.blanks);
        }
        sorted.take()
    }

    pub fn has_calls(&self) -> bool {
        self.calls.as_ref().is_some_and(Calls::has_begun)
    }

    /// Whether a call was cut short, or is missing though it was required.
    pub fn lacks_a_call(&self) -> bool {
        self.calls.as_ref().is_some_and(Calls::is_cut)
    }

    /// For a whole reply that is given as text.
    pub(crate) fn split(mut self, text: &str) -> ReplyText {
        self.read_text(text);
        self.finish(FinishReason::EndToken)
    }

    fn read_text(&mut self, text: &str) {
        text.bytes().for_each(|byte| self.read(Letter::Byte(byte), Unit::Byte(byte)));
    }

    fn read_tag(&mut self, token: Token, text: &str) {
        match text.as_bytes().split_last() {
            None if self.text.syntax.vocabulary.is_end(token) => {}
            None => self.read(Letter::Control(token), Unit::Tag(token)),
            Some((&last, before)) => {
                before.iter().for_each(|&byte| self.read(Letter::Byte(byte), Unit::InTag));
                self.read(Letter::Byte(last), Unit::Tag(token));
            }
        }
    }

    fn read(&mut self, letter: Letter, unit: Unit) {
        let Some(calls) = &mut self.calls else {
            return self.text.read(unit);
        };
        let had_begun = calls.has_begun();
        calls.read(letter, unit, &mut |unit| self.text.read(unit));
        // The answer keeps what the template won't put back, so that the next prompt finds the call in the cache.
        let Sorted { answer, blanks, .. } = &mut self.text.sorted;
        if !had_begun
            && calls.has_begun()
            && calls.follow_a_line_break()
            && self.text.place.is_answer()
            && answer.has_begun
        {
            answer.unsent.extend(blanks.strip_suffix(b"\n").unwrap_or_default());
        }
    }
}

impl TextParser {
    fn read(&mut self, unit: Unit) {
        let Self { syntax, place, sorted } = self;
        let mut add = |mark| sorted.add(mark);
        match unit {
            Unit::Byte(byte) => syntax.read_text(place, &[byte], &mut add),
            Unit::Tag(token) => {
                syntax.read_token(place, token, syntax.vocabulary.text(token), &mut add)
            }
            Unit::InTag => {}
        }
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
            Mark::Text(Phase::Answer, byte) if self.may_call && byte.is_ascii_whitespace() => {
                self.blanks.push(byte)
            }
            Mark::Text(Phase::Reasoning, byte) => self.reasoning.add(&mut self.blanks, byte),
            Mark::Text(Phase::Answer | Phase::Wrapped, byte) => {
                self.answer.add(&mut self.blanks, byte)
            }
            Mark::Text(..) => {}
        }
    }

    fn take(&mut self) -> ReplyText {
        ReplyText {
            reasoning: self.reasoning.take(),
            answer: self.answer.take(),
            ..ReplyText::default()
        }
    }
}

impl Part {
    fn add(&mut self, blanks: &mut Vec<u8>, byte: u8) {
        // Else two stretches could join into a word that the model never wrote, and no ban saw.
        if std::mem::take(&mut self.was_interrupted)
            && blanks.is_empty()
            && !byte.is_ascii_whitespace()
        {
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
