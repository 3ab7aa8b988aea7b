//! A generation without a search: it draws each token, and checks drafts.

use std::time::Instant;

use super::{Branch, Contexts, Course, Progress};
use crate::limits::MAX_DRAFT;
use crate::sampling::distribution::Distribution;
use crate::sampling::pipeline::give_way;
use crate::transcript::Notes;
use crate::{Error, Piece, Token};

pub(super) struct Sampler {
    pub branch: Branch,
    /// A copy of the row being sampled, if logprobs are wanted.
    raw: Vec<f32>,
    wants_drafts: bool,
}

impl Sampler {
    pub fn new(branch: Branch, wants_drafts: bool) -> Self {
        Self { branch, raw: Vec::new(), wants_drafts }
    }

    /// Runs the whole pipeline at each position, for as long as the drawn token is the guessed one.
    /// Returns how many positions that was.
    pub async fn take_turn(
        &mut self,
        course: &Course,
        contexts: &mut Contexts,
        progress: &mut Progress,
        piece: &mut Piece,
    ) -> Result<usize, Error> {
        let (began, mut kept) = (Instant::now(), 0);
        self.branch.pipeline.begin_turn(began);
        self.branch.pipeline.show(contexts.sights(0, progress));
        let own = &mut progress.strands[0];
        while let Some(token) = self.advance(&mut own.output.logits[kept], course, piece).await?
            && own.draft.get(kept) == Some(&token)
        {
            kept += 1;
            // For a pipeline without stages, which makes no call.
            give_way(began).await;
        }
        let drafted = own.draft.len();
        progress.usage.drafted_tokens += drafted;
        progress.usage.kept_draft_tokens += kept;
        self.branch.pipeline.rate_draft(drafted, kept);
        contexts.rate_draft(drafted, kept);
        self.ask_for_pass(course, contexts, progress).await?;
        Ok(kept + 1)
    }

    pub async fn ask_for_pass(
        &mut self,
        course: &Course,
        contexts: &mut Contexts,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        if self.branch.ending.is_some() {
            return Ok(());
        }
        contexts.post([(0, &self.branch, true)].into_iter(), progress);
        if !self.wants_drafts {
            return Ok(());
        }
        let length = self.branch.transcript.len();
        // The last token is drawn and never evaluated.
        let room = course.max_tokens - length - 1;
        let own = &mut progress.strands[0];
        own.draft = match course.forced.get(length..) {
            Some(forced @ [_, ..]) => forced.iter().copied().take(room.min(MAX_DRAFT)).collect(),
            _ => self.branch.pipeline.draft(room, &course.vocabulary).await?,
        };
        if own.draft.is_empty() {
            contexts.ask_for_draft(&own.tokens, room);
        }
        Ok(())
    }

    /// Samples from one row of logits. Returns the token if the sequence goes on after it.
    async fn advance(
        &mut self,
        logits: &mut Vec<f32>,
        course: &Course,
        piece: &mut Piece,
    ) -> Result<Option<Token>, Error> {
        if course.logprobs.is_some() {
            self.raw.clone_from(logits);
        }
        let forced = course.forced_at(self.branch.transcript.len());
        let (token, step) = self.branch.pipeline.sample(logits, forced, course.inspect).await?;
        let logprobs = course.logprobs.map(|top| Distribution::new(&self.raw).logprobs(token, top));
        let stands = self.branch.accept(token, Notes { logprobs, step }, course).await?;
        if !stands || self.branch.ending.is_some() {
            return Ok(None);
        }
        self.branch.release(self.branch.transcript.unheld(), piece);
        Ok(Some(token))
    }
}
