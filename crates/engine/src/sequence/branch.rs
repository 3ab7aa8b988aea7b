//! One way that a generation goes: its stages and its tokens. Without a search there is just one.

use std::collections::HashSet;
use std::sync::Arc;

use super::rewinds::Rewinds;
use crate::sampling::pipeline::{Pipeline, Ruling};
use crate::transcript::{Notes, Transcript};
use crate::{
    Distribution, Error, FinishReason, Inspection, Piece, Rewind, Token, Verdict, Vocabulary,
};

/// What holds for all branches of a generation.
pub(crate) struct Course {
    pub vocabulary: Arc<Vocabulary>,
    pub forced: Vec<Token>,
    pub stop_tokens: HashSet<Token>,
    pub max_tokens: usize,
    /// False if a companion's window has lowered it since the stages started.
    pub is_limit_announced: bool,
    pub logprobs: Option<usize>,
    pub inspect: Option<Inspection>,
    /// Of the request's first sample.
    pub first_seed: u64,
}

pub(crate) struct Branch {
    pub pipeline: Pipeline,
    pub transcript: Transcript,
    pub ending: Option<FinishReason>,
    pub rewinds: Rewinds,
    /// The tokens that a policy held or wanted back at the last verdict, which nothing may show.
    pub in_doubt: usize,
}

impl Course {
    pub fn forced_at(&self, position: usize) -> Option<Token> {
        self.forced.get(position).copied()
    }

    /// How many to show after each stage, if any are.
    pub fn candidates(&self) -> Option<usize> {
        self.inspect.map(|inspect| inspect.candidates)
    }

    pub fn seed_of(&self, sample: usize) -> u64 {
        self.first_seed.wrapping_add(sample as u64)
    }
}

impl Branch {
    pub fn new(pipeline: Pipeline, transcript: Transcript, ending: Option<FinishReason>) -> Self {
        Self { pipeline, transcript, ending, rewinds: Rewinds::default(), in_doubt: 0 }
    }

    /// Runs the stages on one row of logits, which it empties, and draws a token unless one is `forced`.
    /// `raw` is a buffer for the copy that logprobs need. The caller keeps it, so that no fork has one.
    pub async fn draw(
        &mut self,
        logits: &mut Vec<f32>,
        raw: &mut Vec<f32>,
        forced: Option<Token>,
        course: &Course,
    ) -> Result<(Token, Notes), Error> {
        if course.logprobs.is_some() {
            raw.clone_from(logits);
        }
        let (token, step) = self.pipeline.sample(logits, forced, course.candidates()).await?;
        let logprobs = course.logprobs.map(|top| Distribution::new(raw).logprobs(token, top));
        Ok((token, Notes { logprobs, step }))
    }

    /// Returns whether the token stands. If not, a stage has taken it back, and maybe more.
    pub async fn accept(
        &mut self,
        token: Token,
        mut notes: Notes,
        course: &Course,
    ) -> Result<bool, Error> {
        let Ruling { verdict, winner, in_doubt } = self.pipeline.accept(token).await?;
        self.in_doubt = in_doubt;
        if let Verdict::Rewind(count) = verdict {
            return self.rewind(count, winner, notes, course).await.map(|()| false);
        }
        notes.step.iter_mut().for_each(|step| self.rewinds.show_in(step));
        let (vocabulary, is_stop_token) = (&course.vocabulary, course.stop_tokens.contains(&token));
        let text = if is_stop_token { &[] } else { vocabulary.text(token) };
        let text = self.transcript.beyond_prompt(text).ok_or_else(|| self.pipeline.unhealed())?;
        let is_tag = vocabulary.is_tag(token) && !self.transcript.is_in_prompt();
        let found_stop = self.transcript.push(token, text, is_tag, notes, verdict.hold());
        let endings = [
            (vocabulary.is_end(token), FinishReason::EndToken),
            (found_stop || is_stop_token, FinishReason::StopString),
            (verdict == Verdict::Stop, FinishReason::Stage),
            (self.transcript.len() >= course.max_tokens, FinishReason::Length),
        ];
        self.ending = endings.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason);
        Ok(true)
    }

    /// As the stage `by` asked. `count` includes the `newest` token, which only the pipeline has seen.
    async fn rewind(
        &mut self,
        count: usize,
        by: usize,
        newest: Notes,
        course: &Course,
    ) -> Result<(), Error> {
        let is_shown = course.inspect.is_some_and(|inspect| inspect.rewinds);
        let steps = is_shown
            .then(|| self.transcript.newest_steps(count - 1).cloned().chain(newest.step).collect());
        let count = self.transcript.rewind(count - 1) + 1;
        self.rewinds.count += 1;
        self.rewinds.tokens += count;
        if let Some(steps) = steps {
            let (by, position) = (self.pipeline.name_of(by).to_owned(), self.transcript.len() + 1);
            self.rewinds.keep(Rewind { by, position, count, steps }, self.in_doubt)?;
        }
        self.pipeline.rewind(count).await
    }

    /// Takes back tokens that weren't released.
    pub async fn cut(&mut self, count: usize) -> Result<(), Error> {
        self.pipeline.rewind(self.transcript.rewind(count)).await
    }

    /// For an end that no stage could see coming, so that none has had its say on what it holds.
    pub async fn cut_held(&mut self) -> Result<(), Error> {
        loop {
            let transcript = &self.transcript;
            match transcript.len() - transcript.unheld().max(transcript.released()) {
                0 => return Ok(()),
                held => self.cut(held).await?,
            }
        }
    }

    pub async fn fork(&mut self) -> Result<Self, Error> {
        let (pipeline, transcript) = (self.pipeline.fork().await?, self.transcript.clone());
        Ok(Self { pipeline, transcript, rewinds: self.rewinds.clone(), ..*self })
    }

    /// Call it after `accept`. Releases what no hold covers, and returns whether the branch goes on
    /// from that token.
    pub fn go_on(&mut self, stands: bool, piece: &mut Piece) -> bool {
        let goes_on = stands && self.ending.is_none();
        if goes_on {
            self.release(self.transcript.unheld(), piece);
        }
        goes_on
    }

    /// Moves its first `count` tokens into `piece`, with what the stages emitted for them.
    pub fn release(&mut self, count: usize, piece: &mut Piece) {
        self.transcript.release(count, piece);
        piece.emitted.extend(self.pipeline.take_emitted(self.transcript.released()));
    }
}
