//! The models and plugins behind every route and command. It knows no wire format.

mod caller;
mod generation;
mod job;
mod listing;
mod loaded_model;
mod plugin_call;
mod pool;
mod prompt;
mod rules;
mod samples;
mod stages;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use logitbox_models::Card;
use logitbox_sandbox::Account;
use parking_lot::{Mutex, RwLock};

pub use caller::Caller;
pub use job::{Echo, Job, Settings, UNLIMITED};
pub use listing::Listing;
pub use loaded_model::LoadedModel;
pub use plugin_call::PluginCall;
use pool::{Pool, Refusal, Terms};
pub use prompt::{Prompted, Purpose};
pub use rules::Rules;
pub use samples::{Update, Updates, joined};

use crate::error::{ApiError, Code, quoted};
use crate::metrics::{Metrics, label};

/// Keeps a model loaded. A request takes one only, because a second could wait for the first.
pub type Lease = pool::Lease<LoadedModel>;

pub struct Service {
    listings: Vec<Listing>,
    pool: Pool<LoadedModel>,
    rules: RwLock<Arc<Rules>>,
    /// By a key's name, which outlasts a reload.
    accounts: Mutex<HashMap<String, Account>>,
    pub metrics: Arc<Metrics>,
}

impl Service {
    pub fn new(listings: Vec<Listing>, most_loaded: usize, rules: Rules) -> Result<Self> {
        let terms =
            |listing: &Listing| Terms { keep_alive: listing.config.keep_alive(), most_waiting: 1 };
        let pool = Pool::new(listings.iter().map(terms), most_loaded)?;
        let service = Self {
            listings,
            pool,
            rules: Arc::new(rules).into(),
            accounts: Mutex::default(),
            metrics: Arc::default(),
        };
        service.apply_limits(&service.rules());
        Ok(service)
    }

    /// Fetches each model, and loads those that are to be ready. A model that fails fails only its
    /// own requests, unless there is no other.
    pub fn start(self) -> Result<Arc<Self>> {
        for (index, listing) in self.listings.iter().enumerate() {
            let loaded = listing.config.preloads().then(|| self.load(index)).transpose();
            match loaded.and_then(|model| listing.find().map(|_| model)) {
                Ok(Some(model)) => model.check_plugins(&self.rules(), false)?,
                Ok(None) => {}
                Err(error) if self.listings.len() == 1 => return Err(error),
                Err(error) => log_unavailable(listing, &format!("{error:#}")),
            }
        }
        Ok(Arc::new(self))
    }

    /// Loads one model after the other, and tries the plugins on each.
    pub fn check(&self) -> Result<()> {
        (0..self.listings.len()).try_for_each(|index| {
            self.load(index)?.check_plugins(&self.rules(), true)?;
            self.pool.dismiss(index);
            Ok(())
        })
    }

    fn load(&self, index: usize) -> Result<Lease> {
        self.lease(index, || true).map_err(|refusal| match refusal {
            Refusal::Failed(reason) => anyhow!(reason),
            other => anyhow!("{other:?}"),
        })
    }

    fn lease(&self, index: usize, is_wanted: impl Fn() -> bool) -> Result<Lease, Refusal> {
        let load =
            || LoadedModel::load(&self.listings[index]).map_err(|error| format!("{error:#}"));
        let model = self.pool.lease(index, is_wanted, load)?;
        model.engine().set_queue(self.rules().queue(model.name()));
        Ok(model)
    }

    /// Puts `rules` in force for new requests, once their plugins are ready for every loaded model.
    pub fn reload(&self, rules: Rules) -> Result<()> {
        let rules = Arc::new(rules);
        for model in (0..self.listings.len()).filter_map(|index| self.lease(index, || false).ok()) {
            model.check_plugins(&rules, false)?;
        }
        self.apply_limits(&rules);
        *self.rules.write() = rules;
        Ok(())
    }

    fn apply_limits(&self, rules: &Rules) {
        rules.catalog.sandbox.limit_memory((rules.limits.plugin_memory_mb.get() as usize) << 20);
        for (index, listing) in self.listings.iter().enumerate() {
            let queue = rules.queue(listing.name());
            self.pool.set_most_waiting(index, listing.options.parallel.saturating_add(queue));
        }
    }

    pub fn rules(&self) -> Arc<Rules> {
        Arc::clone(&self.rules.read())
    }

