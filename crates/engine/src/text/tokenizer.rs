//! The one place where text reaches llama.cpp, which aborts on some of it and silently drops some.

use std::sync::{Arc, OnceLock};

use aho_corasick::AhoCorasick;
use sha2::{Digest, Sha256};

use super::vocabulary::Kind;
use super::word_piece::WordPiece;
use crate::llama::ModelHandle;
use crate::{TextError, Token, Vocabulary};

/// The most that llama.cpp gets at once. Its regexes recurse for every character of a match.
const CHUNK_BYTES: usize = 16 * 1024;

/// Stack for that recursion, per byte of text. Pages that aren't touched cost nothing.
const STACK_PER_BYTE: usize = 2048;
const STACK_BASE: usize = 128 * 1024;

/// What any caller's stack can spare, a plugin's too. Mapping another costs more than a short text.
const STACK_AT_HAND: usize = 512 * 1024;

/// A model's own tokenizer.
pub struct Tokenizer {
    /// Without one, the longest token that fits is taken each time.
    model: Option<Arc<ModelHandle>>,
    vocabulary: Arc<Vocabulary>,
    /// Their spellings, which a chunk must not end in.
    tags: AhoCorasick,
    word_piece: Option<WordPiece>,
    has_byte_token: [bool; 256],
    keeps_text: bool,
    /// Whether a space is put before every text, as SentencePiece does.
    adds_space: bool,
    fingerprint: OnceLock<[u8; 32]>,
}

impl Tokenizer {
    pub(crate) fn new(model: Arc<ModelHandle>) -> Result<Self, String> {
        Self::with(model.vocabulary()?, Some(model))
    }

    /// For trying a stage without a model: every byte, three control tokens of which two end a
    /// generation, then made-up words. `size` must leave room for the first 259.
    pub fn made_up(size: usize) -> Result<Self, String> {
        const CONTROLS: [&str; 3] = ["<|end|>", "<|end_turn|>", "<|start|>"];
        let least = 256 + CONTROLS.len();
        if size < least {
            return Err(format!("a vocabulary needs {least} tokens or more"));
        }
        let word = |number: usize| {
            let digits = std::iter::successors(Some(26 + number / 2), |rest| {
                Some(rest / 26).filter(|&n| n > 0)
            });
            let space = (number % 2 == 1).then_some(b' ');
            space.into_iter().chain(digits.map(|rest| b'a' + (rest % 26) as u8)).collect()
        };
        let tokens = (0..=u8::MAX).map(|byte| (vec![byte], Kind::Text));
        let tokens = tokens.chain(CONTROLS.map(|spelling| (spelling.into(), Kind::Control)));
        let tokens = tokens.chain((0..size - least).map(|number| (word(number), Kind::Text)));
        Self::with(Vocabulary::new(tokens, vec![256, 257]), None)
    }

    fn with(vocabulary: Vocabulary, model: Option<Arc<ModelHandle>>) -> Result<Self, String> {
        let mut has_byte_token = [false; 256];
        for token in vocabulary.tokens() {
            if let [byte] = vocabulary.text(token) {
                has_byte_token[usize::from(*byte)] = true;
            }
        }
        let tags = vocabulary.tokens().filter(|&token| vocabulary.is_tag(token));
        let tags = tags.map(|token| vocabulary.bytes(token));
        let mut tokenizer = Self {
            tags: AhoCorasick::new(tags).map_err(|error| error.to_string())?,
            vocabulary: Arc::new(vocabulary),
            keeps_text: model.as_ref().is_none_or(|model| model.keeps_text()),
            word_piece: model.as_ref().and_then(|model| model.word_piece()),
            model,
            has_byte_token,
            adds_space: false,
            fingerprint: OnceLock::new(),
        };
        tokenizer.check_spellable(" \na").map_err(|error| error.to_string())?;
        tokenizer.adds_space =
            tokenizer.keeps_text && tokenizer.joined(&tokenizer.run("a", false)) == b" a";
        Ok(tokenizer)
    }

    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    /// The token that the model wants before a text, if any.
    pub fn added_bos(&self) -> Option<Token> {
        self.model.as_ref()?.added_bos()
    }

