//! A generation without a search: it draws each token, and checks drafts.

use std::time::Instant;

use super::replay::{Replay, departure};
use super::{Branch, Contexts, Course, Progress};
use crate::limits::MAX_DRAFT;
use crate::sampling::pipeline::give_way;
use crate::{Error, Piece, Sights, Token};

pub(super) struct Sampler {
    pub branch: Branch,
    /// Native stages take nothing back, so with those alone a token is simply forced.
    replay: Option<Replay>,
    wants_drafts: bool,
    /// For `Branch::draw`.
    raw: Vec<f32>,
}

impl Sampler {
    pub fn new(branch: Branch, wants_drafts: bool) -> Self {
        let replay = branch.pipeline.has_added_stages().then(Replay::default);
        Self { branch, replay, wants_drafts, raw: Vec::new() }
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
        let sights = contexts.sights(0, progress);
        self.branch.pipeline.show(sights.clone());
        let own = &mut progress.strands[0];
        while let Some(token) =
            self.advance(&mut own.output.logits[kept], &sights, course, piece).await?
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
            Some(forced @ [_, ..]) if departure(&self.branch, course).is_none() => {
                forced.iter().copied().take(room.min(MAX_DRAFT)).collect()
            }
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
        sights: &[Sights],
        course: &Course,
        piece: &mut Piece,
    ) -> Result<Option<Token>, Error> {
        let branch = &mut self.branch;
        if let Some(replay) = &mut self.replay
            && !replay.is_over(branch, course)
        {
            return replay.advance(branch, logits, sights, course, piece).await;
        }
        let forced = course.forced_at(branch.transcript.len());
        let (token, notes) = branch.draw(logits, &mut self.raw, forced, course).await?;
        let stands = branch.accept(token, notes, course).await?;
        Ok(branch.go_on(stands, piece).then_some(token))
    }
}
