//! Times a plugin's calls on made-up generations.

use std::time::{Duration, Instant};

use logitbox_engine::{
    Distribution, Logits, RandomStream, StageError, Verdict, Vocabulary, rehearse,
};
use serde_json::Value;

use crate::trial::search_request;
use crate::{PreparedPlugin, Trial};

const STEPS: usize = 1000;
const STEPS_PER_GENERATION: usize = 100;

/// A slow plugin gets fewer steps.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Costs {
    pub starts: Vec<Duration>,
    /// A step is `draft`, `step` and `accept`, with the copying that they take.
    pub steps: Vec<Duration>,
    pub memory_bytes: usize,
}

impl Costs {
    pub fn measure(plugin: &PreparedPlugin, params: &Value) -> Result<Self, StageError> {
        let (mut costs, mut random) = (Self::default(), RandomStream::new(1, "logits"));
        let deadline = Instant::now() + PATIENCE;
        while costs.steps.is_empty() || (costs.steps.len() < STEPS && Instant::now() < deadline) {
            match plugin.is_search() {
                true => costs.add_search(plugin, params, &mut random)?,
                false => costs.add_generation(plugin, params, &mut random, deadline)?,
            }
        }
        Ok(costs)
    }

    /// Its steps are the time in its own calls, spread evenly over its passes.
    fn add_search(
        &mut self,
        plugin: &PreparedPlugin,
        params: &Value,
        random: &mut RandomStream,
    ) -> Result<(), StageError> {
        let began = Instant::now();
        let trial = Trial::start(plugin, params, &[0])?;
        self.starts.push(began.elapsed());
        self.memory_bytes = trial.memory_bytes();
        let request = search_request(plugin, params, vec![0], STEPS_PER_GENERATION)?;
        let vocabulary = plugin.tokenizer.vocabulary();
        let outcome = rehearse(request, vocabulary, |_| made_up_logits(vocabulary, random));
        let (_, summary) = outcome.map_err(|error| StageError::Failed(error.to_string()))?;
        let passes = summary.usage.forward_passes.max(1);
        self.steps.extend(vec![summary.timings.added_stages / passes as u32; passes]);
        Ok(())
    }

    fn add_generation(
        &mut self,
        plugin: &PreparedPlugin,
        params: &Value,
        random: &mut RandomStream,
        deadline: Instant,
    ) -> Result<(), StageError> {
        let vocabulary = plugin.tokenizer.vocabulary();
        let prompt = plugin.tokenizer.spell(&"the cat sat on the mat, ".repeat(8));
        let prompt = prompt.map_err(|error| StageError::Failed(error.to_string()))?;
        let began = Instant::now();
        let mut trial = Trial::start(plugin, params, &prompt)?;
        self.starts.push(began.elapsed());
        for _ in 0..STEPS_PER_GENERATION {
            let mut logits = Logits::new(&made_up_logits(vocabulary, random))?;
            trial.show_made_up(|| made_up_logits(vocabulary, random));
            let began = Instant::now();
            trial.draft()?;
            trial.step(&mut logits)?;
            let before_the_draw = began.elapsed();
            if !logits.has_candidates() {
                return Err(StageError::Failed("the plugin banned every token".into()));
            }
            let token = Distribution::new(logits.values()).draw(random.next_unit());
            let began = Instant::now();
            let verdict = trial.accept(token)?;
            self.steps.push(before_the_draw + began.elapsed());
            if !matches!(verdict, Verdict::Proceed { .. })
                || vocabulary.is_end(token)
                || began > deadline
            {
                break;
            }
        }
        self.memory_bytes = self.memory_bytes.max(trial.memory_bytes());
        Ok(())
    }
}

/// As from a real model, a few tokens have most of the probability.
fn made_up_logits(vocabulary: &Vocabulary, random: &mut RandomStream) -> Vec<f32> {
    vocabulary.tokens().map(|_| -1.5 * (1.0 - random.next_unit()).ln() as f32).collect()
}
