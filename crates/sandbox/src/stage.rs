//! A plugin as the pipeline sees it.

use std::sync::Arc;
use std::time::Duration;

use logitbox_engine::{
    BadEdit, FinishReason, Logits, Needs, RandomStream, Sights, Stage, StageError, StageKind,
    Start, Token, Verdict, Work,
};
use serde_json::value::RawValue;

use crate::bindings::sampler::{self, Candidate, Edit};
use crate::budget::FORK_HEADROOM;
use crate::error::abridge;
use crate::forking::copy_state;
use crate::freeing::free;
use crate::host::{Export, Host};
use crate::instance::{Instance, explained, flatten};
use crate::{Account, Power, PreparedPlugin};

const NO_ROOM_TO_FORK: &str = "the copies of it that a search or `forced` takes need more than is left of \
                               plugin_memory_mb; a narrower search takes fewer";

/// What a server asks of a plugin's stage.
#[derive(Default, Clone)]
pub struct StageTerms {
    /// The instance's memory goes on it.
    pub account: Account,
    /// Gets each call's time, so that a request that fails or is cancelled counts too.
    pub meter: Option<Arc<dyn Fn(Duration) + Send + Sync>>,
    /// Whether the params are none of the client's business. A reason to refuse them can quote them.
    pub has_secret_params: bool,
    /// Whether the plugin is known to be a cut, which a policy must come before.
    pub is_cut: bool,
}

pub(crate) struct PluginStage {
    plugin: PreparedPlugin,
    params: String,
    pub instance: Option<Instance>,
    pub terms: StageTerms,
    generated: usize,
    rewound: usize,
    /// What it is shown at each step, which the engine holds for every fork.
    shown_bytes: usize,
}

impl PluginStage {
    pub fn new(plugin: PreparedPlugin, params: String) -> Self {
        Self {
            plugin,
            params,
            instance: None,
            terms: StageTerms::default(),
            generated: 0,
            rewound: 0,
            shown_bytes: 0,
        }
    }

    pub fn host(&mut self) -> Option<&mut Host> {
        self.instance.as_mut().map(|instance| instance.store.data_mut())
    }

    fn instance(&mut self) -> Result<&mut Instance, String> {
        self.instance.as_mut().ok_or("it was not started".into())
    }

    async fn instantiate(
        plugin: &PreparedPlugin,
        terms: &StageTerms,
        bytes: usize,
    ) -> Result<Instance, StageError> {
        let full =
            || StageError::NoRoom("plugin_memory_mb is used up, or this key's half of it".into());
        let share = plugin.share(bytes, &terms.account).ok_or_else(full)?;
        plugin.instantiate(Some(share)).await.map_err(StageError::Failed)
    }

    fn within_limits(&mut self, verdict: sampler::Verdict) -> Result<Verdict, String> {
        let limits = &self.plugin.limits;
        match verdict {
            sampler::Verdict::Stop => Ok(Verdict::Stop),
            sampler::Verdict::Proceed(hold) => {
                let (hold, limit) = (hold as usize, limits.held_tokens);
                match hold.min(self.generated) <= limit as usize {
                    true => Ok(Verdict::Proceed { hold }),
                    false => Err(format!("it held more than held_tokens = {limit}")),
                }
            }
            sampler::Verdict::Rewind(count) => {
                let (count, limit) = (count as usize, limits.rewound_tokens);
                self.rewound += count.min(self.generated);
                match self.rewound <= limit as usize {
                    true => Ok(Verdict::Rewind(count)),
                    false => Err(format!("it took back more than rewound_tokens = {limit}")),
                }
            }
        }
    }
}

impl Drop for PluginStage {
    fn drop(&mut self) {
        if let Some(instance) = self.instance.take() {
            let bytes = instance.store.data().memory_bytes;
            free(instance, bytes);
        }
    }
}

/// Work whose every error is the plugin's fault.
fn work<'a, T>(call: impl Future<Output = Result<T, String>> + Send + 'a) -> Work<'a, T> {
    Work::later(async { call.await.map_err(StageError::Failed) })
}

