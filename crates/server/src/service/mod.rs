//! The models and plugins behind every route and command. It knows no wire format.

mod listing;
mod model;
mod pool;
mod samples;

use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow};
use logitbox_engine::{NamedStage, Request};
use logitbox_models::Card;
use logitbox_sandbox::Plugin;
use serde_json::Value;

pub use listing::Listing;
pub use model::Model;
use pool::{Pool, Refusal, Terms};
pub use samples::{Samples, Update};

use crate::catalog::Catalog;
use crate::config::Key;
use crate::error::{ApiError, Code};

/// Keeps a model loaded. A request takes one only, because a second could wait for the first.
pub type Lease = pool::Lease<Model>;

pub struct Service {
    listings: Vec<Listing>,
    pool: Pool<Model>,
    catalog: Catalog,
}

/// A plugin as a request names it.
pub struct PluginCall {
    pub name: String,
    /// The name of its stage, if not the plugin's own.
    pub id: Option<String>,
    pub params: Value,
}

/// Who asks: the holder of a key, or anyone where no keys are configured.
#[derive(Clone, Default)]
pub struct Caller {
    pub key: Option<Arc<Key>>,
    /// Dead once a remote caller has left.
    pub presence: Option<Weak<()>>,
}

impl Caller {
    /// Owners take turns in the queue, and don't share stored prefixes.
    pub fn owner(&self) -> Option<String> {
        self.key.as_ref().map(|key| key.name.clone())
    }

    fn is_present(&self) -> bool {
        self.presence.as_ref().is_none_or(|presence| presence.strong_count() > 0)
    }

    fn may_run(&self, plugin: &str) -> bool {
        let listed = self.key.as_ref().and_then(|key| key.plugins.as_ref());
        listed.is_none_or(|names| names.iter().any(|name| name == plugin))
    }
}

impl Service {
    /// Fetches each model, and loads those that are to be ready. A model that fails fails only its
    /// own requests, unless there is no other.
    pub fn start(listings: Vec<Listing>, most_loaded: usize, catalog: Catalog) -> Result<Self> {
        let terms = listings.iter().map(|Listing { config, options, .. }| Terms {
            keep_alive: config.keep_alive(),
            most_waiting: options.parallel.saturating_add(options.queue),
        });
        let service = Self { pool: Pool::new(terms, most_loaded)?, listings, catalog };
        for (index, listing) in service.listings.iter().enumerate() {
            match service.prepare(index) {
                Err(error) if service.listings.len() == 1 => return Err(error),
                Err(error) => tracing::error!(model = listing.name(), "{error:#}"),
                Ok(()) => {}
            }
        }
        Ok(service)
    }

    fn prepare(&self, index: usize) -> Result<()> {
        let listing = &self.listings[index];
        if listing.config.preloads() {
            let load = || Model::load(listing, &self.catalog).map_err(|error| format!("{error:#}"));
            if let Err(Refusal::Failed(reason)) = self.pool.lease(index, || true, load) {
                return Err(anyhow!(reason));
            }
        }
        listing.find().map(drop)
    }

    /// The plugins that `caller` may run.
    pub fn plugins<'a>(
        &'a self,
        caller: &Caller,
    ) -> impl Iterator<Item = (&'a String, &'a Plugin)> {
        self.catalog.plugins.iter().filter(|(name, _)| caller.may_run(name))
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

    /// Blocks until the model is loaded.
    pub fn model(&self, caller: &Caller, name: Option<&str>) -> Result<Lease, ApiError> {
        let index = self.index_of(name)?;
        let listing = &self.listings[index];
        if self.pool.time_left(index).is_none() {
            // So that a missing or broken file doesn't push a working model out.
            self.describe(name)?;
        }
        let load = || Model::load(listing, &self.catalog).map_err(|error| format!("{error:#}"));
        self.pool.lease(index, || caller.is_present(), load).map_err(|refusal| match refusal {
            Refusal::Failed(reason) => unavailable(listing, &reason),
            Refusal::TooManyWaiting => logitbox_engine::Error::Busy.into(),
            Refusal::CallerLeft => logitbox_engine::Error::Cancelled.into(),
            Refusal::NoRoom => {
                ApiError::new(Code::Busy, "as many models as may be loaded are still in use")
            }
        })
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

    /// Starts the plugins for each sample of a request, and queues all or none. This blocks, so
    /// keep it off the async threads.
    pub fn generate(
        &self,
        caller: &Caller,
        model: &Lease,
        plugins: &[PluginCall],
        mut samples: Vec<Request>,
    ) -> Result<Samples, ApiError> {
        model.engine().check_generates()?;
        for sample in &mut samples {
            // One past the limit is enough for the engine to refuse them.
            for call in plugins.iter().take(logitbox_engine::limits::MAX_STAGES + 1) {
                sample.stages.push(self.stage(caller, model, call)?);
            }
            sample.owner = caller.owner();
        }
        let generations = model.engine().generate_samples(samples, || caller.is_present())?;
        Ok(Samples::new(generations, model.clone()))
    }

    fn stage(
        &self,
        caller: &Caller,
        model: &Model,
        call: &PluginCall,
    ) -> Result<NamedStage, ApiError> {
        let Some(plugin) = model.plugins.get(&call.name) else {
            let names = self.plugins(caller).map(|(name, _)| name);
            return Err(
                unknown(Code::UnknownPlugin, "plugin", &call.name, names).with_plugin(&call.name)
            );
        };
        if !caller.may_run(&call.name) {
            let message = format!("this key may not run the plugin `{}`", call.name);
            return Err(ApiError::new(Code::PluginNotAllowed, message).with_plugin(&call.name));
        }
        let name = call.id.as_ref().unwrap_or(&call.name).clone();
        let stage = plugin.stage(&call.params).map_err(|error| ApiError {
            param: error.param,
            ..ApiError::from(logitbox_engine::Error::InvalidParams {
                stage: name.clone(),
                message: error.message,
            })
        })?;
        Ok(NamedStage { name, stage })
    }
}

fn unavailable(listing: &Listing, reason: &str) -> ApiError {
    let (model, shown) = (listing.name(), listing.without_folders(reason));
    tracing::error!(model, "{reason}");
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
    ApiError::new(code, format!("there is no {kind} {name:?}; available: {available}"))
}
