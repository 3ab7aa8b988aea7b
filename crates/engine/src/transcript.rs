//! Turns accepted tokens into output, and decides when each is final.

use std::sync::Arc;

use crate::text::decoder::Utf8Decoder;
use crate::text::stop::{StopMatch, match_stop};
use crate::{Piece, Step, Token, TokenLogprobs};

#[derive(Clone)]
pub(crate) struct Transcript {
    stop: Arc<[String]>,
    /// The end of the prompt that was taken back. The first tokens spell it again, and it isn't put out.
    taken_back: Vec<u8>,
    pub found_stop: Option<String>,
    entries: Vec<Entry>,
    /// The text of all entries, cut at a stop string once one is found.
    bytes: Vec<u8>,
    released: usize,
    released_bytes: usize,
    decoder: Utf8Decoder,
}

/// What goes out with a token.
#[derive(Default, Clone)]
pub(crate) struct Notes {
    pub logprobs: Option<TokenLogprobs>,
    pub step: Option<Step>,
}

/// A token's text, without what it repeats of the prompt.
pub(crate) struct NewText<'a> {
    bytes: &'a [u8],
    /// How much of the prompt's end is spelled after it.
    respelled: usize,
}

#[derive(Clone)]
struct Entry {
    token: Token,
    is_tag: bool,
    /// Shared by a search's forks.
    notes: Option<Arc<Notes>>,
    respelled: usize,
    /// Where this token's text ends in `bytes`.
    end: usize,
    /// The first token that the holds covered when this one was the newest.
    held_from: usize,
}

impl Transcript {
    pub fn new(stop: Vec<String>, taken_back: Vec<u8>) -> Self {
        Self {
            stop: stop.into(),
            taken_back,
            found_stop: None,
            entries: Vec::new(),
            bytes: Vec::new(),
            released: 0,
            released_bytes: 0,
            decoder: Utf8Decoder::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn released(&self) -> usize {
        self.released
    }

    pub fn tokens(&self) -> impl Iterator<Item = Token> {
        self.entries.iter().map(|entry| entry.token)
    }

    /// Of the newest `count` tokens, as far as they aren't released.
    pub fn newest_steps(&self, count: usize) -> impl Iterator<Item = &Step> {
        let newest = &self.entries[self.len().saturating_sub(count)..];
        newest.iter().filter_map(|entry| entry.notes.as_ref()?.step.as_ref())
    }

    /// Whether some of the prompt's end is yet to be spelled again.
    pub fn is_in_prompt(&self) -> bool {
        self.respelled() < self.taken_back.len()
    }

    /// `None` if `text` departs from the prompt's end.
    pub fn beyond_prompt<'a>(&self, text: &'a [u8]) -> Option<NewText<'a>> {
        let due = &self.taken_back[self.respelled()..];
        let (repeated, bytes) = text.split_at(due.len().min(text.len()));
        let respelled = self.respelled() + repeated.len();
        due.starts_with(repeated).then_some(NewText { bytes, respelled })
    }

    fn respelled(&self) -> usize {
        self.entries.last().map_or(0, |entry| entry.respelled)
    }

    /// Adds a token while the stages hold the newest `hold`. Returns whether a stop string appeared.
    pub fn push(
        &mut self,
        token: Token,
        text: NewText,
        is_tag: bool,
        notes: Notes,
        hold: usize,
    ) -> bool {
        let before = self.bytes.len();
        self.bytes.extend_from_slice(text.bytes);
        let end = self.bytes.len();
        let mut held_from = (self.len() + 1).saturating_sub(hold);
        let found = match_stop(&self.stop, &self.bytes, before);
        if let StopMatch::Whole { start } | StopMatch::Partial { start } = found {
            held_from = held_from.min(self.entries.partition_point(|e| e.end <= start));
        }
        if let StopMatch::Whole { start } = found {
            let is_here = |stop: &&String| self.bytes[start..].starts_with(stop.as_bytes());
            self.found_stop = self.stop.iter().find(is_here).cloned();
            self.bytes.truncate(start.max(self.released_bytes));
        }
        let notes = (notes.logprobs.is_some() || notes.step.is_some()).then(|| Arc::new(notes));
        let respelled = text.respelled;
        self.entries.push(Entry { token, is_tag, notes, respelled, end, held_from });
        matches!(found, StopMatch::Whole { .. })
    }

    /// Takes back up to `count` tokens, but none that was released. Returns how many.
    pub fn rewind(&mut self, count: usize) -> usize {
        let count = count.min(self.len() - self.released);
        self.entries.truncate(self.len() - count);
        self.bytes.truncate(self.end_of(self.len()));
        count
    }

    /// How many tokens no hold covers.
    ///
    /// A rewind within the current hold brings back the hold of the position that it returns to,
    /// so those holds count too.
    pub fn unheld(&self) -> usize {
        let held_from = self.entries.last().map_or(0, |newest| newest.held_from);
        let within_reach = &self.entries[held_from.saturating_sub(1)..];
        within_reach.iter().map(|entry| entry.held_from).min().unwrap_or(0)
    }

    /// Once all is released, for a character that was left incomplete.
    pub fn finish(&mut self, piece: &mut Piece) {
        self.decoder.finish(&mut piece.text);
    }

    /// Moves what is left of the first `count` tokens into `piece`.
    pub fn release(&mut self, count: usize, piece: &mut Piece) {
        if count <= self.released {
            return;
        }
        for entry in &mut self.entries[self.released..count] {
            let end = entry.end.min(self.bytes.len());
            let bytes = &self.bytes[self.released_bytes..end];
            self.decoder.push(bytes, &mut piece.text);
            // A tag that a stop string has cut is only text.
            if entry.is_tag && end == entry.end && piece.text.as_bytes().ends_with(bytes) {
                piece.tags.push((piece.text.len() - bytes.len()..piece.text.len(), entry.token));
            }
            self.released_bytes = end;
            piece.tokens.push(entry.token);
            let notes = entry.notes.take().map(Arc::unwrap_or_clone).unwrap_or_default();
            piece.logprobs.extend(notes.logprobs);
            piece.steps.extend(notes.step);
        }
        self.released = count;
    }

    /// The length in bytes of the first `count` tokens.
    fn end_of(&self, count: usize) -> usize {
        self.entries[..count].last().map_or(0, |entry| entry.end)
    }
}
