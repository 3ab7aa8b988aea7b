//! A request's running generations, as one stream of events.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use logitbox_engine::{Event, Generation, Piece, Summary};

use super::{Caller, Lease};
use crate::error::{ApiError, Code};
use crate::metrics::{Metrics, label};

/// Dropping it cancels them.
pub struct Samples {
    /// Each unfinished sample with its index.
    running: VecDeque<(usize, Generation)>,
    pub model: Lease,
    caller: Caller,
    record: Record,
    has_begun: bool,
}

/// More of one sample.
pub struct Update {
    pub index: usize,
    pub piece: Piece,
    /// In its last update.
    pub summary: Option<Summary>,
}

/// Where a request's numbers go.
pub(super) struct Record {
    pub metrics: Arc<Metrics>,
    /// Each stage's name, with its plugin's. A client chooses the first.
    pub plugins: Vec<(String, String)>,
}

impl Record {
    pub fn failure(&self, error: &ApiError) {
        if let (Code::PluginFailed, Some(stage)) = (error.code, &error.plugin)
            && let Some((_, plugin)) = self.plugins.iter().find(|(name, _)| name == stage)
        {
            tracing::warn!(plugin, "a plugin failed");
            self.metrics.plugin_failures.get_or_create(&label("plugin", plugin)).inc();
        }
    }
}

impl Samples {
    pub(super) fn new(
        generations: Vec<Generation>,
        model: Lease,
        caller: Caller,
        record: Record,
    ) -> Self {
        let running = generations.into_iter().enumerate().collect();
        Self { running, model, caller, record, has_begun: false }
    }

    pub fn unfinished(&self) -> usize {
        self.running.len()
    }

    /// From whichever unfinished sample has one, in turns. A failure cancels the others.
    pub async fn next(&mut self) -> Result<Update, ApiError> {
        self.try_next().await.inspect_err(|_| self.running.clear())
    }

    async fn try_next(&mut self) -> Result<Update, ApiError> {
        let ready = poll_fn(|context| {
            let polls = self.running.iter_mut().map(|(_, sample)| sample.poll_next(context));
            let ready = polls.enumerate().find(|(_, poll)| poll.is_ready());
            ready.map_or(Poll::Pending, |(place, poll)| poll.map(|event| (place, event)))
        });
        let (place, event) = self.caller.in_time(ready).await?;
        let index = self.running[place].0;
        self.running.rotate_left(place + 1);
        match event {
            Event::Piece(piece) => {
                self.count(&piece);
                Ok(Update { index, piece, summary: None })
            }
            Event::Finished(summary) => {
                self.running.pop_back();
                self.record.metrics.finished(self.model.name(), &summary);
                let (finish_reason, usage) = (summary.reason, &summary.usage);
                tracing::info!(
                    ?finish_reason,
                    usage.prompt_tokens,
                    usage.generated_tokens,
                    "generated"
                );
                Ok(Update { index, piece: Piece::default(), summary: Some(summary) })
            }
            Event::Failed(error) => {
                Err(error.into()).inspect_err(|error| self.record.failure(error))
            }
        }
    }

    fn count(&mut self, piece: &Piece) {
        let (metrics, model) = (&self.record.metrics, label("model", self.model.name()));
        metrics.generated_tokens.get_or_create(&model).inc_by(piece.tokens.len() as u64);
        if !piece.tokens.is_empty() && !std::mem::replace(&mut self.has_begun, true) {
            let waited = self.caller.arrived.elapsed();
            metrics.first_token.get_or_create(&model).observe(waited.as_secs_f64());
        }
    }
}
