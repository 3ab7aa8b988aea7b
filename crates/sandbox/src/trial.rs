//! One instance of a plugin, called by hand: for checks, benchmarks and tests.

use futures_lite::future::block_on;
use logitbox_engine::{
    FinishReason, Logits, RandomStream, Stage, StageError, Start, Token, Verdict,
};
use serde_json::Value;

use crate::PreparedPlugin;
use crate::stage::PluginStage;

/// The calls are those of [`Stage`], under the same limits as in a request.
pub struct Trial {
    stage: PluginStage,
}

impl Trial {
    /// What `start` is told can be generated.
    pub const MAX_TOKENS: usize = 4096;

    pub fn start(
        plugin: &PreparedPlugin,
        params: &Value,
        prompt: &[Token],
    ) -> Result<Self, StageError> {
        let stage = plugin.plugin_stage(params);
        let mut stage = stage.map_err(|error| StageError::Refused(error.message))?;
        let start = Start::new(prompt, Self::MAX_TOKENS, RandomStream::new(0, ""));
        block_on(stage.start(start).outcome())?;
        Ok(Self { stage })
    }

    pub fn draft(&mut self) -> Result<Vec<Token>, StageError> {
        block_on(self.stage.draft().outcome())
    }

    pub fn step(&mut self, logits: &mut Logits) -> Result<(), StageError> {
        block_on(self.stage.step(logits).outcome())
    }

    /// Returns the verdict without acting on it.
    pub fn accept(&mut self, token: Token) -> Result<Verdict, StageError> {
        block_on(self.stage.accept(token).outcome())
    }

    /// Panics if fewer than `count` tokens were accepted.
    pub fn rewind(&mut self, count: usize) -> Result<(), StageError> {
        block_on(self.stage.rewind(count).outcome())
    }

    pub fn finish(&mut self, reason: FinishReason) -> Result<(), StageError> {
        block_on(self.stage.finish(reason).outcome())
    }

    pub fn take_emitted(&mut self) -> Vec<Value> {
        // Each was checked as it was emitted.
        let parse = |text: &str| text.parse().unwrap_or_default();
        self.stage.take_emitted().iter().map(|json| parse(json.get())).collect()
    }

    /// Replaces the stream behind `random`.
    pub fn use_random(&mut self, stream: RandomStream) {
        if let Some(instance) = &mut self.stage.instance {
            instance.store.data_mut().random = Some(stream);
        }
    }

    /// The most linear memory that it has had, with its snapshot.
    pub fn memory_bytes(&self) -> usize {
        self.stage.instance.as_ref().map_or(0, |instance| instance.store.data().memory_bytes)
    }
}
