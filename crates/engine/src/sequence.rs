//! One generation in flight: what happens to it between two forward passes.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::{FutureExt, future};
use tokio::sync::mpsc;

use crate::admission::Places;
use crate::limits::EVENT_BACKLOG;
use crate::sampling::distribution::Distribution;
use crate::sampling::pipeline::Pipeline;
use crate::transcript::Transcript;
use crate::{
    Error, Event, FinishReason, Piece, Request, Summary, Timings, Token, Usage, Verdict, Vocabulary,
};

/// A turn sends a piece and a last event at most.
const EVENTS_PER_TURN: usize = 2;

/// A turn yields after this long, so that the scheduler can move it off its thread.
const QUICK_TURN: Duration = Duration::from_millis(5);

/// The time that one token's stages may take for the sequence to count as quick.
const QUICK_TOKEN: Duration = Duration::from_millis(2);

/// Where a sequence comes from. Samples of one request have the same origin.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Origin {
    pub owner: Option<String>,
    pub request: u64,
}

pub(crate) struct Sequence {
    /// The prompt, then the generated tokens.
    pub tokens: Vec<Token>,
    /// A guess at what follows `tokens`. The scheduler cuts it to what it evaluates.
    pub draft: Vec<Token>,
    /// The logits after `tokens` and after each token of `draft`, which the scheduler writes.
    pub logits: Vec<f32>,
    pub origin: Origin,
    pub cache: bool,
    pub usage: Usage,
    /// Whether the last token took so long that the next turn shouldn't begin on the model's thread.
    pub is_slow: bool,
    /// The sequence's place among those that the engine takes at once.
    pub admission: Option<Places>,
    pipeline: Pipeline,
    transcript: Transcript,
    vocabulary: Arc<Vocabulary>,
    /// Output that became final in this turn.
    piece: Piece,
    wants_drafts: bool,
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
        request_number: u64,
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
            draft: Vec::new(),
            logits: Vec::new(),
            origin: Origin { owner: request.owner, request: request_number },
            cache: request.cache,
            is_slow: false,
            admission: None,
            pipeline,
            transcript: Transcript::new(request.stop),
            vocabulary: Arc::clone(vocabulary),
            piece: Piece::default(),
            wants_drafts: request.draft,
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
        } else {
            future::block_on(sequence.ask_for_draft())?;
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

    /// Whether the client has read enough for a slot to be worth taking up again.
    pub fn is_ready_for_a_slot(&self) -> bool {
        self.events.capacity() >= EVENT_BACKLOG / 2
    }

    pub fn has_had_a_turn(&self) -> bool {
        self.first_logits.is_some()
    }

    pub fn seat(&mut self) {
        self.seated.get_or_insert_with(Instant::now);
    }

    pub fn fail(&mut self, error: Error) {
        self.end_with(Event::Failed(error));
    }

    /// Samples from `logits`, and sends what became final.
    pub async fn take_turn(mut self: Box<Self>) -> Box<Self> {
        self.first_logits.get_or_insert_with(Instant::now);
        let events = self.events.clone();
        let client_left = async {
            events.closed().await;
            Ok(Ok(()))
        };
        let turn = AssertUnwindSafe(self.follow_draft()).catch_unwind();
        match turn.or(client_left).await {
            Ok(Ok(())) => self.send_piece(),
            Ok(Err(error)) => self.fail(error),
            Err(_) => self.fail(Error::Internal("a sampling stage panicked".into())),
        }
        self
    }

    /// Runs the whole pipeline at each position, for as long as the drawn token is the guessed one.
    async fn follow_draft(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        let mut kept = 0;
        while self.advance(kept).await?.is_some_and(|token| self.draft.get(kept) == Some(&token)) {
            kept += 1;
            if began.elapsed() > QUICK_TURN {
                future::yield_now().await;
            }
        }
        self.pipeline.rate_draft(self.draft.len(), kept, self.tokens.last().copied());
        self.ask_for_draft().await?;
        self.is_slow = began.elapsed() > QUICK_TOKEN * (kept as u32 + 1);
        Ok(())
    }

    async fn ask_for_draft(&mut self) -> Result<(), Error> {
        if self.wants_drafts && !self.over {
            // The last token is drawn and never evaluated.
            let room = self.max_tokens - self.transcript.len() - 1;
            self.draft = self.pipeline.draft(room, &self.vocabulary).await?;
        }
        Ok(())
    }

    /// Samples from one row of `logits`. Returns the token if the sequence goes on after it.
    async fn advance(&mut self, row: usize) -> Result<Option<Token>, Error> {
        let size = self.vocabulary.size();
        let logits = &self.logits[row * size..][..size];
        let token = self.pipeline.sample(logits).await?;
        let verdict = self.pipeline.accept(token).await?;
        let hold = match verdict {
            Verdict::Rewind(count) => return self.rewind(count).await.map(|()| None),
            Verdict::Proceed { hold } => hold,
            Verdict::Stop => 0,
        };
        let logprobs = self.logprobs.map(|top| Distribution::new(logits).logprobs(token, top));
        let text = self.vocabulary.text(token);
        let found_stop = self.transcript.push(token, text, logprobs, hold);
        self.tokens.push(token);

        let endings = [
            (self.vocabulary.is_end(token), FinishReason::EndToken),
            (found_stop, FinishReason::StopString),
            (verdict == Verdict::Stop, FinishReason::Stage),
            (self.transcript.len() >= self.max_tokens, FinishReason::Length),
        ];
        if let Some((_, reason)) = endings.into_iter().find(|(applies, _)| *applies) {
            return self.finish(reason).await.map(|()| None);
        }
        self.collect(Transcript::release);
        Ok(Some(token))
    }

    /// `count` includes the token just drawn, which only the pipeline has seen.
    async fn rewind(&mut self, count: usize) -> Result<(), Error> {
        let earlier = self.transcript.rewind(count - 1);
        self.tokens.truncate(self.tokens.len() - earlier);
        self.pipeline.rewind(earlier + 1).await
    }

    async fn finish(&mut self, reason: FinishReason) -> Result<(), Error> {
        self.pipeline.finish(reason).await?;
        self.collect(Transcript::flush);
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

    fn end_with(&mut self, event: Event) {
        // First, so that a client's next request never finds this one still counted.
        self.admission = None;
        self.over = true;
        self.send_piece();
        self.send(event);
    }

    fn send(&self, event: Event) {
        // `can_send` made room before the turn, so this fails only if the client has left.
        let _ = self.events.try_send(event);
    }
}