impl Stage for PluginStage {
    fn kind(&self) -> StageKind {
        if self.terms.is_cut { StageKind::AddedCut } else { StageKind::Added }
    }

    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        Work::later(async move {
            let instance = self.instance.insert(
                Self::instantiate(&self.plugin, &self.terms, self.plugin.starting_bytes()).await?,
            );
            let (plugin, store) = instance.enter(Export::Start);
            let host = store.data_mut();
            (host.random, host.sample, host.shape) =
                (Some(start.random), start.sample, start.shape);
            let params = std::mem::take(&mut self.params);
            let max_tokens = start.max_tokens as u32;
            let started = plugin.call_start(&mut *store, &params, start.prompt, max_tokens).await;
            let started = explained(started, store).map_err(StageError::Failed)?;
            started.map_err(|message| match self.terms.has_secret_params {
                true => StageError::Failed("it refused to start".into()),
                false => StageError::Refused(abridge(message)),
            })
        })
    }

    fn may_take_back(&self) -> bool {
        self.plugin.powers.contains(&Power::Prompt)
    }

    fn take_needs(&mut self) -> Needs {
        let Some(Host { needs, .. }) = self.host() else {
            return Needs::default();
        };
        // It keeps the layers, which are all that it may read.
        let (states, layer_logits) = (needs.states.clone(), needs.layer_logits.clone());
        let needs = std::mem::replace(needs, Needs { states, layer_logits, ..Needs::default() });
        let vectors = needs.companions.len() + needs.layer_logits.len();
        self.shown_bytes = vectors * self.plugin.tokenizer.vocabulary().size() * size_of::<f32>();
        needs
    }

    fn show(&mut self, sights: Sights) {
        if let Some(host) = self.host() {
            host.sights = sights;
        }
    }

    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::later(async move {
            let mut fork = Self::new(self.plugin.clone(), String::new());
            (fork.terms, fork.generated, fork.rewound) =
                (self.terms.clone(), self.generated, self.rewound);
            let bytes =
                self.host().map_or(0, |host| host.memory_bytes) + self.shown_bytes + FORK_HEADROOM;
            fork.shown_bytes = self.shown_bytes;
            let copy = match Self::instantiate(&self.plugin, &self.terms, bytes).await {
                Err(StageError::NoRoom(_)) => Err(StageError::Failed(NO_ROOM_TO_FORK.into())),
                other => other,
            };
            let copy = fork.instance.insert(copy?);
            let original = self.instance().map_err(StageError::Failed)?;
            copy.store.data_mut().inherit(original.store.data());
            copy_state(original, copy).await.map_err(StageError::Failed)?;
            Ok(Box::new(fork) as _)
        })
    }

    fn reseed(&mut self, random: RandomStream) {
        if let Some(host) = self.host() {
            host.random = Some(random);
        }
    }

    fn draft(&mut self) -> Work<'_, Vec<Token>> {
        work(async move {
            let (plugin, store) = self.instance()?.enter(Export::Draft);
            explained(plugin.call_draft(&mut *store).await, store)
        })
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        work(async move {
            let (plugin, store) = self.instance()?.enter(Export::Step);
            let edit = flatten(plugin.call_step(&mut *store, logits.values()).await, store)?;
            apply(edit, logits).map_err(|error| format!("its edit is invalid: {error}"))
        })
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        work(async move {
            self.generated += 1;
            let (plugin, store) = self.instance()?.enter(Export::Accept);
            let verdict = flatten(plugin.call_accept(&mut *store, token).await, store)?;
            self.within_limits(verdict)
        })
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        work(async move {
            self.generated -= count;
            let (plugin, store) = self.instance()?.enter(Export::Rewind);
            flatten(plugin.call_rewind(&mut *store, count as u32).await, store)
        })
    }

    fn finish(&mut self, reason: FinishReason) -> Work<'_, ()> {
        let reason = match reason {
            FinishReason::EndToken => sampler::FinishReason::EndToken,
            FinishReason::Length => sampler::FinishReason::Length,
            FinishReason::StopString => sampler::FinishReason::StopString,
            FinishReason::Stage => sampler::FinishReason::Plugin,
        };
        work(async move {
            let (plugin, store) = self.instance()?.enter(Export::Finish);
            explained(plugin.call_finish(&mut *store, reason).await, store)
        })
    }

    fn took(&mut self, time: Duration) {
        self.terms.meter.iter().for_each(|meter| meter(time));
    }

    fn take_emitted(&mut self) -> Vec<Box<RawValue>> {
        self.host().map(|host| std::mem::take(&mut host.emitted)).unwrap_or_default()
    }
}

fn apply(edit: Edit, logits: &mut Logits) -> Result<(), BadEdit> {
    let pair = |candidate: Candidate| (candidate.token, candidate.logit);
    match edit {
        Edit::Pass => Ok(()),
        Edit::Set(changes) => changes.iter().try_for_each(|c| logits.set(c.token, c.logit)),
        Edit::Only(kept) => logits.keep_only(kept.into_iter().map(pair)),
        Edit::Mask(words) => logits.mask(&words),
        Edit::Replace(values) => logits.replace(&values),
    }
}
