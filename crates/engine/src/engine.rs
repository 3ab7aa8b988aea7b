use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle, Thread};

use tokio::sync::Semaphore;

use crate::limits::MAX_PARALLEL;
use crate::llama::{LlamaBackend, Model};
use crate::scheduler::Scheduler;
use crate::sequence::Sequence;
use crate::text::chat::Chat;
use crate::{Context, Error, Event, LoadError, Request, Token, Tokenizer};

const DEFAULT_WINDOW: usize = 4096;

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelOptions {
    /// Tokens per sequence. `None` is 4096, or what the model was trained on if that is less.
    pub context: Option<NonZeroUsize>,
    /// Sequences at once.
    pub parallel: usize,
    /// Requests that may wait for a slot.
    pub queue: usize,
    /// `None` is one per core that the process may use.
    pub threads: Option<NonZeroUsize>,
    /// Make a position's logits depend on the tokens before it, and not on the batch or the cache.
    pub exact: bool,
}

impl Default for ModelOptions {
    fn default() -> Self {
        Self { context: None, parallel: 4, queue: 64, threads: None, exact: true }
    }
}

/// A loaded model, and the thread that runs it.
pub struct Engine {
    tokenizer: Arc<Tokenizer>,
    chat: Chat,
    bos: Option<Token>,
    window: usize,
    exact: bool,
    admissions: Arc<Semaphore>,
    // Dropped in this order: the scheduler stops once the sender is gone.
    arrivals: mpsc::Sender<Box<Sequence>>,
    scheduler: SchedulerThread,
}

impl Engine {
    pub fn load(path: &Path, options: &ModelOptions) -> Result<Self, LoadError> {
        Self::try_load(path, options).map_err(|reason| LoadError { path: path.to_owned(), reason })
    }

    fn try_load(path: &Path, options: &ModelOptions) -> Result<Self, String> {
        let parallel = options.parallel;
        if !(1..=MAX_PARALLEL).contains(&parallel) {
            return Err(format!("parallel is {parallel}, not 1 to {MAX_PARALLEL}"));
        }
        let model = Arc::new(Model::load(path, options)?);
        let trained = model.trained_context();
        let window = options.context.map(NonZeroUsize::get);
        let window = window.unwrap_or(DEFAULT_WINDOW.min(trained));
        if window > trained {
            return Err(format!(
                "context is {window}, but the model was trained on {trained} tokens"
            ));
        }
        let obstacle = options.exact.then(|| model.exactness_obstacle()).flatten();
        if let Some(why) = obstacle {
            tracing::warn!("exact mode is off, so load can change a seed's output: {why}");
        }
        let exact = options.exact && obstacle.is_none();

        let tokenizer = Arc::new(Tokenizer::new(Arc::clone(&model))?);
        let backend = LlamaBackend::new(Arc::clone(&model), window, exact, options)?;
        let (arrivals, inbox) = mpsc::channel();
        let scheduler = thread::Builder::new()
            .name("scheduler".into())
            .spawn(move || Scheduler::new(backend, parallel, inbox).run())
            .map_err(|error| error.to_string())?;
        let places = parallel.saturating_add(options.queue);
        Ok(Self {
            chat: model.chat(tokenizer.vocabulary()),
            bos: model.added_bos(),
            tokenizer,
            window,
            exact,
            admissions: Arc::new(Semaphore::new(places.min(Semaphore::MAX_PERMITS))),
            arrivals,
            scheduler: SchedulerThread {
                thread: scheduler.thread().clone(),
                handle: Some(scheduler),
            },
        })
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// Tokens per sequence, prompt and output together.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Whether exact mode was asked for, and this model and machine can give it.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    pub fn tokenize(&self, context: &Context) -> Result<Vec<Token>, Error> {
        context.tokenize(&self.tokenizer, &self.chat, self.bos)
    }

    /// Checks the request, starts its stages and queues it.
    ///
    /// This blocks while it tokenizes and starts the stages, so keep it off an async runtime's threads.
    pub fn generate(&self, request: Request) -> Result<Generation, Error> {
        // Taken first, so that it also bounds the work and the memory spent before the queue.
        let admission = Arc::clone(&self.admissions).try_acquire_owned();
        let admission = admission.map_err(|_| Error::Busy)?;
        let prompt = self.tokenize(&request.context)?;
        let vocabulary = self.tokenizer.vocabulary();
        let (mut sequence, events) = Sequence::start(request, prompt, vocabulary, self.window)?;
        if !sequence.is_over() {
            sequence.admission = Some(admission);
            self.arrivals.send(sequence).map_err(|_| stopped())?;
            self.scheduler.thread.unpark();
        }
        Ok(Generation { events, scheduler: self.scheduler.thread.clone() })
    }
}

struct SchedulerThread {
    thread: Thread,
    handle: Option<JoinHandle<()>>,
}

impl Drop for SchedulerThread {
    fn drop(&mut self) {
        self.thread.unpark();
        // A panic there was already reported, and its requests have failed.
        let _ = self.handle.take().map(JoinHandle::join);
    }
}

/// A request's events: pieces, then `Finished` or `Failed`. Dropping it cancels the request.
pub struct Generation {
    events: tokio::sync::mpsc::Receiver<Event>,
    scheduler: Thread,
}

impl Generation {
    pub async fn next(&mut self) -> Event {
        let event = self.events.recv().await;
        // The sequence may have paused for this reader.
        self.scheduler.unpark();
        event.unwrap_or_else(|| Event::Failed(stopped()))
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

fn stopped() -> Error {
    Error::Internal("the engine dropped the request".into())
}
