//! From the plugins that a request or the policy names, to the engine's stages.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use logitbox_engine::{
    FinishReason, Logits, NamedStage, Stage, StageError, Start, Token, Tokenizer, Verdict, Work,
};
use logitbox_sandbox::{Account, PreparedPlugin, Trial};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Rules;
use crate::error::{ApiError, Code};
use crate::metrics::{Metrics, SecondsCounter, label};

/// A plugin as a request names it.
pub struct PluginCall {
    pub name: String,
    /// The name of its stage, if not the plugin's own.
    pub id: Option<String>,
    pub params: Value,
    /// Whether a dialect's option stands for it, so that it is the bundled one that is meant.
    pub is_option: bool,
}

impl PluginCall {
    /// As listed, but `ban-phrases` follows the constraints beside it, since it must see what they
    /// allow to find a way round a phrase. All three only ban tokens, so nothing else changes.
    pub fn in_running_order(listed: Vec<impl Into<Self>>) -> Vec<Self> {
        let mut calls = Vec::from_iter(listed.into_iter().map(Into::into));
        let only_bans = |call: &Self| ["json", "grammar", "ban-phrases"].contains(&&*call.name);
        for run in calls.chunk_by_mut(|one, next| only_bans(one) && only_bans(next)) {
            run.sort_by_key(|call| call.name == "ban-phrases");
        }
        calls
    }

    pub fn stage_name(&self) -> &str {
        self.id.as_ref().unwrap_or(&self.name)
    }
}

type Preparation = OnceLock<Result<PreparedPlugin, String>>;

/// One version's plugins, for one model. Each is prepared when it is first needed, and one that
/// can't be fails only its own requests.
pub(super) struct Prepared {
    tokenizer: Arc<Tokenizer>,
    listed: BTreeMap<String, Preparation>,
    displaced: BTreeMap<String, Preparation>,
}

impl Prepared {
    pub fn new(rules: &Rules, tokenizer: &Arc<Tokenizer>) -> Self {
        let unprepared = |name: &String| (name.clone(), OnceLock::new());
        Self {
            tokenizer: Arc::clone(tokenizer),
            listed: rules.catalog.plugins.keys().map(unprepared).collect(),
            displaced: rules.catalog.displaced.keys().map(unprepared).collect(),
        }
    }

    /// The first call for a plugin can take seconds, and holds up no call for another.
    fn get(&self, rules: &Rules, name: &str, is_option: bool) -> Result<&PreparedPlugin, &String> {
        let (plugin, preparation) = match rules.catalog.displaced.get(name) {
            Some(Some(bundled)) if is_option => (bundled, &self.displaced[name]),
            _ => (&rules.catalog.plugins[name], &self.listed[name]),
        };
        preparation
            .get_or_init(|| plugin.prepare(&self.tokenizer).map_err(|error| error.to_string()))
            .as_ref()
    }

    /// Whether each of these plugins is ready, and the policy starts.
    pub fn check<'a>(&self, rules: &Rules, names: impl Iterator<Item = &'a String>) -> Result<()> {
        for name in names {
            let plugin = self.get(rules, name, false).map_err(|reason| anyhow!("{reason}"));
            let plugin = plugin.with_context(|| format!("cannot prepare the plugin `{name}`"))?;
            for call in rules.policy.iter().filter(|call| call.name == *name) {
                match Trial::start(plugin, &call.params, &[0]) {
                    Ok(_) | Err(StageError::NoRoom(_)) => {}
                    Err(error) => {
                        return Err(error).context(format!("the policy `{name}` can't start"));
                    }
                }
            }
        }
        Ok(self.check_size(rules, &[], 1)?)
    }

    /// Refuses plugins that couldn't all start, with the policy, even on an idle server.
    pub fn check_size(
        &self,
        rules: &Rules,
        calls: &[PluginCall],
        samples: usize,
    ) -> Result<(), ApiError> {
        let plugins = calls
            .iter()
            .chain(&rules.policy)
            .map(|call| self.get(rules, &call.name, call.is_option));
        let bytes = samples * plugins.flatten().map(PreparedPlugin::starting_bytes).sum::<usize>();
        let (needed, limit) = (bytes.div_ceil(1 << 20), rules.limits.plugin_memory_mb);
        if needed <= limit.get() as usize / 2 {
            return Ok(());
        }
        let message =
            format!("its plugins need {needed} MB, over half of plugin_memory_mb = {limit}");
        Err(ApiError::new(Code::TooLarge, message))
    }

    pub fn stage(
        &self,
        rules: &Rules,
        call: &PluginCall,
        is_policy: bool,
        account: &Account,
        metrics: &Metrics,
    ) -> Result<NamedStage, ApiError> {
        use logitbox_engine::Error::{InvalidParams, StageFailed};
        let name = call.stage_name().to_owned();
        let plugin = self.get(rules, &call.name, call.is_option);
        let plugin =
            plugin.map_err(|why| StageFailed { stage: name.clone(), message: why.clone() })?;
        let inner = plugin.stage_on(account, &call.params).map_err(|error| ApiError {
            param: error.param,
            ..ApiError::from(InvalidParams { stage: name.clone(), message: error.message })
        })?;
        let plugin = label("plugin", &call.name);
        metrics.plugin_runs.get_or_create(&plugin).inc();
        // Shown as 0 before the first, so that an alert on its rate sees that one.
        drop(metrics.plugin_failures.get_or_create(&plugin));
        let time = metrics.plugin_time.get_or_create_owned(&plugin);
        Ok(NamedStage { name, stage: Box::new(Metered { inner, time, is_policy }) })
    }
}

/// Counts a plugin's time call by call, so that a request that fails or is cancelled counts too.
struct Metered {
    inner: Box<dyn Stage>,
    time: SecondsCounter,
    is_policy: bool,
}

impl Stage for Metered {
    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        Work::later(async {
            match self.inner.start(start).outcome().await {
                // Its reason can quote params that clients may not see.
                Err(StageError::Refused(_)) if self.is_policy => {
                    Err(StageError::Failed("it refused to start".into()))
                }
                outcome => outcome,
            }
        })
    }

    fn draft(&mut self) -> Work<'_, Vec<Token>> {
        self.inner.draft()
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        self.inner.step(logits)
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        self.inner.accept(token)
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.inner.rewind(count)
    }

    fn finish(&mut self, reason: FinishReason) -> Work<'_, ()> {
        self.inner.finish(reason)
    }

    fn take_emitted(&mut self) -> Vec<Box<RawValue>> {
        self.inner.take_emitted()
    }

    fn took(&mut self, time: Duration) {
        self.time.inc_by(time.as_secs_f64());
        self.inner.took(time);
    }
}
