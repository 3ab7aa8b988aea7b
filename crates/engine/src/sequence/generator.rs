//! What happens to a generation between two forward passes.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures_lite::FutureExt;
use tokio::sync::mpsc;

use super::sampler::Sampler;
use super::searcher::Searcher;
use super::{Branch, Contexts, Course, Progress};
use crate::search::Tree;
use crate::{Error, Event, FinishReason, Piece, Summary, Timings};

/// A turn sends a piece and a last event at most.
pub(super) const EVENTS_PER_TURN: usize = 2;

/// The time that one token's stages may take for the sequence to count as quick.
const QUICK_TOKEN: Duration = Duration::from_millis(2);

pub(crate) struct Generator {
    pub(super) course: Course,
    pub(super) contexts: Contexts,
    /// `None` once it has finished.
    pub(super) driver: Option<Driver>,
    /// Output that became final in this turn.
    pub(super) piece: Piece,
    pub(super) events: mpsc::Sender<Event>,
    /// Whether the last token took so long that the next turn shouldn't begin on the model's thread.
    pub is_slow: bool,
}

/// What chooses the tokens.
pub(super) enum Driver {
    Sampler(Box<Sampler>),
    Search(Box<Searcher>),
}

impl Generator {
    pub(super) fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    pub(super) fn can_send(&self) -> bool {
        self.events.capacity() >= EVENTS_PER_TURN
    }

    pub(super) fn has_caught_up(&self) -> bool {
        self.events.capacity() >= (self.events.max_capacity() - EVENTS_PER_TURN) / 2
    }

    pub(super) fn fail(&mut self, progress: &mut Progress, error: Error) {
        self.end_with(progress, Event::Failed(error));
    }

    /// Goes on from the strands' outputs, and sends what became final.
    pub(super) async fn take_turn(&mut self, progress: &mut Progress) {
        progress.begin_turn();
        let events = self.events.clone();
        let client_left = async {
            events.closed().await;
            Ok(Ok(()))
        };
        let turn = AssertUnwindSafe(self.drive(progress)).catch_unwind();
        match turn.or(client_left).await {
            Ok(Ok(())) => self.send_piece(),
            Ok(Err(error)) => self.fail(progress, error),
            Err(_) => self.fail(progress, Error::Internal("a sampling stage panicked".into())),
        }
    }

    /// Until the next pass is needed, or to the end.
    pub(super) async fn drive(&mut self, progress: &mut Progress) -> Result<(), Error> {
        let Self { course, contexts, piece, .. } = self;
        let (began, mut tokens) = (Instant::now(), 1);
        match self.driver.take() {
            Some(Driver::Sampler(mut sampler)) => {
                match progress.strands.is_empty() {
                    true => sampler.ask_for_pass(course, contexts, progress).await?,
                    false => tokens = sampler.take_turn(course, contexts, progress, piece).await?,
                }
                if sampler.branch.ending.is_some() {
                    return self.finish(sampler.branch, None, progress).await;
                }
                self.driver = Some(Driver::Sampler(sampler));
            }
            Some(Driver::Search(mut search)) => {
                tokens = search.tree.width();
                if let Some(result) = search.take_turn(course, contexts, progress, piece).await? {
                    return self.finish(result, Some(search.tree), progress).await;
                }
                self.driver = Some(Driver::Search(search));
            }
            None => {}
        }
        self.is_slow = progress.has_begun() && began.elapsed() > QUICK_TOKEN * tokens as u32;
        Ok(())
    }

    async fn finish(
        &mut self,
        mut result: Branch,
        search: Option<Tree>,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        let is_at_limit = result.ending == Some(FinishReason::Length);
        if result.ending.is_none() || (is_at_limit && !self.course.is_limit_announced) {
            result.cut_held().await?;
        }
        let reason = result.ending.unwrap_or(FinishReason::Stage);
        result.pipeline.finish(reason).await?;
        result.release(result.transcript.len(), &mut self.piece);
        result.transcript.finish(&mut self.piece);
        self.contexts.settle(&result, progress);
        progress.usage.generated_tokens = result.transcript.len();
        progress.usage.rewinds = result.rewinds.count;
        progress.usage.rewound_tokens = result.rewinds.tokens;
        let time_in_search = search.as_ref().map_or(Duration::ZERO, |tree| tree.spent);
        let tree = search.and_then(|tree| tree.into_explored(&result));
        let added_stages = result.pipeline.time_in_added_stages() + time_in_search;
        let timings = Timings { added_stages, ..progress.timings() };
        let stop_string = result.transcript.found_stop.take();
        let summary = Summary { reason, stop_string, usage: progress.usage.clone(), timings, tree };
        self.end_with(progress, Event::Finished(summary));
        Ok(())
    }

    fn send_piece(&mut self) {
        let piece = std::mem::take(&mut self.piece);
        if !piece.is_empty() {
            self.send(Event::Piece(piece));
        }
    }

    fn end_with(&mut self, progress: &mut Progress, event: Event) {
        progress.end();
        self.send_piece();
        self.send(event);
    }

    fn send(&self, event: Event) {
        // `can_send` made room before the turn, so this fails only if the client has left.
        let _ = self.events.try_send(event);
    }
}
