//! Takes the tool calls out of a reply, and passes on the rest.

use std::collections::VecDeque;
use std::sync::Arc;

use logitbox_calls::{Event, Format, Language, Letter, Reader};
use logitbox_engine::Token;
use rand::distr::{Alphanumeric, SampleString};
use serde_json::Value;

/// More of one call.
#[derive(Debug, Clone, PartialEq)]
pub struct CallText {
    /// Among the reply's calls.
    pub index: usize,
    pub id: String,
    pub name: String,
    pub is_first: bool,
    /// More of their JSON.
    pub arguments: String,
    /// All of them, once they are whole.
    pub whole: Option<Value>,
}

/// What stands for a letter, if that turns out to be text.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Byte(u8),
    /// For the last of its letters.
    Tag(Token),
    InTag,
}

pub(crate) struct Calls {
    language: Arc<Language>,
    /// `None` once it has met a letter that the mask would not allow.
    reader: Option<Reader>,
    undecided: VecDeque<Unit>,
    /// The newest call, with all its arguments so far.
    current: Option<(CallText, Vec<u8>)>,
    sent_bytes: usize,
    unsent: Vec<CallText>,
}

impl Calls {
    pub fn new(language: Arc<Language>) -> Self {
        let reader = Some(Reader::new(Arc::clone(&language)));
        Self {
            language,
            reader,
            undecided: VecDeque::new(),
            current: None,
            sent_bytes: 0,
            unsent: Vec::new(),
        }
    }

    /// Gives `text` what is now known to be no part of a call.
    pub(super) fn read(&mut self, letter: Letter, unit: Unit, text: &mut impl FnMut(Unit)) {
        let Some(mut reader) = self.reader.take() else {
            return;
        };
        self.undecided.extend((!reader.has_begun_calls()).then_some(unit));
        let outcome = reader.read(letter, &mut |event| match event {
            Event::Text => self.undecided.pop_front().into_iter().for_each(&mut *text),
            Event::Stray(count) => drop(self.undecided.drain(..count)),
            Event::Call(tool) => self.begin(tool),
            Event::Json(byte) => self.current.iter_mut().for_each(|(_, json)| json.push(byte)),
            Event::Whole => self.note(true),
        });
        self.reader = outcome.is_ok().then_some(reader);
    }

    pub fn has_begun(&self) -> bool {
        self.reader.as_ref().is_none_or(Reader::has_begun_calls)
    }

    /// Whether their templates write the text as it is, and then one line break.
    pub fn follow_a_line_break(&self) -> bool {
        self.language.setup.format == Format::DEFAULT.name
    }

    /// Whether the reply lacks a call that has begun or that is required, or a part of one.
    pub fn is_cut(&self) -> bool {
        let is_last_whole = self.current.as_ref().is_some_and(|(call, _)| call.whole.is_some());
        self.reader.as_ref().is_none_or(|reader| match self.current {
            Some(_) => !is_last_whole || reader.head().is_some(),
            None => !reader.may_end(),
        })
    }

    /// What was held as the possible start of a call.
    pub(super) fn take_undecided(&mut self) -> VecDeque<Unit> {
        std::mem::take(&mut self.undecided)
    }

    pub fn take(&mut self) -> Vec<CallText> {
        self.note(false);
        std::mem::take(&mut self.unsent)
    }

    fn begin(&mut self, tool: usize) {
        let call = CallText {
            index: self.current.as_ref().map_or(0, |(last, _)| last.index + 1),
            id: format!("call_{}", Alphanumeric.sample_string(&mut rand::rng(), 24)),
            name: self.language.setup.tools[tool].name.clone(),
            is_first: true,
            arguments: String::new(),
            whole: None,
        };
        (self.current, self.sent_bytes) = (Some((call, Vec::new())), 0);
    }

    /// Queues what is new of the current call.
    fn note(&mut self, has_ended: bool) {
        let Some((call, json)) = &mut self.current else {
            return;
        };
        if has_ended {
            call.whole = serde_json::from_slice(json).ok();
        }
        if call.is_first || json.len() > self.sent_bytes {
            let arguments = String::from_utf8_lossy(&json[self.sent_bytes..]).into_owned();
            self.unsent.push(CallText { arguments, ..call.clone() });
            (call.is_first, self.sent_bytes) = (false, json.len());
        }
    }
}
