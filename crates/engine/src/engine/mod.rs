mod budget;
mod embedding;
mod generation;
mod lengths;
mod options;
mod readings;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

pub use budget::Budget;
pub(crate) use budget::Footprint;
use budget::Promise;
use embedding::Embedder;
pub use embedding::Passage;
pub use generation::{Generation, Siblings};
pub use options::ModelOptions;
pub(crate) use options::usable_cores;
use worker::Worker;

use crate::admission::Admissions;
use crate::backend::Memory;
use crate::cache::Cache;
use crate::encoder::{self, EncoderTask};
use crate::limits::MAX_PARALLEL;
use crate::llama::{EncoderContext, LlamaBackend, ModelHandle, Probe};
use crate::scheduler::{Arrival, Scheduler};
use crate::sequence::Origin;
use crate::{Argument, Error, Load, LoadError, Shape, Tokenizer};

/// A loaded model, and the thread that runs it.
pub struct Engine {
    tokenizer: Arc<Tokenizer>,
    budget: Budget,
    shape: Shape,
    embedder: Embedder,
    admissions: Admissions,
    requests: AtomicU64,
    runner: Runner,
}

enum Runner {
    Decoder(SchedulerHandle),
    Encoder(Worker<EncoderTask>),
}

struct SchedulerHandle {
    worker: Worker<Arrival>,
    can_draft: bool,
    is_exact: Arc<AtomicBool>,
    cache_bytes: Arc<AtomicUsize>,
    _promise: Promise,
}

impl SchedulerHandle {
    fn start(
        model: &Arc<ModelHandle>,
        options: &ModelOptions,
        footprint: Footprint,
        budget: &Budget,
    ) -> Result<Self, String> {
        let mut backend = LlamaBackend::new(Arc::clone(model), budget.running_tokens, options)?;
        backend.footprint = footprint;
        let (is_exact, slots) = (Arc::clone(&backend.is_exact), backend.slots());
        let cache = Cache::new(backend, options.parallel, slots, budget.bytes);
        let (cache_bytes, prompt_tokens) =
            (Arc::clone(cache.bytes()), options.prompt_tokens(model.uses_gpu));
        let run = move |arrivals| Scheduler::new(cache, prompt_tokens, arrivals).run();
        Ok(Self {
            worker: Worker::spawn("scheduler", run)?,
            // A wrong guess would cost it the way back from a checkpoint.
            can_draft: model.memory() != Memory::Recurrent,
            is_exact,
            cache_bytes,
            _promise: Promise::new(footprint.bytes(budget.running_tokens, options.parallel)),
        })
    }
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
        let model = Arc::new(ModelHandle::load(path, options)?);
        let trained = model.trained_context();
        let window = options.window(trained);
        if window > trained {
            return Err(format!(
                "context is {window}, but the model was trained on {trained} tokens"
            ));
        }
        let (runner, budget, shape) = if model.is_encoder() {
            let context = EncoderContext::new(Arc::clone(&model), window, options)?;
            let worker = Worker::spawn("encoder", |tasks| encoder::run(context, tasks))?;
            let shape = Shape { layers: model.layers(), width: model.width(), ..Shape::default() };
            (Runner::Encoder(worker), Budget::without_cache(options, trained), shape)
        } else {
            let Probe { footprint, shape, is_exact } = Probe::run(&model, options)?;
            // If it can't be exact, nothing need be slow for that.
            let options = &ModelOptions { exact: is_exact, ..*options };
            let budget =
                Budget::choose(options, trained, footprint, model.room_for_cache(options)?)?;
            let scheduler = SchedulerHandle::start(&model, options, footprint, &budget)?;
            (Runner::Decoder(scheduler), budget, shape)
        };
        Ok(Self {
            tokenizer: Arc::new(Tokenizer::new(Arc::clone(&model))?),
            budget,
            shape,
            embedder: Embedder::new(&model),
            admissions: Admissions::new(parallel, options.queue),
            requests: AtomicU64::new(0),
            runner,
        })
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// Tokens per sequence, prompt and output together.
    pub fn window(&self) -> usize {
        self.budget.window
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// What its cache takes now, of the budget's bytes.
    pub fn cache_bytes(&self) -> usize {
        self.scheduler().map_or(0, |scheduler| scheduler.cache_bytes.load(Ordering::Relaxed))
    }

    /// False if the thread that runs the model has ended.
    pub fn is_running(&self) -> bool {
        match &self.runner {
            Runner::Decoder(scheduler) => scheduler.worker.is_running(),
            Runner::Encoder(worker) => worker.is_running(),
        }
    }

    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Whether exact mode was asked for, and has held in every pass so far.
    pub fn is_exact(&self) -> bool {
        self.scheduler().is_ok_and(|scheduler| scheduler.is_exact.load(Ordering::Relaxed))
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

    /// Refuses an encoder.
    pub fn check_generates(&self) -> Result<(), Error> {
        self.scheduler().map(drop)
    }

    fn scheduler(&self) -> Result<&SchedulerHandle, Error> {
        match &self.runner {
            Runner::Decoder(scheduler) => Ok(scheduler),
            Runner::Encoder(_) => Err(Error::invalid(
                Argument::Model,
                "it makes embeddings or scores, and doesn't generate text",
            )),
        }
    }

    fn new_origin(&self, owner: Option<&str>) -> Origin {
        let request = self.requests.fetch_add(1, Ordering::Relaxed);
        Origin { owner: owner.map(str::to_owned), request }
    }
}
