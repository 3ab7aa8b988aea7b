//! A reply as a list of blocks, each of which opens, grows and closes. Two APIs stream it so.

use logitbox_chat::{CallText, ReplyText};
use serde_json::Value;

pub struct Block {
    /// Its place in the list.
    pub index: usize,
    pub kind: Kind,
    /// For a call, the JSON of its arguments.
    pub text: String,
}

#[derive(PartialEq)]
pub enum Kind {
    Reasoning,
    Answer,
    Call { id: String, name: String, whole: Option<Value> },
}

pub enum Change<'a> {
    Opened,
    Grew(&'a str),
    Closed,
}

#[derive(Default)]
pub struct Blocks {
    pub list: Vec<Block>,
    is_last_open: bool,
}

impl Blocks {
    pub fn add(&mut self, parts: ReplyText, is_last: bool, mut tell: impl FnMut(&Block, Change)) {
        for (kind, more) in [(Kind::Reasoning, parts.reasoning), (Kind::Answer, parts.answer)] {
            if !more.is_empty() && self.list.last().is_none_or(|last| last.kind != kind) {
                self.open(kind, &mut tell);
            }
            self.grow(&more, &mut tell);
        }
        for CallText { id, name, is_first, arguments, whole, .. } in parts.calls {
            if is_first {
                self.open(Kind::Call { id, name, whole: None }, &mut tell);
            }
            self.grow(&arguments, &mut tell);
            if let Some(Block { kind: Kind::Call { whole: known, .. }, .. }) = self.list.last_mut()
            {
                *known = whole;
            }
        }
        if is_last {
            self.close(&mut tell);
        }
    }

    fn open(&mut self, kind: Kind, tell: &mut impl FnMut(&Block, Change)) {
        self.close(tell);
        let block = Block { index: self.list.len(), kind, text: String::new() };
        tell(&block, Change::Opened);
        self.list.push(block);
        self.is_last_open = true;
    }

    fn grow(&mut self, more: &str, tell: &mut impl FnMut(&Block, Change)) {
        if let Some(block) = self.list.last_mut().filter(|_| !more.is_empty()) {
            block.text += more;
            tell(block, Change::Grew(more));
        }
    }

    fn close(&mut self, tell: &mut impl FnMut(&Block, Change)) {
        if let Some(block) = self.list.last().filter(|_| std::mem::take(&mut self.is_last_open)) {
            tell(block, Change::Closed);
        }
    }
}
