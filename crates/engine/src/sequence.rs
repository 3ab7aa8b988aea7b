//! One generation in flight: what happens to it between two forward passes.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::{FutureExt, future};
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::limits::EVENT_BACKLOG;
use crate::sampling::distribution::Distribution;
use crate::sampling::pipeline::Pipeline;
use crate::transcript::Transcript;
use crate::{
    Error, Event, FinishReason, Piece, Request, Summary, Timings, Token, Usage, Verdict, Vocabulary,
};

/// A turn sends a piece and a last event at most.
const EVENTS_PER_TURN: usize = 2;

pub(crate) struct Sequence {
    /// The prompt, then the generated tokens.
    pub tokens: Vec<Token>,
    /// The model's logits after `tokens`, which the scheduler writes before a turn.
    pub logits: Vec<f32>,
    pub cache: bool,
    pub owner: Option<String>,
    pub usage: Usage,
    /// How long the last turn took.
    pub last_turn: Duration,
    /// The sequence's place among those that the engine takes at once.
    pub admission: Option<OwnedSemaphorePermit>,
    pipeline: Pipeline,
    transcript: Transcript,
    vocabulary: Arc<Vocabulary>,
    max_tokens: usize,
    logprobs: Option<usize>,
    events: mpsc::Sender<Event>,
    over: bool,
    queued: Instant,
    seated: Option<Instant>,
    first_logits: Option<Instant>,
}

impl Sequence {
    /// Checks the request and starts its stages, which can take a while. `prompt` is its context.
    pub fn start(
        request: Request,
        prompt: Vec<Token>,
        vocabulary: &Arc<Vocabulary>,
        window: usize,
    ) -> Result<(Box<Self>, mpsc::Receiver<Event>), Error> {
        request.check_limits()?;
        if prompt.is_empty() {
            let message = "it is empty, and the model needs a token to continue from";
            return Err(Error::invalid("prompt", message));
        }
        let Some(room) = window.checked_sub(prompt.len()) else {
            let prompt = prompt.len();
            return Err(Error::ContextOverflow { prompt, window });
        };
        let max_tokens = request.max_tokens.min(room);
        let stages = request.sampling.stages(request.stages, vocabulary)?;
        let pipeline = Pipeline::start(stages, &prompt, max_tokens, request.seed);
        let pipeline = future::block_on(pipeline)?;
        let (events, receiver) = mpsc::channel(EVENT_BACKLOG + EVENTS_PER_TURN);
        let mut sequence = Box::new(Self {
            usage: Usage { prompt_tokens: prompt.len(), ..Usage::default() },
            tokens: prompt,
            logits: Vec::new(),
            cache: request.cache,
            owner: request.owner,
            last_turn: Duration::ZERO,
            admission: None,
            pipeline,
            transcript: Transcript::new(request.stop),
            vocabulary: Arc::clone(vocabulary),
            max_tokens,
            logprobs: request.logprobs,
            events,
            over: false,
            queued: Instant::now(),
            seated: None,
            first_logits: None,
        });
        if max_tokens == 0 {
            future::block_on(sequence.finish(FinishReason::Length))?;
        }
        Ok((sequence, receiver))
    }

    /// Finished, failed, or left by its client.
    pub fn is_over(&self) -> bool {
        self.over || self.events.is_closed()
    }

    /// False while the client is too far behind in reading.
    pub fn can_send(&self) -> bool {
        self.events.capacity() >= EVENTS_PER_TURN
    }

    pub fn seat(&mut self, cached_tokens: usize) {
        self.usage.cached_tokens = cached_tokens;
        self.seated = Some(Instant::now());
    }

    pub fn fail(&mut self, error: Error) {
        self.end_with(Event::Failed(error));
    }

    /// Samples from `logits`, and sends what became final.
    pub async fn take_turn(mut self: Box<Self>) -> Box<Self> {
        let began = Instant::now();
        self.first_logits.get_or_insert(began);
        let events = self.events.clone();
        let client_left = async {
            events.closed().await;
            Ok(Ok(()))
        };
        let turn = AssertUnwindSafe(self.advance()).catch_unwind();
        match turn.or(client_left).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.fail(error),
            Err(_) => self.fail(Error::Internal("a sampling stage panicked".into())),
        }
        self.last_turn = began.elapsed();
        self
    }

    async fn advance(&mut self) -> Result<(), Error> {
        let token = self.pipeline.sample(&self.logits).await?;
        let verdict = self.pipeline.accept(token).await?;
        let hold = match verdict {
            Verdict::Rewind(count) => return self.rewind(count).await,
            Verdict::Proceed { hold } => hold,
            Verdict::Stop => 0,
        };
        let logprobs = self.logprobs;
        let logprobs = logprobs.map(|top| Distribution::new(&self.logits).logprobs(token, top));
        let text = self.vocabulary.text(token);
        let found_stop = self.transcript.push(token, text, logprobs, hold);
        self.tokens.push(token);

        let endings = [
            (self.vocabulary.is_end(token), FinishReason::EndToken),
            (found_stop, FinishReason::StopString),
            (verdict == Verdict::Stop, FinishReason::Stage),
            (self.transcript.len() >= self.max_tokens, FinishReason::Length),
        ];
        match endings.into_iter().find(|(applies, _)| *applies) {
            Some((_, reason)) => self.finish(reason).await?,
            None => self.send_piece(Transcript::release),
        }
        Ok(())
    }

    /// `count` includes the token just drawn, which only the pipeline has seen.
    async fn rewind(&mut self, count: usize) -> Result<(), Error> {
        let earlier = self.transcript.rewind(count - 1);
        self.tokens.truncate(self.tokens.len() - earlier);
        self.pipeline.rewind(earlier + 1).await
    }

    async fn finish(&mut self, reason: FinishReason) -> Result<(), Error> {
        self.pipeline.finish(reason).await?;
        self.send_piece(Transcript::flush);
        self.usage.generated_tokens = self.transcript.len();
        let now = Instant::now();
        let seated = self.seated.unwrap_or(now);
        let first_logits = self.first_logits.unwrap_or(now);
        self.end_with(Event::Finished(Summary {
            reason,
            usage: self.usage.clone(),
            timings: Timings {
                queue: seated - self.queued,
                prompt: first_logits - seated,
                generate: now - first_logits,
                stages: self.pipeline.time_per_stage(),
            },
        }));
        Ok(())
    }

    fn send_piece(&mut self, fill: fn(&mut Transcript, &mut Piece)) {
        let mut piece = Piece::default();
        fill(&mut self.transcript, &mut piece);
        piece.emitted = self.pipeline.take_emitted(self.transcript.released());
        if !piece.is_empty() {
            self.send(Event::Piece(piece));
        }
    }

    fn end_with(&mut self, event: Event) {
        // First, so that a client's next request never finds this one still counted.
        self.admission = None;
        self.over = true;
        self.send(event);
    }

    fn send(&self, event: Event) {
        // `can_send` made room before the turn, so this fails only if the client has left.
        let _ = self.events.try_send(event);
    }
}
