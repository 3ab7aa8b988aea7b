//! From a request to a sequence that can be queued.

use std::sync::Arc;
use std::time::Instant;

use futures_lite::future::block_on;
use tokio::sync::mpsc;

use super::generator::{Driver, EVENTS_PER_TURN};
use super::sampler::Sampler;
use super::searcher::Searcher;
use super::{Branch, Contexts, Course, Generator, Origin, Peer, Progress, Sequence, Task};
use crate::cache::Claim;
use crate::limits::{EVENT_BACKLOG, STEPS_BACKLOG};
use crate::sampling::pipeline::{Opening, Pipeline};
use crate::sampling::settings::{check_name, with_policy};
use crate::search::Tree;
use crate::starts::STARTS;
use crate::transcript::Transcript;
use crate::{Error, Event, FinishReason, NamedSearch, Needs, Piece, Request, Shape, Vocabulary};

/// A generation whose stages have started, and have said what they need.
pub struct Started {
    /// Without its stages.
    request: Request,
    origin: Origin,
    vocabulary: Arc<Vocabulary>,
    shape: Shape,
    window: usize,
    pipeline: Pipeline,
    needs: Vec<(String, Needs)>,
}

impl Started {
    /// Checks the request and starts its stages, which can take a while.
    pub(crate) fn new(
        mut request: Request,
        origin: Origin,
        vocabulary: &Arc<Vocabulary>,
        shape: Shape,
        window: usize,
    ) -> Result<Self, Error> {
        request.check(vocabulary)?;
        let window = if request.needs_no_pass() { usize::MAX } else { window };
        super::check_length(&request.prompt, window)?;
        super::check_room(request.prompt.len() + request.forced.len(), window)?;
        request.max_tokens = request.max_tokens.min(window - request.prompt.len());
        let (added, policy) =
            (std::mem::take(&mut request.stages), std::mem::take(&mut request.policy));
        let stages = request.sampling.stages(added, request.temperature.take(), vocabulary)?;
        let policy_names = Vec::from_iter(policy.iter().map(|stage| stage.name.clone()));
        let stages = with_policy(stages, policy)?;
        request.search.iter().try_for_each(|search| check_name(&search.name, &stages))?;
        let wait_for_turn = || {
            let permit = STARTS.wait_for_turn(&origin);
            (request.is_wanted)().then_some(permit).ok_or(Error::Cancelled)
        };
        let opening = opening(&request, vocabulary, shape);
        let (mut pipeline, needs) = block_on(Pipeline::start(stages, opening, wait_for_turn))?;
        pipeline.mark_policy(&policy_names);
        let vocabulary = Arc::clone(vocabulary);
        Ok(Self { request, origin, vocabulary, shape, window, pipeline, needs })
    }

    /// Each stage's name, with what it has asked for. None of that has any effect yet.
    pub fn needs(&self) -> &[(String, Needs)] {
        &self.needs
    }

    /// How many of the prompt's last tokens its stages take back.
    pub fn taken_back(&self) -> usize {
        self.needs.iter().map(|(_, own)| own.taken_back).sum()
    }

    /// `connect` gets a stage's name and a model's, and returns `None` for the request's own model.
    pub(crate) fn into_sequence(
        self,
        connect: impl FnMut(&str, &str) -> Result<Option<Peer>, Error>,
    ) -> Result<(Box<Sequence>, mpsc::Receiver<Event>), Error> {
        let taken_back = self.taken_back();
        let Self { mut request, origin, vocabulary, shape, window, pipeline, needs } = self;
        let mut progress = Progress::new(origin, request.prompt.len());
        let taken_back = request.prompt.split_off(request.prompt.len() - taken_back);
        let taken_back = taken_back.iter().flat_map(|&token| vocabulary.text(token)).copied();
        let transcript = Transcript::new(std::mem::take(&mut request.stop), taken_back.collect());

        let claim = Claim::new(&progress.origin, request.cache);
        let contexts = Contexts::new(request.prompt.clone(), claim, needs, &shape, connect)?;
        let (announced, room) = (request.max_tokens, contexts.room(window)?);
        request.max_tokens = announced.min(room);
        // For a search's start, and for all that it does before its first pass.
        let _permit = request.search.is_some().then(|| STARTS.wait_for_turn(&progress.origin));
        let ending = (request.max_tokens == 0).then_some(FinishReason::Length);
        let mut root = Branch::new(pipeline, transcript, ending);
        let driver = match request.search.take().filter(|_| ending.is_none()) {
            Some(search) => {
                let second = request.second_search.take();
                let is_traced = request.inspect.is_some_and(|inspect| inspect.tree);
                let start = |search: NamedSearch, root| {
                    let start = opening(&request, &vocabulary, shape).start(&search.name);
                    block_on(Tree::start(search, root, start, is_traced))
                };
                let second = second.map(|own| start(own, block_on(root.fork())?)).transpose()?;
                Driver::Search(Box::new(Searcher::new(start(search, root)?, second)))
            }
            None => {
                let wants_drafts = request.draft && !contexts.is_watched();
                Driver::Sampler(Box::new(Sampler::new(root, wants_drafts)))
            }
        };
        let course = Course {
            vocabulary,
            forced: request.forced,
            stop_tokens: request.stop_tokens.into_iter().collect(),
            max_tokens: request.max_tokens,
            is_limit_announced: announced <= room,
            logprobs: request.logprobs,
            inspect: request.inspect,
            first_seed: request.seed.wrapping_sub(request.sample as u64),
        };
        let backlog = if course.inspect.is_some() { STEPS_BACKLOG } else { EVENT_BACKLOG };
        let (events, receiver) = mpsc::channel(backlog + EVENTS_PER_TURN);
        let (driver, piece) = (Some(driver), Piece::default());
        let mut generator =
            Box::new(Generator { course, contexts, driver, piece, events, is_slow: false });
        // The time that the stages took to start is not time in the queue.
        progress.queued = Instant::now();
        block_on(generator.drive(&mut progress))?;
        Ok((Box::new(Sequence { progress, task: Task::Generate(generator) }), receiver))
    }
}

fn opening<'a>(request: &'a Request, vocabulary: &'a Vocabulary, shape: Shape) -> Opening<'a> {
    let Request { prompt, max_tokens, seed, sample, .. } = request;
    Opening { prompt, max_tokens: *max_tokens, seed: *seed, sample: *sample, shape, vocabulary }
}
