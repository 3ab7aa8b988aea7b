//! The engine's calls that generate.

use std::task;
use std::thread::Thread;

use super::Engine;
use crate::admission::Places;
use crate::scheduler::Arrival;
use crate::sequence::{Origin, Peer, Started};
use crate::{Argument, Error, Event, Request, StageError};

impl Engine {
    /// Checks the request, starts its stages and queues it.
    ///
    /// This blocks while the stages start, so keep it off an async runtime's threads.
    pub fn generate(&self, request: Request) -> Result<Generation, Error> {
        let mut siblings = self.admit(None, 1)?;
        siblings.add(siblings.start(request)?, |_| None)?;
        Ok(siblings.queue()?.remove(0))
    }

    /// Queues a companion for a stage of a request on `leader`, or returns `None` if that is this model.
    fn serve(
        &self,
        leader: &Engine,
        stage: &str,
        owner: Option<&str>,
    ) -> Result<Option<Peer>, Error> {
        if std::ptr::eq(self, leader) {
            return Ok(None);
        }
        let (vocabulary, leaders) = (self.tokenizer.vocabulary(), leader.tokenizer.vocabulary());
        let refusal = |why: &str| StageError::Refused(why.into()).of(stage);
        let scheduler = self.scheduler().map_err(|_| refusal("its model doesn't generate text"))?;
        if !vocabulary.agrees_with(leaders) {
            return Err(refusal("its model's vocabulary is not that of the request's model"));
        }
        let (origin, thread) = (self.new_origin(owner), scheduler.worker.thread().clone());
        let (peer, mut sequence) =
            Peer::new(origin, thread, vocabulary, self.window(), leaders.size());
        sequence.progress.admission = Some(self.admissions.take(owner, Argument::Samples, 1)?);
        scheduler.worker.send(vec![sequence]).map(|()| Some(peer))
    }

    /// Takes places for `count` generations, which also bounds the work done before the queue.
    /// Owners take turns in the queue, and don't share stored prefixes.
    pub fn admit(&self, owner: Option<&str>, count: usize) -> Result<Siblings<'_>, Error> {
        self.check_generates()?;
        Ok(Siblings {
            engine: self,
            places: self.admissions.take(owner, Argument::Samples, count)?,
            origin: self.new_origin(owner),
            sequences: Vec::new(),
            generations: Vec::new(),
        })
    }
}

/// Generations that are queued together or not at all. What their prompts share is evaluated once,
/// even if they decline the cache.
pub struct Siblings<'a> {
    engine: &'a Engine,
    places: Places,
    origin: Origin,
    sequences: Arrival,
    generations: Vec<Generation>,
}

impl Siblings<'_> {
    /// Checks one more request and starts its stages, which blocks. It joins the others with `add`.
    pub fn start(&self, mut request: Request) -> Result<Started, Error> {
        let engine = self.engine;
        request.draft &= engine.scheduler()?.can_draft;
        let (origin, vocabulary) = (self.origin.clone(), engine.tokenizer.vocabulary());
        Started::new(request, origin, vocabulary, engine.shape, engine.window())
    }

    /// Grants all that its stages need. `models` finds those that they name, which must outlive it.
    /// This blocks while a search starts.
    pub fn add<'m>(
        &mut self,
        started: Started,
        models: impl Fn(&str) -> Option<&'m Engine>,
    ) -> Result<(), Error> {
        let scheduler = self.engine.scheduler()?;
        let (mut sequence, events) = started.into_sequence(|stage, name| {
            let unknown = || StageError::Refused(format!("there is no model {name:?}")).of(stage);
            models(name).ok_or_else(unknown)?.serve(
                self.engine,
                stage,
                self.origin.owner.as_deref(),
            )
        })?;
        if !sequence.is_over() {
            sequence.progress.admission = Some(self.places.split_one());
            self.sequences.push(sequence);
        }
        self.generations.push(Generation { events, scheduler: scheduler.worker.thread().clone() });
        Ok(())
    }

    pub fn queue(self) -> Result<Vec<Generation>, Error> {
        self.engine.scheduler()?.worker.send(self.sequences)?;
        Ok(self.generations)
    }
}

/// A request's events: pieces, then `Finished` or `Failed`. Dropping it cancels the request.
pub struct Generation {
    events: tokio::sync::mpsc::Receiver<Event>,
    scheduler: Thread,
}

impl Generation {
    pub async fn next(&mut self) -> Event {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// For waiting on several generations at once.
    pub fn poll_next(&mut self, context: &mut task::Context) -> task::Poll<Event> {
        let event = task::ready!(self.events.poll_recv(context));
        // The sequence may have paused for this reader.
        self.scheduler.unpark();
        task::Poll::Ready(event.unwrap_or_else(|| Event::Failed(Error::dropped())))
    }

    pub fn blocking_next(&mut self) -> Event {
        futures_lite::future::block_on(self.next())
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        self.events.close();
        self.scheduler.unpark();
    }
}
