//! One instance of a plugin, called by hand: for checks, benchmarks and tests.

use futures_lite::future::block_on;
use logitbox_engine::{
    FinishReason, Logits, NamedSearch, Needs, RandomStream, Request, Shape, Sights, Stage,
    StageError, Start, Token, Verdict,
};
use serde_json::Value;

use crate::host::Host;
use crate::stage::PluginStage;
use crate::{PreparedPlugin, StageTerms};

/// The calls are those of [`Stage`], under the same limits as in a request.
pub struct Trial {
    stage: PluginStage,
    needs: Needs,
}

impl Trial {
    /// What `start` is told can be generated.
    pub const MAX_TOKENS: usize = 4096;

    pub fn start(
        plugin: &PreparedPlugin,
        params: &Value,
        prompt: &[Token],
    ) -> Result<Self, StageError> {
        Self::start_on(Shape::MADE_UP, plugin, params, prompt)
    }

    /// For a model of this shape.
    pub fn start_on(
        shape: Shape,
        plugin: &PreparedPlugin,
        params: &Value,
        prompt: &[Token],
    ) -> Result<Self, StageError> {
        let mut start = Start::new(prompt, Self::MAX_TOKENS, RandomStream::new(0, ""));
        start.shape = shape;
        Self::start_with(start, plugin, params)
    }

    pub fn start_with(
        start: Start,
        plugin: &PreparedPlugin,
        params: &Value,
    ) -> Result<Self, StageError> {
        let (mut stage, prompt, shape) = (plugin.plugin_stage(params)?, start.prompt, start.shape);
        block_on(stage.start(start).outcome())?;
        let needs = stage.take_needs();
        needs.check(prompt, &shape, plugin.tokenizer.vocabulary())?;
        Ok(Self { stage, needs })
    }

    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    /// Makes up all that it watches, for the next `step`. `logits` gives a new vector each time.
    pub fn show_made_up(&mut self, mut logits: impl FnMut() -> Vec<f32>) {
        let Needs { companions, states, layer_logits, .. } = &self.needs;
        let sights = Sights {
            companions: companions.iter().map(|_| logits().into()).collect(),
            states: states
                .iter()
                .map(|&at| (at, logits()[..Shape::MADE_UP.width].into()))
                .collect(),
            layer_logits: layer_logits.iter().map(|&layer| (layer, logits().into())).collect(),
        };
        self.show(sights);
    }

    pub fn show(&mut self, sights: Sights) {
        self.stage.show(sights);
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

    /// For calls that no request would have made.
    pub(crate) fn forget_output(&mut self) {
        self.stage.host().into_iter().for_each(Host::forget_output);
    }

    /// Replaces the stream behind `random`.
    pub fn use_random(&mut self, stream: RandomStream) {
        self.stage.reseed(stream);
    }

    /// The most linear memory that it has had, with its snapshot.
    pub fn memory_bytes(&self) -> usize {
        self.stage.instance.as_ref().map_or(0, |instance| instance.store.data().memory_bytes)
    }
}

/// One for the engine to rehearse.
pub(crate) fn search_request(
    plugin: &PreparedPlugin,
    params: &Value,
    prompt: Vec<Token>,
    max_tokens: usize,
) -> Result<Request, StageError> {
    let search = plugin.search_on(StageTerms::default(), params)?;
    let mut request = Request::new(prompt, 0);
    request.search = Some(NamedSearch { name: "search".into(), search });
    request.max_tokens = max_tokens;
    Ok(request)
}
