//! Generations that need no model.

use logitbox_engine::{RandomStream, StageError, Token, Vocabulary};
use serde_json::Value;

use super::player::{Scene, Script};
use crate::{PreparedPlugin, Trial};

const TURNS: usize = 40;
const PROMPT: &str = "the cat sat on the mat, and the cat sat on";

/// Tokens that the made-up model prefers, so that its text repeats itself as a real one does.
const FAVOURITES: &str = "the cat\"}";

pub(super) struct MadeUp<'a> {
    vocabulary: &'a Vocabulary,
    pub prompt: Vec<Token>,
    pub favourites: Vec<Token>,
    run: u64,
}

impl<'a> MadeUp<'a> {
    pub fn new(plugin: &'a PreparedPlugin, run: u64) -> Self {
        let spell = |text| plugin.tokenizer.spell(text).unwrap_or_default();
        let vocabulary = plugin.tokenizer.vocabulary();
        Self { vocabulary, prompt: spell(PROMPT), favourites: spell(FAVOURITES), run }
    }

    pub fn logits(&self, random: &mut RandomStream, has_bans: bool) -> Vec<f32> {
        let logit = |token| {
            let unit = random.next_unit() as f32;
            match self.favourites.contains(&token) {
                true => 6.0 + 4.0 * unit,
                false if has_bans && unit < 0.1 => f32::NEG_INFINITY,
                false if self.vocabulary.is_end(token) => 7.0 * unit,
                false => 8.0 * unit - 4.0,
            }
        };
        self.vocabulary.tokens().map(logit).collect()
    }

    /// `name` fixes the logits and every random number.
    fn scene(&self, name: &str, trial: &mut Trial) -> Scene {
        let mut random = RandomStream::new(self.run, name);
        trial.use_random(RandomStream::new(self.run, &format!("plugin {name}")));
        // In every other generation, an earlier stage has banned tokens.
        let has_bans = self.run.is_multiple_of(2);
        let logits = self.logits(&mut random, has_bans);
        trial.show_made_up(|| self.logits(&mut random, false));
        Scene { logits, must_leave_one: !has_bans, token: None, draws: random }
    }
}

impl Script for MadeUp<'_> {
    fn start(&self, plugin: &PreparedPlugin, params: &Value) -> Result<Trial, StageError> {
        Trial::start(plugin, params, &self.prompt)
    }

    fn turn(&self, number: usize, trial: &mut Trial) -> Option<Scene> {
        (number < TURNS).then(|| self.scene(&format!("turn {number}"), trial))
    }

    fn detour(&self, number: usize, index: usize, trial: &mut Trial) -> Option<Scene> {
        let has_one = number < TURNS && number % 3 != 2 && index <= number % 4;
        has_one.then(|| self.scene(&format!("detour {number} {index}"), trial))
    }

    fn max_tokens(&self) -> usize {
        Trial::MAX_TOKENS
    }

    fn is_real(&self) -> bool {
        false
    }
}
