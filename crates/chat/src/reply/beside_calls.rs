//! Keeps a stage out of tool calls, so that a schema for the answer leaves the model free to call a tool.

use std::sync::Arc;

use logitbox_calls::{Letter, Reader};
use logitbox_engine::{Logits, Stage, StageError, Token, Verdict, Vocabulary, Work};

use super::wrapping::{forward_to_inner, is_banned, merge};

pub(super) struct BesideCalls {
    inner: Box<dyn Stage>,
    vocabulary: Arc<Vocabulary>,
    /// After the prompt, then after each generated token: the reader, and whether the inner stage got that token.
    frames: Vec<(Reader, bool)>,
    /// The tokens of the last step that only a call could begin with.
    toward_call: Vec<Token>,
}

impl BesideCalls {
    pub fn new(inner: Box<dyn Stage>, reader: Reader, vocabulary: &Arc<Vocabulary>) -> Self {
        Self {
            inner,
            vocabulary: Arc::clone(vocabulary),
            frames: vec![(reader, true)],
            toward_call: Vec::new(),
        }
    }

    fn reader(&self) -> &Reader {
        &self.frames[self.frames.len() - 1].0
    }

    fn is_inner_done(&self) -> bool {
        self.reader().has_begun_calls() || !self.frames[self.frames.len() - 1].1
    }

    fn letters(&self, token: Token) -> impl Iterator<Item = Letter> {
        let text = self.vocabulary.text(token);
        text.iter()
            .map(|&byte| Letter::Byte(byte))
            .chain(text.is_empty().then_some(Letter::Control(token)))
    }

    /// Those that go on with a trigger, or complete one.
    fn trigger_tokens(&self) -> Vec<Token> {
        let triggers = self.reader().triggers();
        let follows = |&token: &Token| {
            triggers
                .iter()
                .any(|rest| self.letters(token).zip(*rest).all(|(letter, own)| letter == *own))
        };
        if triggers.is_empty() {
            Vec::new()
        } else {
            self.vocabulary.tokens().filter(follows).collect()
        }
    }

    async fn step_beside(
        &mut self,
        mut free: Vec<Token>,
        logits: &mut Logits,
    ) -> Result<(), StageError> {
        let mut own = logits.clone();
        match self.is_inner_done() {
            true => own.keep_only([])?,
            false => self.inner.step(&mut own).outcome().await?,
        }
        free.retain(|&token| is_banned(&own, token));
        merge(&own, &free, logits)?;
        self.toward_call = free;
        Ok(())
    }
}

impl Stage for BesideCalls {
    forward_to_inner!();

    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::later(async {
            let inner = self.inner.fork().outcome().await?;
            let (frames, toward_call) = (self.frames.clone(), self.toward_call.clone());
            let vocabulary = Arc::clone(&self.vocabulary);
            Ok(Box::new(Self { inner, vocabulary, frames, toward_call }) as _)
        })
    }

    fn draft(&mut self) -> Work<'_, Vec<Token>> {
        if self.is_inner_done() { Work::done(Vec::new()) } else { self.inner.draft() }
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        self.toward_call.clear();
        if self.reader().has_begun_calls() {
            return Work::done(());
        }
        match self.trigger_tokens() {
            free if free.is_empty() && !self.is_inner_done() => self.inner.step(logits),
            free => Work::later(self.step_beside(free, logits)),
        }
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        let mut reader = self.reader().clone();
        // The plugin `tools` takes back a token that can't be read.
        _ = self.letters(token).try_for_each(|letter| reader.read(letter, &mut drop));
        let is_given = !self.is_inner_done() && !self.toward_call.contains(&token);
        self.frames.push((reader, is_given));
        if is_given { self.inner.accept(token) } else { Work::done(Verdict::Proceed { hold: 0 }) }
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        match self
            .frames
            .drain(self.frames.len() - count..)
            .filter(|(_, is_given)| *is_given)
            .count()
        {
            0 => Work::done(()),
            given => self.inner.rewind(given),
        }
    }
}