    /// One who arrives now, without a key and without a limit on time.
    pub fn caller(self: &Arc<Self>) -> Caller {
        Caller {
            service: Arc::clone(self),
            rules: self.rules(),
            key: None,
            arrived: Instant::now(),
            presence: None,
        }
    }

    pub fn metrics_text(&self) -> String {
        let metrics = &self.metrics;
        for (index, listing) in self.listings.iter().enumerate() {
            let model = label("model", listing.name());
            let load = self.pool.peek(index, |model| model.engine().current_load());
            metrics.loaded.get_or_create(&model).set(load.is_some().into());
            metrics.running.get_or_create(&model).set(load.unwrap_or_default().running as i64);
            metrics.waiting.get_or_create(&model).set(load.unwrap_or_default().waiting as i64);
        }
        metrics.plugin_memory.set(self.rules().catalog.sandbox.memory_taken() as i64);
        metrics.text()
    }

    /// The first is the default. A loaded one comes with how long it stays if no request comes.
    pub fn listings(&self) -> impl Iterator<Item = (&Listing, Option<Duration>)> {
        self.listings.iter().zip((0..).map(|index| self.pool.time_left(index)))
    }

    pub fn listing(&self, name: Option<&str>) -> Result<&Listing, ApiError> {
        Ok(&self.listings[self.index_of(name)?])
    }

    /// What the model's file says, without loading it. This can block.
    pub fn describe(&self, name: Option<&str>) -> Result<(&Listing, Arc<Card>), ApiError> {
        let listing = self.listing(name)?;
        let found = listing.find().map_err(|error| unavailable(listing, &format!("{error:#}")))?;
        Ok((listing, found.1))
    }

    fn model(&self, caller: &Caller, name: Option<&str>) -> Result<Lease, ApiError> {
        let index = self.index_of(name)?;
        let listing = &self.listings[index];
        if self.pool.time_left(index).is_none() {
            // So that a missing or broken file doesn't push a working model out.
            self.describe(name)?;
        }
        let model = self.lease(index, || caller.is_present()).map_err(|refusal| match refusal {
            Refusal::Failed(reason) => unavailable(listing, &reason),
            Refusal::TooManyWaiting => logitbox_engine::Error::Busy.into(),
            Refusal::CallerLeft => logitbox_engine::Error::Cancelled.into(),
            Refusal::NoRoom => {
                ApiError::new(Code::Busy, "as many models as may be loaded are still in use")
            }
        })?;
        if let Some(key) = &caller.key {
            model.engine().limit_owner(&key.name, caller.most_sequences());
        }
        Ok(model)
    }

    /// Unloads the model now, or once it is no longer in use. This blocks.
    pub fn dismiss(&self, name: Option<&str>) -> Result<(), ApiError> {
        self.index_of(name).map(|index| self.pool.dismiss(index))
    }

    /// Ollama's clients add `:latest` to a name without a tag.
    fn index_of(&self, name: Option<&str>) -> Result<usize, ApiError> {
        let Some(name) = name else {
            return Ok(0);
        };
        let find = |name| self.listings.iter().position(|listing| listing.config.answers_to(name));
        find(name).or_else(|| find(name.strip_suffix(":latest")?)).ok_or_else(|| {
            let names = self.listings.iter().map(|listing| &listing.config.name);
            unknown(Code::UnknownModel, "model", name, names).with_param("model")
        })
    }
}

/// Runs work that takes a while off the async threads.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    let span = tracing::Span::current();
    let finished = tokio::task::spawn_blocking(move || span.in_scope(work)).await;
    finished.map_err(|_| ApiError::new(Code::Internal, "the server failed on this request"))?
}

fn log_unavailable(listing: &Listing, reason: &str) {
    tracing::error!(model = listing.name(), reason, "a model is unavailable");
}

fn unavailable(listing: &Listing, reason: &str) -> ApiError {
    log_unavailable(listing, reason);
    let (model, shown) = (listing.name(), listing.without_folders(reason));
    ApiError::new(Code::ModelUnavailable, format!("the model {model:?} is unavailable: {shown}"))
        .with_param("model")
}

pub fn unknown<'a>(
    code: Code,
    kind: &str,
    name: &str,
    available: impl Iterator<Item = &'a String>,
) -> ApiError {
    let available: Vec<_> = available.map(String::as_str).collect();
    let available = if available.is_empty() { "none".into() } else { available.join(", ") };
    ApiError::new(code, format!("there is no {kind} {}; available: {available}", quoted(name)))
}
