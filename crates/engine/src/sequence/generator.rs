//! What happens to a generation between two forward passes.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::{FutureExt, future};
use tokio::sync::mpsc;

use super::{Origin, Progress, Sequence, Task};
use crate::limits::{EVENT_BACKLOG, MAX_DRAFT};
use crate::sampling::distribution::Distribution;
use crate::sampling::pipeline::{Pipeline, give_way};
use crate::sampling::settings::with_policy;
use crate::starts::STARTS;
use crate::transcript::{Notes, Transcript};
use crate::{
    Error, Event, FinishReason, Piece, Request, Summary, Timings, Token, Verdict, Vocabulary,
};

/// A turn sends a piece and a last event at most.
const EVENTS_PER_TURN: usize = 2;

/// The time that one token's stages may take for the sequence to count as quick.
const QUICK_TOKEN: Duration = Duration::from_millis(2);

pub(crate) struct Generator {
    /// The logits after the tokens and after each token of the draft. Further rows are empty.
    logits: Vec<Vec<f32>>,
    /// A copy of the row being sampled, if logprobs are wanted.
    raw: Vec<f32>,
    /// Whether the last token took so long that the next turn shouldn't begin on the model's thread.
    pub is_slow: bool,
    pipeline: Pipeline,
    transcript: Transcript,
    vocabulary: Arc<Vocabulary>,
    /// Output that became final in this turn.
    piece: Piece,
    forced: Vec<Token>,
    stop_tokens: HashSet<Token>,
    wants_drafts: bool,
    max_tokens: usize,
    logprobs: Option<usize>,
    inspect: Option<usize>,
    events: mpsc::Sender<Event>,
}

impl Generator {
    /// Checks the request and starts its stages, which can take a while.
    pub fn start(
        request: Request,
        origin: Origin,
        vocabulary: &Arc<Vocabulary>,
        window: usize,
    ) -> Result<(Box<Sequence>, mpsc::Receiver<Event>), Error> {
        request.check(vocabulary)?;
        let window = if request.needs_no_pass() { usize::MAX } else { window };
        let mut progress = Progress::new(request.prompt, origin, request.cache, window)?;
        progress.claim.key.variant = request.variant;
        let prompt = &progress.tokens;
        if prompt.len() + request.forced.len() > window {
            return Err(Error::ContextOverflow {
                prompt: prompt.len() + request.forced.len(),
                window,
            });
        }
        let max_tokens = request.max_tokens.min(window - prompt.len());
        let stages = request.sampling.stages(request.stages, request.temperature, vocabulary)?;
        let stages = with_policy(stages, request.policy)?;
        let wait_for_turn = || {
            let permit = STARTS.wait_for_turn(&progress.origin);
            (request.is_wanted)().then_some(permit).ok_or(Error::Cancelled)
        };
        let pipeline = Pipeline::start(stages, prompt, max_tokens, request.seed, wait_for_turn);
        let mut pipeline = future::block_on(pipeline)?;
        pipeline.suppress(vocabulary.suppressed());
        let (events, receiver) = mpsc::channel(EVENT_BACKLOG + EVENTS_PER_TURN);
        let mut generator = Box::new(Self {
            logits: Vec::new(),
            raw: Vec::new(),
            is_slow: false,
            pipeline,
            transcript: Transcript::new(request.stop),
            vocabulary: Arc::clone(vocabulary),
            piece: Piece::default(),
            forced: request.forced,
            stop_tokens: request.stop_tokens.into_iter().collect(),
            wants_drafts: request.draft,
            max_tokens,
            logprobs: request.logprobs,
            inspect: request.inspect,
            events,
        });
        // The time that the stages took to start is not time in the queue.
        progress.queued = Instant::now();
        if max_tokens == 0 {
            future::block_on(generator.finish(&mut progress, FinishReason::Length))?;
        } else {
            future::block_on(generator.ask_for_draft(&mut progress))?;
        }
        Ok((Box::new(Sequence { progress, task: Task::Generate(generator) }), receiver))
    }

