//! Turns a call's arguments into JSON as they are written. The mask has seen to their syntax.

use serde_json::Value;

use crate::format::{Notation, Strings};
use crate::kinds::{Kinds, WORDS};
use crate::letter::{Found, Letter, Letters, Pending};
use crate::reader::Unexpected;

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    mode: Mode,
    /// The brackets that are open, the outermost first.
    open: Vec<Bracket>,
    pending: Pending,
}

#[derive(Clone, Default)]
enum Mode {
    /// Outside any string.
    #[default]
    Value,
    /// This many letters are left of a word whose JSON is written.
    Word(usize),
    Quoted {
        is_escaped: bool,
    },
    BeforeKey,
    Key(Vec<u8>),
    /// In a string that has no escapes.
    Verbatim,
    /// A bare value that may yet be something else than a string.
    Undecided(Kinds, Vec<u8>),
}

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    /// An array, or an object whose keys are JSON's.
    Json,
    Members {
        is_empty: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Open,
    Close,
    BeforeKey,
    AfterKey,
    BeforeString,
    Quote,
    AfterValue,
}

type Out<'a> = &'a mut dyn FnMut(u8);

impl Arguments {
    /// Returns whether they have ended.
    pub fn read(
        &mut self,
        letter: Letter,
        notation: Option<&Notation<Letters>>,
        parameters: &Value,
        out: Out,
    ) -> Result<bool, Unexpected> {
        if self.open.is_empty() && notation.is_some_and(|notation| notation.open.is_empty()) {
            self.open_members(out);
        }
        self.pending.0.push(letter);
        loop {
            let marks = notation.map(|notation| self.marks(notation));
            match (self.pending.next(marks.into_iter().flatten()), notation) {
                (None, _) => return Ok(false),
                (Some(Found::Plain(letter)), _) => {
                    self.take_byte(letter.byte().ok_or(Unexpected)?, out)
                }
                (Some(Found::Mark(mark, _)), Some(notation)) => {
                    self.take_mark(mark, notation, parameters, out)
                }
                (Some(Found::Mark(..)), None) => return Err(Unexpected),
            }
            if self.open.is_empty() {
                return Ok(true);
            }
        }
    }

