use std::cell::RefCell;

use crate::{Logits, Result, Token, Verdict, vocab};

/// The tokens so far. The SDK keeps it up to date, through rewinds too.
#[derive(Debug, Clone)]
pub struct Sequence {
    tokens: Vec<Token>,
    prompt_length: usize,
    max_tokens: usize,
    /// Of as many generated tokens as have been asked about.
    spelled: RefCell<Spelled>,
}

#[derive(Debug, Clone, Default)]
struct Spelled {
    bytes: Vec<u8>,
    /// Where each token's text ends.
    ends: Vec<usize>,
}

impl Sequence {
    pub(crate) fn new(prompt: Vec<Token>, max_tokens: usize) -> Self {
        Self {
            prompt_length: prompt.len(),
            tokens: prompt,
            max_tokens,
            spelled: RefCell::default(),
        }
    }

    pub(crate) fn push(&mut self, token: Token) {
        self.tokens.push(token);
    }

    pub(crate) fn take_back(&mut self, count: usize) -> Vec<Token> {
        let removed = self.tokens.split_off(self.tokens.len() - count);
        let (kept, Spelled { bytes, ends }) = (self.generated().len(), self.spelled.get_mut());
        ends.truncate(kept);
        bytes.truncate(ends.last().copied().unwrap_or(0));
        removed
    }

    /// The prompt, then the generated tokens.
    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }

    pub fn prompt(&self) -> &[Token] {
        &self.tokens[..self.prompt_length]
    }

    pub fn generated(&self) -> &[Token] {
        &self.tokens[self.prompt_length..]
    }

    /// The most that can be generated.
    pub fn max_tokens(&self) -> usize {
        self.max_tokens
    }

    /// The generated text. It can end inside a character.
    pub fn bytes(&self) -> Vec<u8> {
        self.with_spelled(|spelled| spelled.bytes.clone())
    }

    /// The generated text, without a last character that is incomplete. Each byte that is no part of
    /// a character becomes `?`, so an offset in it is the same as in `bytes`.
    pub fn text(&self) -> String {
        let mut bytes = self.bytes();
        let mut checked = 0;
        while let Err(error) = str::from_utf8(&bytes[checked..]) {
            checked += error.valid_up_to();
            match error.error_len() {
                Some(length) => bytes[checked..][..length].fill(b'?'),
                None => bytes.truncate(checked),
            }
        }
        String::from_utf8(bytes).unwrap_or_default()
    }

    /// How many of the newest tokens it takes to cover the generated text from this byte on.
    pub fn tokens_from(&self, byte: usize) -> usize {
        self.with_spelled(|Spelled { ends, .. }| {
            ends.len() - ends.partition_point(|&end| end <= byte)
        })
    }

    /// Keeps the text from this byte on from the client, so that `rewind_to` can reach it.
    pub fn hold_from(&self, byte: usize) -> Verdict {
        Verdict::Hold(self.tokens_from(byte))
    }

    /// Takes back the token that has this byte, and all after it. The earlier ones must have been held.
    pub fn rewind_to(&self, byte: usize) -> Verdict {
        Verdict::Rewind(self.tokens_from(byte).max(1))
    }

    fn with_spelled<T>(&self, look: impl FnOnce(&Spelled) -> T) -> T {
        let spelled = &mut *self.spelled.borrow_mut();
        for &token in &self.generated()[spelled.ends.len()..] {
            spelled.bytes.extend(vocab::text(token));
            spelled.ends.push(spelled.bytes.len());
        }
        look(spelled)
    }
}

/// A text that must come next, from where the sequence was when this was made. The default is none.
#[derive(Debug, Clone, Default)]
pub struct Forced {
    /// The generated tokens before it, and then its own.
    path: Vec<Token>,
    start: usize,
}

impl Forced {
    pub fn new(sequence: &Sequence, text: &str) -> Result<Self> {
        let before = sequence.generated();
        Ok(Self { path: [before, &vocab::tokenize(text)?].concat(), start: before.len() })
    }

    /// Its tokens that are still due, which make a good `draft`. There are none after a rewind to
    /// before its start.
    pub fn rest(&self, sequence: &Sequence) -> &[Token] {
        let rest = self.path.strip_prefix(sequence.generated()).unwrap_or_default();
        if sequence.generated().len() < self.start { &[] } else { rest }
    }

    /// For `step`: allows only its next token, if one is due. Returns whether one is.
    pub fn apply(&self, sequence: &Sequence, logits: &mut Logits) -> bool {
        self.rest(sequence).first().map(|next| logits.keep_only([next])).is_some()
    }
}

#[test]
fn the_text_and_a_forced_one_follow_rewinds() -> Result<()> {
    let [ab, cd] = crate::testing::use_words(["ab", "cd"]);
    let mut sequence = Sequence::new(vec![7], 9);
    [ab, 0xFF, cd, 0xC3].into_iter().for_each(|token| sequence.push(token));
    assert_eq!((sequence.text(), sequence.bytes().len()), ("ab?cd".into(), 6));
    assert_eq!([0, 1, 2, 4, 5, 6].map(|byte| sequence.tokens_from(byte)), [4, 4, 3, 2, 1, 0]);
    sequence.take_back(3);
    let forced = Forced::new(&sequence, "cdx")?;
    sequence.push(cd);
    assert_eq!((sequence.text(), forced.rest(&sequence)), ("abcd".into(), &[b'x'.into()][..]));
    sequence.take_back(2);
    assert!(forced.rest(&sequence).is_empty());
    sequence.push(cd);
    assert!(forced.rest(&sequence).is_empty());
    Ok(())
}
