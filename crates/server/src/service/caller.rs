//! Who asks, and under which rules.

use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Instant;

use logitbox_models::Card;
use logitbox_sandbox::{Account, Plugin};

use super::{Lease, Offered, PluginCall, Refusal, Rules, Service, unavailable, unknown};
use crate::catalog::bundled;
use crate::config::Key;
use crate::error::{ApiError, Code};

/// The holder of a key, or anyone where no keys are configured.
#[derive(Clone)]
pub struct Caller {
    pub service: Arc<Service>,
    pub rules: Arc<Rules>,
    pub key: Option<Arc<Key>>,
    pub arrived: Instant,
    /// For a remote caller. It is dead once that has left, or has had its whole reply.
    pub presence: Option<Weak<()>>,
}

impl Caller {
    /// The models, the default first, and then the presets whose plugins it may run.
    pub fn offered(&self) -> Vec<Offered> {
        let mut offered = self.rules.offer.all();
        offered.retain(|Offered { preset, .. }| {
            preset.iter().flat_map(|preset| &preset.plugins).all(|entry| self.may_run(&entry.name))
        });
        offered
    }

    /// What a name stands for. `None` is the default model. This can block.
    pub fn choose(&self, name: Option<&str>) -> Result<Offered, ApiError> {
        let offered = self.rules.offer.find(name).ok_or_else(|| {
            let names = Vec::from_iter(self.offered().iter().map(|own| own.name().to_owned()));
            let name = name.unwrap_or_default();
            let mut error = unknown(Code::UnknownModel, "model", name, names.iter());
            error.message += self.rules.offer.advice();
            error.with_param("model")
        })?;
        let calls = PluginCall::listed(offered.preset.as_deref(), Vec::new());
        calls.iter().try_for_each(|call| self.check_plugin(call)).map(|()| offered)
    }

    /// What the model's file says, without loading it. This can block.
    pub fn describe(&self, name: Option<&str>) -> Result<(Offered, Arc<Card>), ApiError> {
        let offered = self.choose(name)?;
        let found = offered.listing.find();
        let card = found.map_err(|error| unavailable(&offered.listing, &format!("{error:#}")))?.1;
        Ok((offered, card))
    }

    /// Blocks until the model is loaded. `None` is the default one.
    pub fn model(&self, name: Option<&str>) -> Result<Lease, ApiError> {
        self.model_beside(name, &[])
    }

    /// For a request that has `others` already, which may be what takes up the room.
    pub(super) fn model_beside(
        &self,
        name: Option<&str>,
        others: &[Lease],
    ) -> Result<Lease, ApiError> {
        let Offered { listing, preset } = self.choose(name)?;
        if listing.time_left().is_none() {
            // So that a missing or broken file doesn't push a working model out.
            self.describe(name)?;
        }
        let others = Vec::from_iter(others.iter().map(|other| &other.held));
        let held =
            listing.lease(&others, || self.is_present()).map_err(|refusal| match refusal {
                Refusal::Failed(reason) => unavailable(&listing, &reason),
                Refusal::TooManyWaiting => logitbox_engine::Error::Busy.into(),
                Refusal::CallerLeft => logitbox_engine::Error::Cancelled.into(),
                Refusal::NoRoom => ApiError::new(
                    Code::Busy,
                    "as many models as `max_loaded` allows are still in use",
                ),
            })?;
        held.engine().set_queue(listing.options.queue);
        if let Some(key) = &self.key {
            held.engine().limit_owner(&key.name, self.most_sequences());
        }
        Ok(Lease { held, preset })
    }

    /// For its plugins' memory. Without a key, each request has its own.
    pub(super) fn account(&self) -> Account {
        let mut accounts = self.service.accounts.lock();
        self.owner().map(|name| accounts.entry(name).or_default().clone()).unwrap_or_default()
    }

    /// Owners take turns in the queue, and don't share stored prefixes.
    pub fn owner(&self) -> Option<String> {
        self.key.as_ref().map(|key| key.name.clone())
    }

