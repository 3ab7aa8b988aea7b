//! From the plugins that a request or the policy names, to the engine's stages.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use logitbox_engine::{
    Engine, FinishReason, Logits, NamedStage, Stage, StageError, Start, Token, Verdict, Work,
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
}

impl PluginCall {
    pub fn stage_name(&self) -> &str {
        self.id.as_ref().unwrap_or(&self.name)
    }
}

/// One version's plugins, for one model. One that couldn't be prepared fails only its own requests.
pub(super) struct Prepared(BTreeMap<String, Result<PreparedPlugin, String>>);

impl Prepared {
    pub fn new(rules: &Rules, engine: &Engine) -> Self {
        let plugins = rules.catalog.plugins.iter().filter(|_| engine.check_generates().is_ok());
        let prepared = plugins.map(|(name, plugin)| {
            (name.clone(), plugin.prepare(engine.tokenizer()).map_err(|error| error.to_string()))
        });
        Self(prepared.collect())
    }

    /// Whether every plugin is ready, and the policy starts.
    pub fn check(&self, rules: &Rules) -> Result<()> {
        for (name, prepared) in &self.0 {
            let plugin = prepared.as_ref().map_err(|reason| anyhow!("{reason}"));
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
        let plugins = calls.iter().chain(&rules.policy).filter_map(|call| self.0.get(&call.name));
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
        call: &PluginCall,
        is_policy: bool,
        account: &Account,
        metrics: &Metrics,
    ) -> Result<NamedStage, ApiError> {
        use logitbox_engine::Error::{InvalidParams, StageFailed};
        let name = call.stage_name().to_owned();
        let plugin = self.0[&call.name].as_ref();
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
