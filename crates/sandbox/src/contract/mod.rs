//! Drives a plugin through made-up generations, and looks for what breaks the interface's contract.

mod searches;

use logitbox_engine::{
    Distribution, FinishReason, Logits, RandomStream, StageError, Token, Verdict, Vocabulary,
};
use serde_json::Value;

use crate::{PreparedPlugin, Trial};

const TURNS: usize = 40;
const PROMPT: &str = "the cat sat on the mat, and the cat sat on";

/// Tokens that the made-up model prefers, so that its text repeats itself as a real one does.
const FAVOURITES: &str = "the cat\"}";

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

#[derive(Debug, thiserror::Error)]
#[error("in generation {run}, at token {position}: {problem}")]
pub struct Breach {
    pub run: u64,
    /// From 1, or 0 before the first.
    pub position: usize,
    pub problem: String,
}

/// Tries `rule` on this many generations, which are the same each time. Returns the steps compared.
pub fn check_contract(
    plugin: &PreparedPlugin,
    params: &Value,
    rule: Rule,
    generations: u64,
) -> Result<usize, Breach> {
    let mut steps = 0;
    for run in 1..=generations {
        if matches!(rule, Rule::Commits | Rule::Yields) {
            steps += searches::check(plugin, params, run, rule)?;
            continue;
        }
        let plain = generate(plugin, params, run, Rule::Steps)?;
        let varied = generate(plugin, params, run, rule)?;
        steps += varied.iter().filter(|turn| !turn.logits.is_empty()).count();
        if let Some((expected, found)) = plain.iter().zip(&varied).find(|(a, b)| a != b) {
            let cause = match rule {
                Rule::Steps | Rule::Commits | Rule::Yields => "on a second run",
                Rule::Drafts => "once `draft` is called",
                Rule::Rewinds => "after other tokens were accepted and taken back",
            };
            let problem = format!("{cause}, {}", expected.difference(found));
            return Err(Breach { run, position: found.position, problem });
        }
    }
    Ok(steps)
}

/// One without logits stands for `finish`.
#[derive(PartialEq)]
struct RecordedStep {
    position: usize,
    logits: Vec<f32>,
    token: Token,
    verdict: Verdict,
    emitted: Vec<Value>,
}

impl RecordedStep {
    fn difference(&self, other: &Self) -> String {
        let mut pairs = self.logits.iter().zip(&other.logits).enumerate();
        match pairs.find(|(_, (a, b))| a != b) {
            Some((token, (a, b))) => format!("the logit of token {token} is {b} and not {a}"),
            None if self.verdict == other.verdict => "it emits something else".into(),
            None => format!("its verdict is {:?} and not {:?}", other.verdict, self.verdict),
        }
    }
}

fn generate(
    plugin: &PreparedPlugin,
    params: &Value,
    run: u64,
    rule: Rule,
) -> Result<Vec<RecordedStep>, Breach> {
    let breach = |position, error: StageError| Breach { run, position, problem: error.to_string() };
    let spell = |text| plugin.tokenizer.spell(text).unwrap_or_default();
    let mut generation = Generation {
        trial: Trial::start(plugin, params, &spell(PROMPT)).map_err(|error| breach(0, error))?,
        vocabulary: plugin.tokenizer.vocabulary(),
        favourites: spell(FAVOURITES),
        run,
        holds: Vec::new(),
    };
    generation.play(rule).map_err(|error| breach(generation.holds.len() + 1, error))
}

struct Generation<'a> {
    trial: Trial,
    vocabulary: &'a Vocabulary,
    favourites: Vec<Token>,
    run: u64,
    /// What the plugin held after each token that stands.
    holds: Vec<usize>,
}