    /// The sequences that it may have running or queued for one model.
    pub fn most_sequences(&self) -> usize {
        self.key.as_ref().and_then(|key| key.max_requests).map_or(usize::MAX, NonZeroUsize::get)
    }

    /// The plugins that it may run.
    pub fn plugins(&self) -> impl Iterator<Item = (&String, &Plugin)> {
        self.rules.catalog.plugins.iter().filter(|(name, _)| self.may_run(name))
    }

    pub fn check_inside(&self) -> Result<(), ApiError> {
        match self.key.as_ref().is_some_and(|key| key.inside == Some(false)) {
            true => {
                Err(ApiError::new(Code::InsideNotAllowed, "this key may not look inside the model"))
            }
            false => Ok(()),
        }
    }

    /// The alternatives are the model's own, so they would show what a policy bans.
    pub(super) fn may_see_alternatives(&self) -> bool {
        self.rules.policy.is_empty() || self.check_inside().is_ok()
    }

    /// Whether it may change how long a model stays loaded, which is the same for everyone.
    pub fn may_unload(&self) -> bool {
        self.key.as_ref().is_none_or(|key| key.unload.or(key.inside) != Some(false))
    }

    /// When a remote caller's request has had all its time.
    pub fn deadline(&self) -> Instant {
        self.arrived + self.rules.limits.request_s.duration()
    }

    /// Gives up on `work` at the deadline, or when the server closes.
    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T, ApiError> {
        if self.presence.is_none() {
            return Ok(work.await);
        }
        let limit = self.rules.limits.request_s;
        let late = || ApiError::new(Code::TimedOut, format!("it ran past request_s = {}", limit.0));
        // A timeout alone would never stop work that is always ready.
        let left = self.deadline().checked_duration_since(Instant::now()).ok_or_else(late)?;
        let mut is_closing = self.service.is_closing.subscribe();
        tokio::select! {
            biased;
            _ = is_closing.wait_for(|&is_closing| is_closing) => {
                let limit = self.rules.limits.drain_s.0;
                let message = format!("the server is stopping, and it ran past drain_s = {limit}");
                Err(ApiError::new(Code::ShuttingDown, message))
            }
            outcome = tokio::time::timeout(left, work) => outcome.map_err(|_| late()),
        }
    }

    pub(super) fn is_present(&self) -> bool {
        self.presence.as_ref().is_none_or(|presence| presence.strong_count() > 0)
    }

    pub(super) fn check_plugin(&self, call: &PluginCall) -> Result<(), ApiError> {
        let name = call.name.as_str();
        if name == bundled::TOOLS && call.option.is_some() && !self.may_run(name) {
            let list = if self.rules.allows(name) {
                "this key's `plugins`"
            } else {
                "`allow` under [plugins]"
            };
            let message =
                format!("tool calls need the plugin `{name}`; the operator can add it to {list}");
            return Err(ApiError::new(Code::PluginNotAllowed, message).with_plugin(name));
        }
        if call.option.is_some()
            && self.rules.catalog.displaced.get(name).is_some_and(Option::is_none)
        {
            let message = format!("the bundled plugin `{name}` is not allowed");
            return Err(ApiError::new(Code::PluginNotAllowed, message).with_plugin(name));
        }
        if !self.rules.allows(name) {
            let names = self.plugins().map(|(name, _)| name);
            return Err(unknown(Code::UnknownPlugin, "plugin", name, names).with_plugin(name));
        }
        let message = || format!("this key may not run the plugin `{name}`");
        match self.may_run(name) {
            true => Ok(()),
            false => Err(ApiError::new(Code::PluginNotAllowed, message()).with_plugin(name)),
        }
    }

    fn may_run(&self, plugin: &str) -> bool {
        let listed = self.key.as_ref().and_then(|key| key.plugins.as_ref());
        self.rules.allows(plugin) && listed.is_none_or(|names| names.iter().any(|n| n == plugin))
    }
}
