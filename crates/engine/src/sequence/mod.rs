//! One request in flight: its tokens, and what it does with the model's output.

mod generator;
mod reader;

use std::time::{Duration, Instant};

pub(crate) use generator::Generator;
pub(crate) use reader::{Answer, Pooling, Reader};

use crate::admission::Places;
use crate::cache::Claim;
use crate::queue::Waiting;
use crate::{Argument, Error, Timings, Token, Usage};

pub(crate) struct Sequence {
    pub progress: Progress,
    pub task: Task,
}

pub(crate) enum Task {
    Generate(Box<Generator>),
    Read(Reader),
}

/// Where a sequence comes from. Samples of one request have the same origin.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Origin {
    pub owner: Option<String>,
    pub request: u64,
}

impl Origin {
    /// Each owner is a line, and so is each request without one. Lines get equal shares.
    pub fn shares_line(&self, other: &Self) -> bool {
        self.owner == other.owner && (self.owner.is_some() || self.request == other.request)
    }
}

/// What the scheduler and a task both work on.
pub(crate) struct Progress {
    /// The prompt, then the generated or given tokens.
    pub tokens: Vec<Token>,
    /// A guess at what follows `tokens`. The scheduler cuts it to what it evaluates.
    pub draft: Vec<Token>,
    pub origin: Origin,
    pub claim: Claim,
    pub usage: Usage,
    /// The sequence's place among those that the engine takes at once.
    pub admission: Option<Places>,
    /// The most tokens that it had evaluated when it gave a slot up.
    reached: usize,
    over: bool,
    queued: Instant,
    seated: Option<Instant>,
    first_output: Option<Instant>,
}

pub(crate) fn check_length(prompt: &[Token], window: usize) -> Result<(), Error> {
    match prompt.len() {
        0 => Err(Error::invalid(
            Argument::Prompt,
            "it is empty, and the model needs a token to begin with",
        )),
        count => check_room(count, window),
    }
}

pub(crate) fn check_room(tokens: usize, window: usize) -> Result<(), Error> {
    match tokens > window {
        true => Err(Error::ContextOverflow { prompt: tokens, window }),
        false => Ok(()),
    }
}

impl Progress {
    fn new(prompt: Vec<Token>, origin: Origin, cache: bool, window: usize) -> Result<Self, Error> {
        check_length(&prompt, window)?;
        Ok(Self {
            usage: Usage { prompt_tokens: prompt.len(), ..Usage::default() },
            tokens: prompt,
            draft: Vec::new(),
            claim: Claim::new(&origin, cache),
            origin,
            admission: None,
            reached: 0,
            over: false,
            queued: Instant::now(),
            seated: None,
            first_output: None,
        })
    }

    /// It got a slot that holds `cached` of its tokens. Returns how many it must evaluate again.
    pub fn seat(&mut self, cached: usize) -> usize {
        if self.seated.is_none() {
            (self.seated, self.usage.cached_tokens) = (Some(Instant::now()), cached);
        }
        self.reached.saturating_sub(cached)
    }

    pub fn unseat(&mut self, evaluated: usize) {
        self.reached = self.reached.max(evaluated);
    }

    fn begin_turn(&mut self) {
        self.first_output.get_or_insert_with(Instant::now);
    }

    /// Call it before the last word to the client, whose next request must not find this one counted.
    fn end(&mut self) {
        self.admission = None;
        self.over = true;
    }

    fn timings(&self) -> Timings {
        let now = Instant::now();
        let (seated, first_output) = (self.seated.unwrap_or(now), self.first_output.unwrap_or(now));
        Timings {
            queue: seated - self.queued,
            prompt: first_output - seated,
            generate: now - first_output,
            added_stages: Duration::ZERO,
        }
    }
}

impl Sequence {
    /// The first position whose output is still needed. No cache can stand in for it.
    pub fn first_wanted(&self) -> usize {
        match &self.task {
            Task::Generate(_) => self.progress.tokens.len() - 1,
            Task::Read(reader) => reader.position(),
        }
    }

    /// The tokens before that position.
    pub fn context(&self) -> &[Token] {
        &self.progress.tokens[..self.first_wanted()]
    }

    /// The layers whose hidden states it needs.
    pub fn layers(&self) -> &[usize] {
        match &self.task {
            Task::Generate(_) => &[],
            Task::Read(reader) => reader.layers(),
        }
    }

    /// Finished, failed, or left by its client.
    pub fn is_over(&self) -> bool {
        self.progress.over
            || match &self.task {
                Task::Generate(generator) => generator.is_abandoned(),
                Task::Read(reader) => reader.is_abandoned(),
            }
    }

    /// False while the client is too far behind in reading.
    pub fn can_send(&self) -> bool {
        self.generator().is_none_or(Generator::can_send)
    }

    pub fn fail(&mut self, error: Error) {
        match &mut self.task {
            Task::Generate(generator) => generator.fail(&mut self.progress, error),
            Task::Read(reader) => reader.fail(&mut self.progress, error),
        }
    }

    /// Samples from the logits that the generator was given. A reader has nothing left to do.
    pub async fn take_turn(mut self: Box<Self>) -> Box<Self> {
        if let Task::Generate(generator) = &mut self.task {
            generator.take_turn(&mut self.progress).await;
        }
        self
    }

    pub fn generator(&self) -> Option<&Generator> {
        match &self.task {
            Task::Generate(generator) => Some(generator),
            Task::Read(_) => None,
        }
    }
}

impl Waiting for Box<Sequence> {
    fn origin(&self) -> &Origin {
        &self.progress.origin
    }

    fn is_cancelled(&self) -> bool {
        self.is_over()
    }

    /// Whether the client has read enough for a slot to be worth taking up again.
    fn is_ready(&self) -> bool {
        self.generator().is_none_or(Generator::has_caught_up)
    }
}
