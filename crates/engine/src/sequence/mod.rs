//! One request in flight: its tokens, and what it does with the model's output.

mod branch;
mod contexts;
mod generator;
mod peer;
mod reader;
mod replay;
mod rewinds;
mod sampler;
mod searcher;
mod starting;
mod strand;

use std::time::{Duration, Instant};

pub(crate) use branch::{Branch, Course};
pub(crate) use contexts::Contexts;
pub(crate) use generator::Generator;
pub(crate) use peer::Peer;
pub(crate) use reader::{Answer, Pooling, Reader};
pub use starting::Started;
use strand::Output;
pub(crate) use strand::{Strand, StrandId, Taps};

use crate::admission::Places;
use crate::backend::Backend;
use crate::limits::PEER_PATIENCE;
use crate::queue::Waiting;
use crate::{Argument, BranchId, Error, Timings, Token, Usage};

pub(crate) struct Sequence {
    pub progress: Progress,
    pub task: Task,
}

pub(crate) enum Task {
    Generate(Box<Generator>),
    Read(Reader),
    /// For a generation on another model.
    Serve(Box<peer::Server>),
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
    /// A sequence takes its turn once none of them is due.
    pub strands: Vec<Strand>,
    pub origin: Origin,
    /// The tokens that passes have had of its strands.
    pub evaluated: usize,
    pub usage: Usage,
    /// The sequence's place among those that the engine takes at once.
    pub admission: Option<Places>,
    /// The most tokens that it had evaluated when it gave a slot up.
    reached: usize,
    over: bool,
    queued: Instant,
    seated: Option<Instant>,
    first_output: Option<Instant>,
    /// When it last sent mail, whose answer it may be waiting for.
    mailed: Instant,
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
    fn new(origin: Origin, prompt_tokens: usize) -> Self {
        Self {
            strands: Vec::new(),
            origin,
            evaluated: 0,
            usage: Usage { prompt_tokens, ..Usage::default() },
            admission: None,
            reached: 0,
            over: false,
            queued: Instant::now(),
            seated: None,
            first_output: None,
            mailed: Instant::now(),
        }
    }

    /// The strand that it is seated with. One that is ready has a strand that is due.
    pub fn lead(&self) -> &Strand {
        self.strands.iter().find(|strand| strand.is_due()).unwrap_or(&self.strands[0])
    }

    pub fn strand(&self, id: StrandId) -> Option<&Strand> {
        self.strands.iter().find(|strand| strand.id == id)
    }

    /// Of the own tokens of a branch that was posted.
    pub fn output_of(&mut self, branch: BranchId) -> &mut Output {
        let strand = self.strands.iter_mut().find(|strand| strand.id == (branch, 0));
        &mut strand.expect("the branch was posted").output
    }

    /// The new ones take over the buffers.
    fn replace_strands(&mut self, mut strands: Vec<Strand>) {
        for (new, old) in strands.iter_mut().zip(&mut self.strands) {
            new.output = std::mem::take(&mut old.output);
        }
        self.strands = strands;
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

    fn has_begun(&self) -> bool {
        self.first_output.is_some()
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
    /// Takes these rows of the last batch, which belong to one of its strands.
    pub fn receive(&mut self, strand: usize, rows: &[usize], backend: &impl Backend) {
        if let Task::Read(reader) = &mut self.task {
            reader.read(&mut self.progress, rows, backend);
        } else if let Err(error) = self.progress.strands[strand].receive(rows, backend) {
            self.fail(error);
        }
    }

    /// Whether it has all of the outputs that it asked for, and something to do with them.
    pub fn is_due_a_turn(&self) -> bool {
        !self.progress.over && !self.progress.strands.iter().any(Strand::is_due)
    }

    /// For a companion on another model, or as such a companion for its leader.
    pub fn is_waiting(&self) -> bool {
        match &self.task {
            Task::Generate(generator) => generator.contexts.is_waiting(),
            Task::Read(_) => false,
            Task::Serve(server) => server.is_waiting(),
        }
    }

    /// The other side may itself be waiting for a slot that a sequence like this one holds.
    pub fn has_waited_long(&self) -> bool {
        self.is_waiting() && self.progress.mailed.elapsed() >= PEER_PATIENCE
    }

    pub fn has_mail(&self) -> bool {
        match &self.task {
            Task::Generate(generator) => generator.contexts.has_mail(),
            Task::Read(_) => false,
            Task::Serve(server) => server.has_mail(),
        }
    }

    /// Sends what it has for another model's scheduler, and takes what has come from there.
    pub fn exchange_mail(&mut self) {
        if self.has_mail() {
            self.progress.mailed = Instant::now();
        }
        match &mut self.task {
            _ if self.progress.over => {}
            Task::Generate(generator) => {
                generator.contexts.send_mail();
                if let Err(error) = generator.contexts.fetch_mail(&mut self.progress) {
                    self.fail(error);
                }
            }
            Task::Read(_) => {}
            Task::Serve(server) => {
                server.send_mail();
                server.fetch_mail(&mut self.progress);
            }
        }
    }

    /// Finished, failed, or left by its client.
    pub fn is_over(&self) -> bool {
        self.progress.over
            || match &self.task {
                Task::Generate(generator) => generator.is_abandoned(),
                Task::Read(reader) => reader.is_abandoned(),
                Task::Serve(_) => false,
            }
    }

    /// False while the client is too far behind in reading.
    pub fn can_send(&self) -> bool {
        self.generator().is_none_or(Generator::can_send)
    }

    pub fn fail(&mut self, error: Error) {
        match &mut self.task {
            _ if self.progress.over => {}
            Task::Generate(generator) => generator.fail(&mut self.progress, error),
            Task::Read(reader) => reader.fail(&mut self.progress, error),
            Task::Serve(server) => server.fail(&mut self.progress, error),
        }
    }

    pub async fn take_turn(mut self: Box<Self>) -> Box<Self> {
        match &mut self.task {
            Task::Generate(generator) => generator.take_turn(&mut self.progress).await,
            Task::Read(_) => {}
            Task::Serve(server) => server.take_turn(&mut self.progress),
        }
        self
    }

    pub fn generator(&self) -> Option<&Generator> {
        match &self.task {
            Task::Generate(generator) => Some(generator),
            Task::Read(_) | Task::Serve(_) => None,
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
        !self.is_waiting() && self.generator().is_none_or(Generator::has_caught_up)
    }
}
