//! The models and plugins behind every route and command. It knows no wire format.

mod caller;
mod generation;
mod job;
mod lease;
mod listing;
mod loaded_model;
mod offer;
mod plugin_call;
mod pool;
mod powers;
mod prompt;
mod readiness;
mod reply_size;
mod rules;
mod samples;
mod stages;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use logitbox_engine::Engine;
use logitbox_sandbox::Account;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;

pub use caller::Caller;
pub use job::{Echo, Job, Settings, UNLIMITED};
pub use lease::Lease;
pub use listing::Listing;
pub use loaded_model::LoadedModel;
use offer::Offer;
pub use offer::Offered;
pub use plugin_call::PluginCall;
use pool::{Pool, Refusal};
pub use prompt::{Prompted, Purpose};
pub use rules::Rules;
pub use samples::{Update, Updates, joined};

use crate::catalog::Catalog;
use crate::config::Config;
use crate::error::{ApiError, Code, quoted};
use crate::metrics::{Metrics, label};

type ModelPool = Pool<LoadedModel>;

pub struct Service {
    rules: RwLock<Arc<Rules>>,
    /// By a key's name, which outlasts a reload.
    accounts: Mutex<HashMap<String, Account>>,
    pub metrics: Arc<Metrics>,
    /// Held while the models' gauges are replaced and read.
    scrape: Mutex<()>,
    /// Whether a client has asked for a tokenizer without naming a model, and so has the default's.
    pub has_lent_default_tokenizer: AtomicBool,
    /// Set when the requests that still run must end.
    is_closing: watch::Sender<bool>,
}

impl Service {
    /// `catalog` has the config's plugins.
    pub fn new(config: &Config, catalog: Catalog) -> Result<Self> {
        let rules = Rules::new(config, catalog, Offer::new(config)?)?;
        rules.apply_limits();
        Ok(Self {
            rules: Arc::new(rules).into(),
            accounts: Mutex::default(),
            metrics: Arc::default(),
            scrape: Mutex::default(),
            has_lent_default_tokenizer: false.into(),
            is_closing: watch::Sender::new(false),
        })
    }

    /// Fetches each configured model, and loads those that are to be ready. A model that fails
    /// fails only its own requests, unless there is no other.
    pub fn start(self) -> Result<Arc<Self>> {
        let rules = self.rules();
        for listing in rules.offer.configured() {
            match get_ready(listing) {
                Ok(model) => model.iter().try_for_each(|m| m.check_plugins(&rules, false))?,
                Err(error) if rules.offer.models().len() == 1 => return Err(error),
                Err(error) => log_unavailable(listing, &format!("{error:#}")),
            }
        }
        check_presets(&rules)?;
        Ok(Arc::new(self))
    }

    /// Loads one configured model after the other, and tries the plugins on each.
    pub fn check(&self) -> Result<()> {
        let rules = self.rules();
        for listing in rules.offer.configured() {
            load(listing)?.check_plugins(&rules, true)?;
            listing.dismiss();
        }
        check_presets(&rules)
    }

    /// Puts a new config in force for new requests, once the models that it adds are there and its
    /// plugins are ready for every loaded model.
    pub fn reload(&self, config: &Config, catalog: Catalog) -> Result<()> {
        let outcome = self.replace_rules(config, catalog);
        // A new model may have pushed one of these out, even if it was then refused.
        for listing in self.rules().offer.configured().iter().filter(|own| own.card().is_some()) {
            if let Err(error) = get_ready(listing) {
                log_unavailable(listing, &format!("{error:#}"));
            }
        }
        outcome
    }

    fn replace_rules(&self, config: &Config, catalog: Catalog) -> Result<()> {
        let earlier = self.rules();
        let rules = Rules::new(config, catalog, earlier.offer.successor(config)?)?;
        for listing in rules.offer.configured() {
            if !earlier.offer.configured().iter().any(|old| old.config.loads_as(&listing.config)) {
                get_ready(listing)?;
            }
        }
        for model in
            rules.offer.models().iter().filter_map(|listing| listing.lease(&[], || false).ok())
        {
            model.check_plugins(&rules, false)?;
        }
        check_presets(&rules)?;
        rules.apply_limits();
        *self.rules.write() = Arc::new(rules);
        Ok(())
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

    /// Fails each request that still runs, so that its client hears why.
    pub fn close(&self) {
        self.is_closing.send_replace(true);
    }

    /// How many of the configured models can't serve, and how many there are.
    pub fn failing_models(&self) -> (usize, usize) {
        let rules = self.rules();
        let models = rules.offer.configured();
        (models.iter().filter(|listing| listing.is_failing()).count(), models.len())
    }

    pub fn metrics_text(&self) -> String {
        let (metrics, rules, _alone) = (&self.metrics, self.rules(), self.scrape.lock());
        let gauges = [&metrics.loaded, &metrics.running, &metrics.waiting, &metrics.cache_bytes];
        gauges.iter().for_each(|all| all.clear());
        for listing in rules.offer.models() {
            let (model, load) =
                (label("model", listing.name()), listing.peek(Engine::current_load));
            let bytes = listing.peek(Engine::cache_bytes).unwrap_or(0);
            metrics.cache_bytes.get_or_create(&model).set(bytes as i64);
            metrics.loaded.get_or_create(&model).set(load.is_some().into());
            metrics.running.get_or_create(&model).set(load.unwrap_or_default().running as i64);
            metrics.waiting.get_or_create(&model).set(load.unwrap_or_default().waiting as i64);
        }
        metrics.plugin_memory.set(rules.catalog.sandbox.memory_taken() as i64);
        metrics.text()
    }
}

/// Fetches the model, and loads it if it is to be ready.
fn get_ready(listing: &Listing) -> Result<Option<pool::Lease<LoadedModel>>> {
    let model = listing.config.preloads().then(|| load(listing)).transpose()?;
    listing.find().map(|_| model)
}

fn load(listing: &Listing) -> Result<pool::Lease<LoadedModel>> {
    listing.lease(&[], || true).map_err(|refusal| match refusal {
        Refusal::Failed(reason) => anyhow!(reason),
        other => anyhow!("cannot load {:?}: {other:?}", listing.name()),
    })
}

/// Against what their models' files say.
fn check_presets(rules: &Rules) -> Result<()> {
    for Offered { listing, preset } in rules.offer.all() {
        let Some((card, preset)) = preset.and_then(|preset| Some((listing.card()?, preset))) else {
            continue;
        };
        let (name, size) = (&preset.name, card.vocabulary_size);
        ensure!(
            preset.system.is_none() || listing.template(&card).is_some(),
            "the preset {name:?} has a system message, but its model has no chat template"
        );
        for (id, _) in preset.logit_bias.iter().flatten() {
            let is_known = id.parse().is_ok_and(|id: usize| id < size);
            ensure!(is_known, "the preset {name:?}: logit_bias: its model has no token {id}");
        }
    }
    Ok(())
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
