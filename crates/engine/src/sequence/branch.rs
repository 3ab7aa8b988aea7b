//! One way that a generation goes: its stages and its tokens. Without a search there is just one.

use std::collections::HashSet;
use std::sync::Arc;

use crate::sampling::pipeline::Pipeline;
use crate::transcript::{Notes, Transcript};
use crate::{Error, FinishReason, Piece, Token, Verdict, Vocabulary};

/// What holds for all branches of a generation.
pub(crate) struct Course {
    pub vocabulary: Arc<Vocabulary>,
    pub forced: Vec<Token>,
    pub stop_tokens: HashSet<Token>,
    pub max_tokens: usize,
    /// False if a companion's window has lowered it since the stages started.
    pub is_limit_announced: bool,
    pub logprobs: Option<usize>,
    pub inspect: Option<usize>,
    /// Of the request's first sample.
    pub first_seed: u64,
}

pub(crate) struct Branch {
    pub pipeline: Pipeline,
    pub transcript: Transcript,
    pub ending: Option<FinishReason>,
}

impl Course {
    pub fn forced_at(&self, position: usize) -> Option<Token> {
        self.forced.get(position).copied()
    }

    pub fn seed_of(&self, sample: usize) -> u64 {
        self.first_seed.wrapping_add(sample as u64)
    }
}

impl Branch {
    /// Returns whether the token stands. If not, a stage has taken it back, and maybe more.
    pub async fn accept(
        &mut self,
        token: Token,
        notes: Notes,
        course: &Course,
    ) -> Result<bool, Error> {
        let verdict = self.pipeline.accept(token).await?;
        if let Verdict::Rewind(count) = verdict {
            // Only the pipeline has seen the newest.
            let earlier = self.transcript.rewind(count - 1);
            return self.pipeline.rewind(earlier + 1).await.map(|()| false);
        }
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
        Ok(Self { pipeline, transcript, ending: self.ending })
    }

    /// Moves its first `count` tokens into `piece`, with what the stages emitted for them.
    pub fn release(&mut self, count: usize, piece: &mut Piece) {
        self.transcript.release(count, piece);
        piece.emitted.extend(self.pipeline.take_emitted(self.transcript.released()));
    }
}
