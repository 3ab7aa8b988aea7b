//! A request's running generations, as one stream of events.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::Poll;

use logitbox_engine::{Event, Generation, Piece, Summary};

use super::Lease;
use crate::error::ApiError;

/// Dropping it cancels them.
pub struct Samples {
    /// Each unfinished sample with its index.
    running: VecDeque<(usize, Generation)>,
    pub model: Lease,
}

/// More of one sample.
pub struct Update {
    pub index: usize,
    pub piece: Piece,
    /// In its last update.
    pub summary: Option<Summary>,
}

impl Samples {
    pub(super) fn new(generations: Vec<Generation>, model: Lease) -> Self {
        Self { running: generations.into_iter().enumerate().collect(), model }
    }

    pub fn unfinished(&self) -> usize {
        self.running.len()
    }

    /// From whichever unfinished sample has one, in turns. A failure cancels the others.
    pub async fn next(&mut self) -> Result<Update, ApiError> {
        let (place, event) = poll_fn(|context| {
            let polls = self.running.iter_mut().map(|(_, sample)| sample.poll_next(context));
            let ready = polls.enumerate().find(|(_, poll)| poll.is_ready());
            ready.map_or(Poll::Pending, |(place, poll)| poll.map(|event| (place, event)))
        })
        .await;
        let index = self.running[place].0;
        self.running.rotate_left(place + 1);
        match event {
            Event::Piece(piece) => Ok(Update { index, piece, summary: None }),
            Event::Finished(summary) => {
                self.running.pop_back();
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
                self.running.clear();
                Err(error.into())
            }
        }
    }
}