    /// The tokens that the model's file names for the beginning and the end of a text.
    pub fn bos_and_eos(&self) -> [Option<Token>; 2] {
        self.model.as_ref().map_or([None; 2], |model| model.bos_and_eos())
    }

    /// A prompt as it is written: control tokens in it are parsed, and it begins with any BOS.
    pub fn tokenize(&self, text: &str) -> Result<Vec<Token>, TextError> {
        let mut tokens = Vec::new();
        self.encode(text, true, false, usize::MAX, &mut tokens)?;
        self.begin_with_bos(&mut tokens);
        Ok(tokens)
    }

    /// If the model wants one, and it isn't there yet.
    pub fn begin_with_bos(&self, tokens: &mut Vec<Token>) {
        if let Some(bos) = self.added_bos().filter(|bos| tokens.first() != Some(bos)) {
            tokens.insert(0, bos);
        }
    }

    /// Text tokens whose bytes, joined, are exactly `text`.
    pub fn spell(&self, text: &str) -> Result<Vec<Token>, TextError> {
        self.spell_until(text, usize::MAX)
    }

    /// Like `spell`, but it may stop once it has more than `most` tokens.
    pub fn spell_until(&self, text: &str, most: usize) -> Result<Vec<Token>, TextError> {
        let mut tokens = Vec::new();
        self.encode(text, false, true, most, &mut tokens)?;
        if tokens.len() > most || self.joined(&tokens) == text.as_bytes() {
            return Ok(tokens);
        }
        // The tokenizer normalised something, as SentencePiece does with U+2581.
        let spelled = self.vocabulary.spell_greedily(text.as_bytes());
        spelled.ok_or(TextError::NoExactSpelling)
    }

