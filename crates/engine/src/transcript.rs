//! Turns accepted tokens into output, and decides when each is final.

use crate::text::decoder::Utf8Decoder;
use crate::text::stop::{StopMatch, match_stop};
use crate::{Piece, Step, Token, TokenLogprobs};

pub(crate) struct Transcript {
    stop: Vec<String>,
    pub found_stop: Option<String>,
    entries: Vec<Entry>,
    /// The text of all entries, cut at a stop string once one is found.
    bytes: Vec<u8>,
    released: usize,
    released_bytes: usize,
    decoder: Utf8Decoder,
}

/// What goes out with a token.
#[derive(Default)]
pub(crate) struct Notes {
    pub is_tag: bool,
    pub logprobs: Option<TokenLogprobs>,
    pub step: Option<Step>,
}

struct Entry {
    token: Token,
    notes: Notes,
    /// Where this token's text ends in `bytes`.
    end: usize,
    /// The first token that the holds covered when this one was the newest.
    held_from: usize,
}

impl Transcript {
    pub fn new(stop: Vec<String>) -> Self {
        Self {
            stop,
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

    /// Adds a token while the stages hold the newest `hold`. Returns whether a stop string appeared.
    pub fn push(&mut self, token: Token, text: &[u8], notes: Notes, hold: usize) -> bool {
        let before = self.bytes.len();
        self.bytes.extend_from_slice(text);
        let end = self.bytes.len();
        let mut held_from = (self.len() + 1).saturating_sub(hold);
        let found = match_stop(&self.stop, &self.bytes, before);
        match found {
            StopMatch::Whole { start } => {
                let is_here = |stop: &&String| self.bytes[start..].starts_with(stop.as_bytes());
                self.found_stop = self.stop.iter().find(is_here).cloned();
                self.bytes.truncate(start.max(self.released_bytes));
            }
            StopMatch::Partial { start } => {
                held_from = held_from.min(self.entries.partition_point(|e| e.end <= start));
            }
            StopMatch::None => {}
        }
        self.entries.push(Entry { token, notes, end, held_from });
        matches!(found, StopMatch::Whole { .. })
    }

    /// Takes back up to `count` tokens, but none that was released. Returns how many.
    pub fn rewind(&mut self, count: usize) -> usize {
        let count = count.min(self.len() - self.released);
        self.entries.truncate(self.len() - count);
        self.bytes.truncate(self.end_of(self.len()));
        count
    }

    /// Moves the tokens that no hold covers into `piece`.
    ///
    /// A rewind within the current hold brings back the hold of the position that it returns to,
    /// so those holds count too.
    pub fn release(&mut self, piece: &mut Piece) {
        let Some(newest) = self.entries.last() else {
            return;
        };
        let within_reach = &self.entries[newest.held_from.saturating_sub(1)..];
        let free = within_reach.iter().map(|entry| entry.held_from).min();
        self.release_until(free.unwrap_or(0), piece);
    }

    /// Moves all that is left into `piece`.
    pub fn flush(&mut self, piece: &mut Piece) {
        self.release_until(self.len(), piece);
        self.decoder.finish(&mut piece.text);
    }

    fn release_until(&mut self, count: usize, piece: &mut Piece) {
        if count <= self.released {
            return;
        }
        for entry in &mut self.entries[self.released..count] {
            let end = entry.end.min(self.bytes.len());
            let bytes = &self.bytes[self.released_bytes..end];
            self.decoder.push(bytes, &mut piece.text);
            // A tag that a stop string has cut is only text.
            if entry.notes.is_tag && end == entry.end && piece.text.as_bytes().ends_with(bytes) {
                piece.tags.push((piece.text.len() - bytes.len()..piece.text.len(), entry.token));
            }
            self.released_bytes = end;
            piece.tokens.push(entry.token);
            piece.logprobs.extend(entry.notes.logprobs.take());
            piece.steps.extend(entry.notes.step.take());
        }
        self.released = count;
    }

    /// The length in bytes of the first `count` tokens.
    fn end_of(&self, count: usize) -> usize {
        self.entries[..count].last().map_or(0, |entry| entry.end)
    }
}
