//! A job's running generations, as one stream of updates.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use logitbox_chat::{Parser, ReplyText};
use logitbox_engine::{Event, FinishReason, Generation, Piece, Summary};

use super::{Job, Prompted};
use crate::error::ApiError;
use crate::limits::{EVENT_BYTES, SHOWN_TOKENS};
use crate::metrics::label;

/// More of one sample of one prompt.
pub struct Update {
    /// Counts through each prompt's samples in turn.
    pub index: usize,
    pub seed: u64,
    pub prompt: Arc<Prompted>,
    pub is_first: bool,
    pub piece: Piece,
    /// What became certain of the reasoning, the answer and the calls.
    pub parts: ReplyText,
    /// Whether the sample has any call so far.
    pub made_calls: bool,
    /// In its last update.
    pub summary: Option<Summary>,
}

/// Dropping it cancels the job.
pub type Updates = BoxStream<'static, Result<Update, ApiError>>;

/// Waits for the end, and gives one update with the whole of each sample, in order. A call that
/// was cut short is left out.
pub async fn joined(mut updates: Updates) -> Result<Vec<Update>, ApiError> {
    let (mut samples, mut tokens, mut event_bytes) = (BTreeMap::new(), 0, 0);
    while let Some(update) = updates.try_next().await? {
        tokens += update.unforeseen_tokens();
        SHOWN_TOKENS.check(&[tokens], "stream it, or ask for fewer tokens or logprobs")?;
        let emitted = &update.piece.emitted;
        event_bytes +=
            emitted.iter().map(|event| size_of_val(event) + event.data.get().len()).sum::<usize>();
        EVENT_BYTES.check(&[event_bytes], "stream it")?;
        match samples.entry(update.index) {
            Entry::Vacant(place) => _ = place.insert(update),
            Entry::Occupied(so_far) => {
                let so_far = so_far.into_mut();
                so_far.piece.append(update.piece);
                so_far.parts.append(&update.parts);
                (so_far.summary, so_far.made_calls) = (update.summary, update.made_calls);
            }
        }
    }
    samples.values_mut().for_each(|sample| sample.parts.calls.retain(|call| call.whole.is_some()));
    Ok(samples.into_values().collect())
}

/// Those of one prompt.
pub(super) struct Samples {
    /// Before the job, whose model must outlive them.
    running: VecDeque<LiveSample>,
    job: Arc<Job>,
    prompt: Arc<Prompted>,
    first_index: usize,
    has_begun: bool,
}

struct LiveSample {
    number: usize,
    generation: Generation,
    parser: Parser,
    is_new: bool,
}

impl Samples {
    /// Of the job's prompt with this `number`. A failure of one cancels the others.
    pub fn stream(
        job: Arc<Job>,
        number: usize,
        prompt: Prompted,
        generations: Vec<Generation>,
    ) -> Updates {
        let sample = |(number, generation)| LiveSample {
            number,
            generation,
            parser: prompt.reply.parser(),
            is_new: true,
        };
        let running: VecDeque<_> = generations.into_iter().enumerate().map(sample).collect();
        let first_index = number * running.len();
        let samples =
            Self { running, job, prompt: Arc::new(prompt), first_index, has_begun: false };
        let updates =
            stream::try_unfold(samples, async |mut samples| match samples.running.len() {
                0 => Ok(None),
                _ => Ok(Some((samples.next().await?, samples))),
            });
        updates.boxed()
    }

    /// From whichever unfinished sample has one, in turns.
    async fn next(&mut self) -> Result<Update, ApiError> {
        let ready = poll_fn(|context| {
            let polls = self.running.iter_mut().map(|sample| sample.generation.poll_next(context));
            let ready = polls.enumerate().find(|(_, poll)| poll.is_ready());
            ready.map_or(Poll::Pending, |(place, poll)| poll.map(|event| (place, event)))
        });
        let (place, event) = self.job.caller.in_time(ready).await?;
        let sample = &mut self.running[place];
        let (parts, piece, summary) = match event {
            Event::Piece(piece) => (sample.parser.push(&piece), piece, None),
            Event::Finished(mut summary) => {
                // Whatever cut it, this is the one reason that keeps a client from running a call.
                if sample.parser.lacks_a_call() {
                    summary.reason = FinishReason::Length;
                }
                (sample.parser.finish(summary.reason), Piece::default(), Some(summary))
            }
            Event::Failed(error) => return Err(self.job.failed(error.into())),
        };
        let (index, seed) = (self.first_index + sample.number, self.job.seed(sample.number));
        let (prompt, is_first) = (Arc::clone(&self.prompt), std::mem::take(&mut sample.is_new));
        let made_calls = sample.parser.has_calls();
        self.running.rotate_left(place + 1);
        self.running.pop_back_if(|_| summary.is_some());
        self.record(&piece, summary.as_ref());
        Ok(Update { index, seed, prompt, is_first, piece, parts, made_calls, summary })
    }

    fn record(&mut self, piece: &Piece, summary: Option<&Summary>) {
        let Job { caller, model, .. } = &*self.job;
        let (metrics, labels) = (&caller.service.metrics, label("model", model.name()));
        metrics.generated_tokens.get_or_create(&labels).inc_by(piece.tokens.len() as u64);
        if !piece.tokens.is_empty() && !std::mem::replace(&mut self.has_begun, true) {
            metrics
                .first_token
                .get_or_create(&labels)
                .observe(caller.arrived.elapsed().as_secs_f64());
        }
        if let Some(summary @ Summary { reason: finish_reason, usage, .. }) = summary {
            metrics.finished(model.name(), summary);
            tracing::info!(
                ?finish_reason,
                usage.prompt_tokens,
                usage.generated_tokens,
                "generated"
            );
        }
    }
}