    /// The text that these tokens were made from, with control tokens spelled out. A part of a
    /// character becomes U+FFFD.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String, TextError> {
        self.vocabulary.check(tokens)?;
        let (mut bytes, mut begins_text) = (Vec::new(), true);
        for &token in tokens {
            let is_markup = self.vocabulary.kind(token) != Kind::Text;
            bytes.extend(match self.vocabulary.bytes(token) {
                // SentencePiece put this space there, as it does after every piece of markup.
                [b' ', rest @ ..] if self.adds_space && begins_text && !is_markup => rest,
                spelling => spelling,
            });
            begins_text = is_markup;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A hash of all that a plugin can learn from this tokenizer.
    pub fn fingerprint(&self) -> &[u8; 32] {
        self.fingerprint.get_or_init(|| self.compute_fingerprint())
    }

    fn compute_fingerprint(&self) -> [u8; 32] {
        let vocabulary = &self.vocabulary;
        let mut hash = Sha256::new();
        for token in vocabulary.tokens() {
            let bytes = vocabulary.bytes(token);
            hash.update((bytes.len() as u32).to_le_bytes());
            hash.update([vocabulary.kind(token) as u8, vocabulary.is_end(token).into()]);
            hash.update(bytes);
        }
        // llama.cpp doesn't show its merge rules, so a sample of their results stands for them.
        let sample: Vec<Token> = vocabulary.tokens().step_by(97).collect();
        let sample = String::from_utf8_lossy(&self.joined(&sample)).into_owned();
        for token in self.spell(&sample).unwrap_or_default() {
            hash.update(token.to_le_bytes());
        }
        hash.finalize().into()
    }

    /// Appends the tokens of `text`. A text that `continues` another gets no space put before it.
    /// It stops early once there are more than `most`, which the caller must check.
    pub fn encode(
        &self,
        mut text: &str,
        parse_control: bool,
        mut continues: bool,
        most: usize,
        tokens: &mut Vec<Token>,
    ) -> Result<(), TextError> {
        self.check_spellable(text)?;
        while !text.is_empty() && tokens.len() <= most {
            let (chunk, rest) = text.split_at(self.chunk_length(text));
            if continues && self.adds_space {
                tokens.extend(self.run_without_space(chunk, parse_control)?);
            } else {
                tokens.extend(self.run(chunk, parse_control));
            }
            (text, continues) = (rest, true);
        }
        Ok(())
    }

    pub fn check_spellable(&self, text: &str) -> Result<(), TextError> {
        if !self.keeps_text {
            return Ok(());
        }
        let unspellable = text.chars().find(|character| {
            let mut buffer = [0; 4];
            let bytes = character.encode_utf8(&mut buffer).as_bytes();
            !bytes.iter().all(|&b| self.has_byte_token[usize::from(b)])
                && self.vocabulary.find(bytes).is_none()
        });
        unspellable.map_or(Ok(()), |character| Err(TextError::UnknownCharacter(character)))
    }

    /// Prefers a cut that every tokenizer makes anyway, so that chunking changes no token.
    fn chunk_length(&self, text: &str) -> usize {
        if text.len() <= CHUNK_BYTES {
            return text.len();
        }
        let bytes = text.as_bytes();
        let is_break = |&cut: &usize| match bytes[cut - 2..=cut + 1] {
            [_, before, b' ', after] => before.is_ascii_alphanumeric() && after.is_ascii_graphic(),
            [before, b'\n', after, _] => {
                before > b' ' && before != b'>' && (after.is_ascii_alphabetic() || after >= 0xE4)
            }
            _ => false,
        };
        let cut = (CHUNK_BYTES / 2..CHUNK_BYTES).rfind(is_break);
        let cut = cut.unwrap_or_else(|| text.floor_char_boundary(CHUNK_BYTES));
        text.ceil_char_boundary(self.before_any_tag(text, cut).max(1))
    }

    /// `offset`, or the start of the tag that it would cut in two.
    fn before_any_tag(&self, text: &str, offset: usize) -> usize {
        let reach = self.tags.max_pattern_len();
        let nearby = offset.saturating_sub(reach)..text.len().min(offset + reach);
        let mut tags = self.tags.find_overlapping_iter(aho_corasick::Input::new(text).span(nearby));
        let cut = tags.find(|found| found.start() < offset && offset < found.end());
        cut.map_or(offset, |found| found.start())
    }

    /// Puts a guard in front to take the added space, and drops the tokens of the two.
    fn run_without_space(&self, text: &str, parse_control: bool) -> Result<Vec<Token>, TextError> {
        // A newline seldom merges with what follows it, and where it does, a letter won't.
        let guarded = ["\n", "a"].into_iter().find_map(|guard| {
            let tokens = self.run(&format!("{guard}{text}"), parse_control);
            let is_guard = |&count: &usize| self.joined(&tokens[..count])[1..] == *guard.as_bytes();
            let count = (1..=tokens.len().min(2)).find(is_guard)?;
            Some(tokens[count..].to_vec())
        });
        guarded.ok_or(TextError::CannotContinue)
    }

    fn run(&self, text: &str, parse_control: bool) -> Vec<Token> {
        let Some(model) = &self.model else {
            return self.vocabulary.spell_greedily(text.as_bytes()).unwrap_or_default();
        };
        // Only llama.cpp finds the tags in a text.
        let counts = |found: aho_corasick::Match| {
            parse_control || self.vocabulary.find(&text.as_bytes()[found.range()]).is_some()
        };
        let has_tag = || self.tags.find_iter(text).any(counts);
        if let Some(word_piece) = self.word_piece.as_ref().filter(|_| !has_tag()) {
            return word_piece.tokenize(text, &self.vocabulary);
        }
        let tokenize = || model.tokenize(text, parse_control);
        // Not `maybe_grow`, which goes by the thread's stack. A plugin calls from another.
        match STACK_BASE + text.len() * STACK_PER_BYTE {
            ..=STACK_AT_HAND => tokenize(),
            stack => stacker::grow(stack, tokenize),
        }
    }

    fn joined(&self, tokens: &[Token]) -> Vec<u8> {
        let texts = tokens.iter().map(|&token| self.vocabulary.text(token));
        texts.flatten().copied().collect()
    }
}