impl Generation<'_> {
    fn play(&mut self, rule: Rule) -> Result<Vec<RecordedStep>, StageError> {
        let mut turns = Vec::new();
        self.trial.take_emitted();
        let mut reason = FinishReason::Length;
        for number in 0..TURNS {
            if rule == Rule::Drafts {
                self.draft()?;
            }
            // A plugin may remember its own rewinds, so after one there is nothing to compare.
            if rule == Rule::Rewinds && number % 3 != 2 && !self.detour(number)? {
                return Ok(turns);
            }
            let Some(turn) = self.turn(&format!("turn {number}"))? else {
                return Ok(turns);
            };
            let (token, verdict) = (turn.token, turn.verdict);
            turns.push(turn);
            reason = match verdict {
                Verdict::Rewind(count) => {
                    self.rewind(count.min(self.holds.len()))?;
                    continue;
                }
                _ if self.vocabulary.is_end(token) => FinishReason::EndToken,
                Verdict::Stop => FinishReason::Stage,
                Verdict::Proceed { .. } => continue,
            };
            break;
        }
        self.trial.finish(reason)?;
        let (position, emitted) = (self.holds.len(), self.trial.take_emitted());
        turns.push(RecordedStep {
            position,
            logits: Vec::new(),
            token: 0,
            verdict: Verdict::Stop,
            emitted,
        });
        Ok(turns)
    }

    fn draft(&mut self) -> Result<(), StageError> {
        let guess = self.trial.draft()?;
        let checked = self.vocabulary.check(&guess);
        checked.map_err(|error| StageError::Failed(format!("its draft: {error}")))
    }

    /// Takes a few turns and takes them back. False if the plugin itself asked for a rewind.
    fn detour(&mut self, number: usize) -> Result<bool, StageError> {
        let before = self.holds.len();
        for index in 0..1 + number % 4 {
            let Some(turn) = self.turn(&format!("detour {number} {index}"))? else {
                return Ok(false);
            };
            match turn.verdict {
                Verdict::Rewind(count) => {
                    return self.rewind(count.min(self.holds.len())).map(|()| false);
                }
                Verdict::Proceed { .. } if !self.vocabulary.is_end(turn.token) => self.draft()?,
                _ => break,
            }
        }
        self.rewind(self.holds.len() - before)?;
        self.trial.take_emitted();
        Ok(true)
    }

    /// `name` fixes the logits and every random number. None if no token was left.
    fn turn(&mut self, name: &str) -> Result<Option<RecordedStep>, StageError> {
        let mut random = RandomStream::new(self.run, name);
        self.trial.use_random(RandomStream::new(self.run, &format!("plugin {name}")));
        // In every other generation, an earlier stage has banned tokens.
        let has_bans = self.run.is_multiple_of(2);
        let (vocabulary, favourites) = (self.vocabulary, &self.favourites);
        let mut logits =
            Logits::new(&made_up_logits(vocabulary, favourites, &mut random, has_bans))?;
        self.trial.show_made_up(|| made_up_logits(vocabulary, favourites, &mut random, false));
        self.trial.step(&mut logits)?;
        if !logits.has_candidates() {
            return if has_bans {
                Ok(None)
            } else {
                Err(StageError::Failed("it banned every token".into()))
            };
        }
        let token = Distribution::new(logits.values()).draw(random.next_unit());
        let verdict = self.trial.accept(token)?.check(self.holds.last().copied().unwrap_or(0))?;
        self.holds.push(verdict.hold());
        let (position, emitted) = (self.holds.len(), self.trial.take_emitted());
        Ok(Some(RecordedStep {
            position,
            logits: logits.values().to_vec(),
            token,
            verdict,
            emitted,
        }))
    }

    fn rewind(&mut self, count: usize) -> Result<(), StageError> {
        self.holds.truncate(self.holds.len() - count);
        self.trial.rewind(count)
    }
}

fn made_up_logits(
    vocabulary: &Vocabulary,
    favourites: &[Token],
    random: &mut RandomStream,
    has_bans: bool,
) -> Vec<f32> {
    let logit = |token| {
        let unit = random.next_unit() as f32;
        match favourites.contains(&token) {
            true => 6.0 + 4.0 * unit,
            false if has_bans && unit < 0.1 => f32::NEG_INFINITY,
            false if vocabulary.is_end(token) => 7.0 * unit,
            false => 8.0 * unit - 4.0,
        }
    };
    vocabulary.tokens().map(logit).collect()
}
