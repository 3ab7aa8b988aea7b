//! The engine's calls that generate.

use std::task;
use std::thread::Thread;

use super::Engine;
use crate::admission::Places;
use crate::scheduler::Arrival;
use crate::sequence::{Generator, Origin};
use crate::{Argument, Error, Event, Request};

impl Engine {
    /// Checks the request, starts its stages and queues it.
    ///
    /// This blocks while the stages start, so keep it off an async runtime's threads.
    pub fn generate(&self, request: Request) -> Result<Generation, Error> {
        let mut siblings = self.admit(None, 1)?;
        siblings.start(request)?;
        Ok(siblings.queue()?.remove(0))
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
    /// Checks one more request and starts its stages, which blocks.
    pub fn start(&mut self, mut request: Request) -> Result<(), Error> {
        let engine = self.engine;
        let scheduler = engine.scheduler()?;
        request.draft &= scheduler.can_draft;
        let (origin, vocabulary) = (self.origin.clone(), engine.tokenizer.vocabulary());
        let (mut sequence, events) =
            Generator::start(request, origin, vocabulary, engine.window())?;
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
