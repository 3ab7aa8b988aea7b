mod embedding;
mod generation;
mod options;
mod questions;
mod tokens;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle, Thread};

use embedding::Embedder;
pub use generation::Generation;
pub use options::ModelOptions;
pub(crate) use options::usable_cores;

use crate::admission::Admissions;
use crate::limits::MAX_PARALLEL;
use crate::llama::{EncoderBackend, LlamaBackend, Model};
use crate::scheduler::{Arrival, Backend, Scheduler};
use crate::sequence::{Generator, check_length, check_room};
use crate::text::chat::Chat;
use crate::{Error, Load, LoadError, Request, Token, Tokenizer};

/// A loaded model, and the thread that runs it.
pub struct Engine {
    tokenizer: Arc<Tokenizer>,
    chat: Chat,
    bos: Option<Token>,
    window: usize,
    layers: usize,
    width: usize,
    exact: bool,
    can_draft: bool,
    is_encoder: bool,
    embedder: Embedder,
    admissions: Admissions,
    requests: AtomicU64,
    // Dropped in this order: the scheduler stops once the sender is gone.
    arrivals: mpsc::Sender<Arrival>,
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
        let window = options.window(trained);
        if window > trained {
            return Err(format!(
                "context is {window}, but the model was trained on {trained} tokens"
            ));
        }
        if model.is_encoder() {
            let backend = EncoderBackend::new(Arc::clone(&model), window, options)?;
            let options = ModelOptions { exact: options.exact && !model.uses_gpu, ..*options };
            return Self::start(model, backend, 1, &options);
        }
        let backend = LlamaBackend::new(Arc::clone(&model), window, options)?;
        if let Some(why) = backend.exactness_obstacle().filter(|_| options.exact) {
            tracing::warn!("exact mode is off, so load can change a seed's output: {why}");
            // Start over, without the settings that cost speed for its sake.
            drop((backend, model));
            return Self::try_load(path, &ModelOptions { exact: false, ..*options });
        }
        Self::start(model, backend, parallel, options)
    }

    fn start(
        model: Arc<Model>,
        backend: impl Backend + Send + 'static,
        slots: usize,
        options: &ModelOptions,
    ) -> Result<Self, String> {
        let tokenizer = Arc::new(Tokenizer::new(Arc::clone(&model))?);
        let (window, can_draft) = (backend.window(), backend.can_truncate());
        let (arrivals, inbox) = mpsc::channel();
        let scheduler = thread::Builder::new()
            .name("scheduler".into())
            .spawn(move || Scheduler::new(backend, slots, inbox).run())
            .map_err(|error| error.to_string())?;
        Ok(Self {
            chat: model.chat(tokenizer.vocabulary()),
            bos: model.added_bos(),
            tokenizer,
            window,
            layers: model.layers(),
            width: model.width(),
            exact: options.exact,
            can_draft,
            is_encoder: model.is_encoder(),
            embedder: Embedder::new(&model),
            admissions: Admissions::new(options.parallel, options.queue),
            requests: AtomicU64::new(0),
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

    /// The model's blocks.
    pub fn layers(&self) -> usize {
        self.layers
    }

    /// The numbers in one hidden state.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether exact mode was asked for, and this model and machine can give it.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    pub fn current_load(&self) -> Load {
        self.admissions.load()
    }

    /// Replaces the `queue` of its options. Sequences that already wait keep their places.
    pub fn set_queue(&self, queue: usize) {
        self.admissions.set_queue(queue);
    }

    /// Bounds the sequences that one owner may have running or waiting.
    pub fn limit_owner(&self, owner: &str, most: usize) {
        self.admissions.limit_owner(owner, most);
    }

    /// Refuses a model that only makes embeddings.
    pub fn check_generates(&self) -> Result<(), Error> {
        match self.is_encoder {
            true => Err(Error::invalid("model", "it makes embeddings and doesn't generate text")),
            false => Ok(()),
        }
    }

    /// Refuses a prompt that is empty, or longer than the window.
    pub fn check_length(&self, prompt: &[Token]) -> Result<(), Error> {
        check_length(prompt, self.window)
    }

    /// Refuses a continuation that the window can't hold after its prompt.
    pub fn check_room(&self, prompt: &[Token], continuation: &[Token]) -> Result<(), Error> {
        check_room(prompt.len() + continuation.len(), self.window)
    }

    /// Checks the request, starts its stages and queues it.
    ///
    /// This blocks while it tokenizes and starts the stages, so keep it off an async runtime's threads.
    pub fn generate(&self, request: Request) -> Result<Generation, Error> {
        let owner = request.owner.clone();
        Ok(self
            .generate_samples(owner.as_deref(), [Ok::<_, Error>(request)].into_iter())?
            .remove(0))
    }

    /// Like `generate` for several requests of `owner`, all or none. What their contexts share is
    /// evaluated once, even if they decline the cache. Each is taken only when those before it have
    /// started, so a bad one costs no copies, and an error among them ends the starting.
    pub fn generate_samples<E: From<Error>>(
        &self,
        owner: Option<&str>,
        samples: impl ExactSizeIterator<Item = Result<Request, E>>,
    ) -> Result<Vec<Generation>, E> {
        self.check_generates()?;
        // Taken first, so that they also bound the work and the memory spent before the queue.
        let mut places = self.admissions.take(owner, "n", samples.len())?;
        let number = self.requests.fetch_add(1, Ordering::Relaxed);
        let vocabulary = self.tokenizer.vocabulary();
        let (mut sequences, mut generations) = (Vec::new(), Vec::new());
        let (mut context, mut prompt) = (None, Vec::new());
        for sample in samples {
            let mut sample = sample?;
            sample.owner = owner.map(str::to_owned);
            if context.as_ref() != Some(&sample.context) {
                prompt = match sample.needs_no_pass() {
                    true => self.tokenize(&sample.context)?,
                    false => self.tokenize_prompt(&sample.context)?,
                };
                context = Some(sample.context.clone());
            }
            sample.draft &= self.can_draft;
            let (mut sequence, events) =
                Generator::start(sample, number, prompt.clone(), vocabulary, self.window)?;
            if !sequence.is_over() {
                sequence.progress.admission = Some(places.split_one());
                sequences.push(sequence);
            }
            generations.push(Generation { events, scheduler: self.scheduler.thread.clone() });
        }
        self.enqueue(sequences)?;
        Ok(generations)
    }

    fn enqueue(&self, sequences: Arrival) -> Result<(), Error> {
        self.arrivals.send(sequences).map_err(|_| Error::dropped())?;
        self.scheduler.thread.unpark();
        Ok(())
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
