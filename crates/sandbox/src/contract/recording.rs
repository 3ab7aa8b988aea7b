//! Real generations. The engine runs the plugin once, and all that it was given is kept, so that other
//! instances can be taken through the same turns without the model.

use std::sync::Arc;

use logitbox_engine::{
    FinishReason, Logits, NamedStage, Needs, RandomStream, Request, Shape, Sights, Stage,
    StageError, Start, Token, Verdict, Work,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::player::{Scene, Script};
use super::{Breach, RealModel};
use crate::{PreparedPlugin, Trial};

const LONGEST_DETOUR: usize = 8;

#[derive(Default)]
pub(super) struct Recording {
    run: u64,
    prompt: Vec<Token>,
    max_tokens: usize,
    shape: Shape,
    turns: Vec<Recorded>,
}

struct Recorded {
    logits: Vec<f32>,
    sights: Sights,
    token: Option<Token>,
    /// Whether the plugin took that token back.
    is_rewound: bool,
}

/// Where the tokens come from that are accepted and taken back.
pub(super) enum Detours<'a> {
    /// The generation's own next ones, which set off whatever its text sets off.
    Ahead,
    /// Another generation's, so that the text goes on differently afterwards.
    Through(&'a Recording),
}

impl Recording {
    /// The first run is greedy, as that is the text which an author expects of a prompt.
    pub fn make(
        plugin: &PreparedPlugin,
        params: &Value,
        model: &RealModel,
        run: u64,
    ) -> Result<Self, Breach> {
        let stage = plugin.stage(params);
        let stage = stage.map_err(|error| Breach { run, position: 0, problem: error.message })?;
        let recording = Arc::new(Mutex::new(Self { run, ..Self::default() }));
        let recorder =
            Recorder { stage, recording: Arc::clone(&recording), sights: Sights::default() };
        let mut request = Request::new(model.prompt.clone(), run);
        request.max_tokens = model.max_tokens;
        request.sampling.temperature = if run == 1 { 0.0 } else { 1.0 };
        request.stages.push(NamedStage { name: plugin.name().into(), stage: Box::new(recorder) });
        let outcome = (model.generate)(request);
        let recording = std::mem::take(&mut *recording.lock());
        let position = recording.turns.len();
        outcome.map(|_| recording).map_err(|problem| Breach { run, position, problem })
    }

    pub fn script<'a>(&'a self, detours: Detours<'a>) -> impl Script + 'a {
        Replayed { recording: self, detours }
    }

    /// The plugin's stream for a turn, or for its start.
    fn random(&self, turn: Option<usize>) -> RandomStream {
        RandomStream::new(self.run, &format!("plugin {turn:?}"))
    }

    fn scene(&self, number: usize, trial: &mut Trial) -> Option<Scene> {
        let Recorded { logits, sights, token, .. } = self.turns.get(number)?;
        trial.use_random(self.random(Some(number)));
        trial.show(sights.clone());
        let draws = RandomStream::new(self.run, &format!("turn {number}"));
        Some(Scene { logits: logits.clone(), must_leave_one: false, token: *token, draws })
    }
}

struct Replayed<'a> {
    recording: &'a Recording,
    detours: Detours<'a>,
}

impl Script for Replayed<'_> {
    fn start(&self, plugin: &PreparedPlugin, params: &Value) -> Result<Trial, StageError> {
        let Recording { prompt, max_tokens, shape, .. } = self.recording;
        let mut start = Start::new(prompt, *max_tokens, self.recording.random(None));
        start.shape = *shape;
        Trial::start_with(start, plugin, params)
    }

    fn turn(&self, number: usize, trial: &mut Trial) -> Option<Scene> {
        self.recording.scene(number, trial)
    }

    fn detour(&self, number: usize, index: usize, trial: &mut Trial) -> Option<Scene> {
        let source = match self.detours {
            Detours::Ahead => self.recording,
            Detours::Through(other) => other,
        };
        // The first runs to the end, so that all that is set off anywhere has to be undone.
        let length = if number == 0 { usize::MAX } else { 1 + number % LONGEST_DETOUR };
        let fits = index < length && number < self.recording.turns.len();
        source.turns.get(number + index).filter(|turn| fits && !turn.is_rewound)?;
        source.scene(number + index, trial)
    }

    fn max_tokens(&self) -> usize {
        self.recording.max_tokens
    }

    fn is_real(&self) -> bool {
        true
    }
}

struct Recorder {
    stage: Box<dyn Stage>,
    recording: Arc<Mutex<Recording>>,
    /// For the next step.
    sights: Sights,
}

impl Stage for Recorder {
    fn start<'a>(&'a mut self, mut start: Start<'a>) -> Work<'a, ()> {
        let recording = &mut *self.recording.lock();
        (recording.prompt, recording.max_tokens) = (start.prompt.to_vec(), start.max_tokens);
        (recording.shape, start.random) = (start.shape, recording.random(None));
        self.stage.start(start)
    }

    fn take_needs(&mut self) -> Needs {
        self.stage.take_needs()
    }

    fn show(&mut self, sights: Sights) {
        self.sights = sights;
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let (recording, sights) = (&mut *self.recording.lock(), self.sights.clone());
        self.stage.reseed(recording.random(Some(recording.turns.len())));
        self.stage.show(sights.clone());
        let given = logits.values().to_vec();
        recording.turns.push(Recorded { logits: given, sights, token: None, is_rewound: false });
        self.stage.step(logits)
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        Work::later(async move {
            let verdict = self.stage.accept(token).outcome().await?;
            if let Some(turn) = self.recording.lock().turns.last_mut() {
                (turn.token, turn.is_rewound) =
                    (Some(token), matches!(verdict, Verdict::Rewind(_)));
            }
            Ok(verdict)
        })
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.stage.rewind(count)
    }

    fn finish(&mut self, reason: FinishReason) -> Work<'_, ()> {
        self.stage.finish(reason)
    }
}