    fn marks<'a>(&self, notation: &'a Notation<Letters>) -> [(&'a [Letter], Mark); 4] {
        let (quote, before_string): (&[_], &[_]) = match &notation.strings {
            Strings::Between(quote) => (quote, &[]),
            Strings::Announced(sign) => (&[], sign),
            Strings::Escaped | Strings::Bare => (&[], &[]),
        };
        let none = (&[][..], Mark::Open);
        let (open, close) = ((&notation.open[..], Mark::Open), (&notation.close[..], Mark::Close));
        let after_value = (&notation.after_value[..], Mark::AfterValue);
        // Only a notation with a quote of its own holds for inner objects too.
        let inner = if quote.is_empty() { none } else { open };
        match (&self.mode, self.open.last()) {
            (Mode::Value, None) => [open, none, none, none],
            (Mode::Value, Some(Bracket::Json)) => [inner, (quote, Mark::Quote), none, none],
            (Mode::Value, _) if notation.comma.is_empty() => [after_value, none, none, none],
            (Mode::Value, _) => {
                [inner, (quote, Mark::Quote), (&notation.comma, Mark::AfterValue), close]
            }
            (Mode::BeforeKey, _) => [(&notation.before_key, Mark::BeforeKey), close, none, none],
            (Mode::Key(_), _) => [
                (&notation.after_key, Mark::AfterKey),
                (before_string, Mark::BeforeString),
                none,
                none,
            ],
            (Mode::Verbatim | Mode::Undecided(..), _) => {
                [after_value, (quote, Mark::Quote), none, none]
            }
            (Mode::Quoted { .. } | Mode::Word(_), _) => [none; 4],
        }
    }

    fn take_mark(
        &mut self,
        mark: Mark,
        notation: &Notation<Letters>,
        parameters: &Value,
        out: Out,
    ) {
        self.mode = match (mark, std::mem::take(&mut self.mode)) {
            (Mark::Open, _) => return self.open_members(out),
            (Mark::Close, _) => {
                self.open.pop();
                out(b'}');
                Mode::Value
            }
            (Mark::BeforeKey, _) => Mode::Key(Vec::new()),
            (Mark::AfterKey | Mark::BeforeString, Mode::Key(key)) => {
                self.write_key(&key, out);
                let kinds = match notation.strings {
                    Strings::Bare => Kinds::of_argument(parameters, &String::from_utf8_lossy(&key)),
                    _ if mark == Mark::BeforeString => Kinds::STRING,
                    _ => return,
                };
                if kinds.has(Kinds::STRING) {
                    Mode::Undecided(kinds, Vec::new())
                } else {
                    Mode::Value
                }
            }
            (Mark::Quote, mode) => {
                out(b'"');
                if matches!(mode, Mode::Verbatim) { Mode::Value } else { Mode::Verbatim }
            }
            (_, Mode::Undecided(kinds, text)) => {
                match kinds.scalar(&text) {
                    Some(json) => write(json, out),
                    None => write_string(&text, out),
                }
                Mode::BeforeKey
            }
            (_, Mode::Verbatim) => {
                out(b'"');
                Mode::BeforeKey
            }
            _ => Mode::BeforeKey,
        };
    }

    fn take_byte(&mut self, byte: u8, out: Out) {
        match &mut self.mode {
            Mode::Value => self.take_in_value(byte, out),
            Mode::Word(1) => self.mode = Mode::Value,
            Mode::Word(left) => *left -= 1,
            Mode::Quoted { is_escaped } => {
                out(byte);
                self.mode = match byte {
                    b'"' if !*is_escaped => Mode::Value,
                    _ => Mode::Quoted { is_escaped: byte == b'\\' && !*is_escaped },
                };
            }
            Mode::BeforeKey => self.mode = Mode::Key(vec![byte]),
            Mode::Key(key) => key.push(byte),
            Mode::Verbatim => write_escaped(byte, out),
            Mode::Undecided(kinds, text)
                if text.is_empty() && kinds.brackets().any(|own| own == byte) =>
            {
                self.mode = Mode::Value;
                self.take_in_value(byte, out);
            }
            Mode::Undecided(kinds, text) => {
                text.push(byte);
                if !kinds.may_be_scalar(text) {
                    out(b'"');
                    text.iter().for_each(|&byte| write_escaped(byte, out));
                    self.mode = Mode::Verbatim;
                }
            }
        }
    }

    fn take_in_value(&mut self, byte: u8, out: Out) {
        if let Some((word, json)) = WORDS.iter().find(|(word, _)| word.as_bytes()[0] == byte) {
            self.mode = Mode::Word(word.len() - 1);
            return write(json.as_bytes(), out);
        }
        match byte {
            b'"' => self.mode = Mode::Quoted { is_escaped: false },
            b'[' | b'{' => self.open.push(Bracket::Json),
            b']' | b'}' => _ = self.open.pop(),
            _ => {}
        }
        out(byte);
    }

    fn open_members(&mut self, out: Out) {
        self.open.push(Bracket::Members { is_empty: true });
        self.mode = Mode::BeforeKey;
        out(b'{');
    }

    fn write_key(&mut self, key: &[u8], out: Out) {
        if let Some(Bracket::Members { is_empty }) = self.open.last_mut()
            && !std::mem::take(is_empty)
        {
            write(b", ", out);
        }
        write_string(key, out);
        write(b": ", out);
    }
}

fn write(json: &[u8], out: Out) {
    json.iter().copied().for_each(out);
}

fn write_string(text: &[u8], out: Out) {
    out(b'"');
    text.iter().for_each(|&byte| write_escaped(byte, out));
    out(b'"');
}

fn write_escaped(byte: u8, out: Out) {
    if byte < b' ' || b"\"\\".contains(&byte) {
        let quoted = Value::from(char::from(byte).to_string()).to_string();
        write(&quoted.as_bytes()[1..quoted.len() - 1], out);
    } else {
        out(byte);
    }
}
