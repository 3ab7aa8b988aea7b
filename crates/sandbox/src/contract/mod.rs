//! Drives a plugin through generations, made up or real, and looks for what breaks the interface's contract.

mod made_up;
mod player;
mod recording;
mod searches;

use std::cell::OnceCell;

use logitbox_engine::{Piece, Request, Summary, Token};
use serde_json::Value;

use crate::PreparedPlugin;
use made_up::MadeUp;
use player::{Script, play};
use recording::{Detours, Recording};

/// Each rule is tried on the same generations, and compared with the first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Every call succeeds, within the limits, with a valid edit or verdict.
    Steps,
    /// Asking for a draft changes nothing.
    Drafts,
    /// After another plugin's rewind, it acts as if the tokens taken back had never come.
    Rewinds,
    /// A search commits a branch within its limits, and the same one on a second run.
    Commits,
    /// It does so too beside a stage that bans, holds and rewinds.
    Yields,
}

impl Rule {
    pub fn of(plugin: &PreparedPlugin) -> &'static [Self] {
        match plugin.is_search() {
            true => &[Self::Commits, Self::Yields],
            false => &[Self::Steps, Self::Drafts, Self::Rewinds],
        }
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("in generation {run}, at token {position}: {problem}")]
pub struct Breach {
    pub run: u64,
    /// From 1, or 0 before the first.
    pub position: usize,
    pub problem: String,
}

/// How far a rule that held was put to the test.
#[derive(Default)]
pub struct Tried {
    pub steps: usize,
    /// Whether the plugin changed a logit, rewound, stopped, drafted, emitted, or drove the model.
    pub has_acted: bool,
}

/// A model and a prompt to try a plugin on.
pub struct RealModel<'a> {
    pub prompt: Vec<Token>,
    pub max_tokens: usize,
    pub generate: Box<dyn Fn(Request) -> Generated + 'a>,
}

type Generated = Result<(Piece, Summary), String>;

/// A plugin with the generations that try it, which are the same for each rule.
pub struct Contract<'a> {
    plugin: &'a PreparedPlugin,
    params: &'a Value,
    generations: u64,
    model: Option<RealModel<'a>>,
    recordings: OnceCell<Result<Vec<Recording>, Breach>>,
}

impl<'a> Contract<'a> {
    pub fn made_up(plugin: &'a PreparedPlugin, params: &'a Value, generations: u64) -> Self {
        Self { plugin, params, generations, model: None, recordings: OnceCell::new() }
    }

    pub fn real(
        plugin: &'a PreparedPlugin,
        params: &'a Value,
        generations: u64,
        model: RealModel<'a>,
    ) -> Self {
        Self { model: Some(model), ..Self::made_up(plugin, params, generations) }
    }

    pub fn check(&self, rule: Rule) -> Result<Tried, Breach> {
        let mut tried = Tried::default();
        for run in 1..=self.generations {
            if matches!(rule, Rule::Commits | Rule::Yields) {
                tried.steps += self.check_search(run, rule)?;
                tried.has_acted = true;
            } else if let Some(model) = &self.model {
                let all = self.recordings(model)?;
                let (own, next) = (&all[run as usize - 1], &all[run as usize % all.len()]);
                self.compare(&own.script(Detours::Ahead), run, rule, &mut tried)?;
                if rule == Rule::Rewinds && all.len() > 1 {
                    self.compare(&own.script(Detours::Through(next)), run, rule, &mut tried)?;
                }
            } else {
                self.compare(&MadeUp::new(self.plugin, run), run, rule, &mut tried)?;
            }
        }
        Ok(tried)
    }

    fn recordings(&self, model: &RealModel) -> Result<&[Recording], Breach> {
        let record = |run| Recording::make(self.plugin, self.params, model, run);
        let all = self.recordings.get_or_init(|| (1..=self.generations).map(record).collect());
        all.as_deref().map_err(Breach::clone)
    }

    /// Plays a script plainly, and again as `rule` varies it.
    fn compare(
        &self,
        script: &dyn Script,
        run: u64,
        rule: Rule,
        tried: &mut Tried,
    ) -> Result<(), Breach> {
        let play = |rule| {
            let played = play(self.plugin, self.params, script, rule);
            played.map_err(|(position, error)| Breach { run, position, problem: error.to_string() })
        };
        let (plain, varied) = (play(Rule::Steps)?, play(rule)?);
        tried.steps += varied.turns.iter().filter(|turn| !turn.logits.is_empty()).count();
        tried.has_acted |= varied.has_acted;
        let Some((expected, found)) = plain.turns.iter().zip(&varied.turns).find(|(a, b)| a != b)
        else {
            return Ok(());
        };
        let cause = match rule {
            Rule::Steps | Rule::Commits | Rule::Yields => "on a second run",
            Rule::Drafts => "once `draft` is called",
            Rule::Rewinds => "after other tokens were accepted and taken back",
        };
        let problem = format!("{cause}, {}{}", expected.difference(found), varied.context(found));
        Err(Breach { run, position: found.position, problem })
    }
}