    /// Copies a pass's logits for the next turn, which may outlast the next pass.
    pub fn receive<'a>(&mut self, rows: impl Iterator<Item = &'a [f32]>) {
        self.logits.iter_mut().for_each(Vec::clear);
        for (index, row) in rows.enumerate() {
            match self.logits.get_mut(index) {
                Some(buffer) => buffer.extend_from_slice(row),
                None => self.logits.push(row.to_vec()),
            }
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.events.is_closed()
    }

    pub(super) fn can_send(&self) -> bool {
        self.events.capacity() >= EVENTS_PER_TURN
    }

    pub(super) fn has_caught_up(&self) -> bool {
        self.events.capacity() >= EVENT_BACKLOG / 2
    }

    pub(super) fn fail(&mut self, progress: &mut Progress, error: Error) {
        self.end_with(progress, Event::Failed(error));
    }

    /// Samples from `logits`, and sends what became final.
    pub(super) async fn take_turn(&mut self, progress: &mut Progress) {
        progress.begin_turn();
        let events = self.events.clone();
        let client_left = async {
            events.closed().await;
            Ok(Ok(()))
        };
        let turn = AssertUnwindSafe(self.follow_draft(progress)).catch_unwind();
        match turn.or(client_left).await {
            Ok(Ok(())) => self.send_piece(),
            Ok(Err(error)) => self.fail(progress, error),
            Err(_) => self.fail(progress, Error::Internal("a sampling stage panicked".into())),
        }
    }

    /// Runs the whole pipeline at each position, for as long as the drawn token is the guessed one.
    async fn follow_draft(&mut self, progress: &mut Progress) -> Result<(), Error> {
        let began = self.pipeline.begin_turn();
        let mut kept = 0;
        progress.usage.drafted_tokens += progress.draft.len();
        while let Some(token) = self.advance(progress, kept).await?
            && progress.draft.get(kept) == Some(&token)
        {
            kept += 1;
            progress.usage.kept_draft_tokens += 1;
            // For a pipeline without stages, which makes no call.
            give_way(began).await;
        }
        self.pipeline.rate_draft(progress.draft.len(), kept);
        self.ask_for_draft(progress).await?;
        self.is_slow = began.elapsed() > QUICK_TOKEN * (kept as u32 + 1);
        Ok(())
    }

    async fn ask_for_draft(&mut self, progress: &mut Progress) -> Result<(), Error> {
        if !self.wants_drafts || progress.over {
            return Ok(());
        }
        // The last token is drawn and never evaluated.
        let room = self.max_tokens - self.transcript.len() - 1;
        progress.draft = match self.forced.get(self.transcript.len()..) {
            Some(forced @ [_, ..]) => forced.iter().copied().take(room.min(MAX_DRAFT)).collect(),
            _ => self.pipeline.draft(room, &self.vocabulary).await?,
        };
        Ok(())
    }

    /// Samples from one row of `logits`. Returns the token if the sequence goes on after it.
    async fn advance(
        &mut self,
        progress: &mut Progress,
        row: usize,
    ) -> Result<Option<Token>, Error> {
        let logits = &mut self.logits[row];
        if self.logprobs.is_some() {
            self.raw.clone_from(logits);
        }
        let forced = self.forced.get(self.transcript.len()).copied();
        let (token, step) = self.pipeline.sample(logits, forced, self.inspect).await?;
        let verdict = self.pipeline.accept(token).await?;
        let hold = match verdict {
            Verdict::Rewind(count) => return self.rewind(progress, count).await.map(|()| None),
            Verdict::Proceed { hold } => hold,
            Verdict::Stop => 0,
        };
        let logprobs = self.logprobs.map(|top| Distribution::new(&self.raw).logprobs(token, top));
        let is_stop_token = self.stop_tokens.contains(&token);
        let text = if is_stop_token { &[] } else { self.vocabulary.text(token) };
        let notes = Notes { is_tag: self.vocabulary.is_tag(token), logprobs, step };
        let found_stop = self.transcript.push(token, text, notes, hold);
        progress.tokens.push(token);

        let endings = [
            (self.vocabulary.is_end(token), FinishReason::EndToken),
            (found_stop || is_stop_token, FinishReason::StopString),
            (verdict == Verdict::Stop, FinishReason::Stage),
            (self.transcript.len() >= self.max_tokens, FinishReason::Length),
        ];
        if let Some((_, reason)) = endings.into_iter().find(|(applies, _)| *applies) {
            return self.finish(progress, reason).await.map(|()| None);
        }
        self.collect(Transcript::release);
        Ok(Some(token))
    }

    /// `count` includes the token just drawn, which only the pipeline has seen.
    async fn rewind(&mut self, progress: &mut Progress, count: usize) -> Result<(), Error> {
        let earlier = self.transcript.rewind(count - 1);
        progress.tokens.truncate(progress.tokens.len() - earlier);
        self.pipeline.rewind(earlier + 1).await
    }

    async fn finish(&mut self, progress: &mut Progress, reason: FinishReason) -> Result<(), Error> {
        self.pipeline.finish(reason).await?;
        self.collect(Transcript::flush);
        progress.usage.generated_tokens = self.transcript.len();
        let timings =
            Timings { added_stages: self.pipeline.time_in_added_stages(), ..progress.timings() };
        let stop_string = self.transcript.found_stop.take();
        let summary = Summary { reason, stop_string, usage: progress.usage.clone(), timings };
        self.end_with(progress, Event::Finished(summary));
        Ok(())
    }

    fn collect(&mut self, release: fn(&mut Transcript, &mut Piece)) {
        release(&mut self.transcript, &mut self.piece);
        self.piece.emitted.extend(self.pipeline.take_emitted(self.transcript.released()));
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
