//! Takes one instance through the turns of a script, and notes what it does in each.

use logitbox_engine::{
    Distribution, FinishReason, Logits, RandomStream, StageError, Token, Verdict, Vocabulary,
};
use serde_json::Value;

use super::Rule;
use crate::{PreparedPlugin, Trial};

/// Of the text that a breach quotes.
const QUOTED_TOKENS: usize = 12;

/// What a plugin is given in the turns of one generation.
pub(super) trait Script {
    fn start(&self, plugin: &PreparedPlugin, params: &Value) -> Result<Trial, StageError>;

    /// Sets the trial up for a turn, unless the script has ended.
    fn turn(&self, number: usize, trial: &mut Trial) -> Option<Scene>;

    /// Like `turn`, for those that come before turn `number` and are taken back.
    fn detour(&self, number: usize, index: usize, trial: &mut Trial) -> Option<Scene>;

    fn max_tokens(&self) -> usize;

    /// Whether its text is worth quoting.
    fn is_real(&self) -> bool;
}

pub(super) struct Scene {
    pub logits: Vec<f32>,
    /// Whether it is a fault to leave no token.
    pub must_leave_one: bool,
    /// Taken if the plugin allows it.
    pub token: Option<Token>,
    pub draws: RandomStream,
}

/// One without logits stands for `finish`.
#[derive(PartialEq)]
pub(super) struct Turn {
    pub position: usize,
    pub logits: Vec<f32>,
    token: Token,
    verdict: Verdict,
    emitted: Vec<Value>,
}

impl Turn {
    pub fn difference(&self, other: &Self) -> String {
        let mut pairs = self.logits.iter().zip(&other.logits).enumerate();
        match pairs.find(|(_, (a, b))| a != b) {
            Some((token, (a, b))) => format!("the logit of token {token} is {b} and not {a}"),
            None if self.verdict == other.verdict => "it emits something else".into(),
            None => format!("its verdict is {:?} and not {:?}", other.verdict, self.verdict),
        }
    }
}

#[derive(Default)]
pub(super) struct Played {
    pub turns: Vec<Turn>,
    pub has_acted: bool,
    /// For a real text, what stood before each turn and what had just been taken back.
    quotes: Vec<(String, String)>,
}

impl Played {
    /// Words that place one of its turns in the text.
    pub fn context(&self, turn: &Turn) -> String {
        let place = self.turns.iter().position(|own| std::ptr::eq(own, turn));
        match place.and_then(|place| self.quotes.get(place)) {
            None => String::new(),
            Some((text, gone)) if gone.is_empty() => format!(". The text ended in {text:?}"),
            Some((text, gone)) => {
                format!(". The text ended in {text:?}, and {gone:?} had just been taken back")
            }
        }
    }
}

/// An error comes with its position.
pub(super) fn play(
    plugin: &PreparedPlugin,
    params: &Value,
    script: &dyn Script,
    rule: Rule,
) -> Result<Played, (usize, StageError)> {
    let trial = script.start(plugin, params).map_err(|error| (0, error))?;
    let needs = trial.needs();
    let has_acted = !needs.steering.is_empty() || needs.drafter.is_some() || needs.taken_back > 0;
    let mut player = Player {
        trial,
        script,
        vocabulary: plugin.tokenizer.vocabulary(),
        standing: Vec::new(),
        played: Played { has_acted, ..Played::default() },
    };
    player.play(rule).map_err(|error| (player.standing.len() + 1, error))?;
    Ok(player.played)
}

struct Player<'a> {
    trial: Trial,
    script: &'a dyn Script,
    vocabulary: &'a Vocabulary,
    /// Each token that stands, and what the plugin held after it.
    standing: Vec<(Token, usize)>,
    played: Played,
}

impl Player<'_> {
    fn play(&mut self, rule: Rule) -> Result<(), StageError> {
        self.trial.take_emitted();
        let mut reason = FinishReason::Length;
        for number in 0.. {
            if rule == Rule::Drafts {
                self.draft()?;
            }
            let detour =
                if rule == Rule::Rewinds { self.detour(number)? } else { Some(String::new()) };
            // A plugin may remember its own rewinds, so after one there is nothing to compare.
            let Some(gone) = detour else { return Ok(()) };
            let quote = self.script.is_real().then(|| (self.text_from(0), gone));
            self.played.quotes.extend(quote);
            let Some(scene) = self.script.turn(number, &mut self.trial) else { break };
            let Some(turn) = self.turn(scene)? else { return Ok(()) };
            let (token, verdict) = (turn.token, turn.verdict);
            self.played.turns.push(turn);
            reason = match verdict {
                Verdict::Rewind(count) => {
                    self.rewind(count.min(self.standing.len()))?;
                    continue;
                }
                _ if self.vocabulary.is_end(token) => FinishReason::EndToken,
                Verdict::Stop => FinishReason::Stage,
                Verdict::Proceed { .. } => continue,
            };
            break;
        }
        self.trial.finish(reason)?;
        let (position, emitted) = (self.standing.len(), self.trial.take_emitted());
        let (logits, verdict) = (Vec::new(), Verdict::Stop);
        self.played.turns.push(Turn { position, logits, token: 0, verdict, emitted });
        Ok(())
    }

    fn draft(&mut self) -> Result<(), StageError> {
        let guess = self.trial.draft()?;
        self.played.has_acted |= !guess.is_empty();
        let checked = self.vocabulary.check(&guess);
        checked.map_err(|error| StageError::Failed(format!("its draft: {error}")))
    }

    /// Takes a few turns and takes them back. Returns their text, unless the plugin itself asked
    /// for a rewind.
    fn detour(&mut self, number: usize) -> Result<Option<String>, StageError> {
        let before = self.standing.len();
        for index in 0..self.script.max_tokens().saturating_sub(before) {
            let Some(scene) = self.script.detour(number, index, &mut self.trial) else { break };
            let Some(turn) = self.turn(scene)? else { return Ok(None) };
            match turn.verdict {
                Verdict::Rewind(count) => {
                    return self.rewind(count.min(self.standing.len())).map(|()| None);
                }
                Verdict::Proceed { .. } if !self.vocabulary.is_end(turn.token) => self.draft()?,
                _ => break,
            }
        }
        let text = self.text_from(before);
        if self.standing.len() > before {
            self.rewind(self.standing.len() - before)?;
        }
        self.trial.forget_output();
        Ok(Some(text))
    }

    /// `None` if no token was left.
    fn turn(&mut self, mut scene: Scene) -> Result<Option<Turn>, StageError> {
        let mut logits = Logits::new(&scene.logits)?;
        self.trial.step(&mut logits)?;
        self.played.has_acted |= logits.values() != scene.logits;
        match logits.has_candidates() {
            false if scene.must_leave_one => {
                return Err(StageError::Failed("it banned every token".into()));
            }
            false => return Ok(None),
            true => {}
        }
        let logits = logits.values().to_vec();
        let allowed = scene.token.filter(|&token| logits[token as usize].is_finite());
        let token =
            allowed.unwrap_or_else(|| Distribution::new(&logits).draw(scene.draws.next_unit()));
        let held = self.standing.last().map_or(0, |&(_, held)| held);
        let verdict = self.trial.accept(token)?.check(held)?;
        self.standing.push((token, verdict.hold()));
        let (position, emitted) = (self.standing.len(), self.trial.take_emitted());
        // A hold is only a plugin waiting for what would set it off.
        self.played.has_acted |= !matches!(verdict, Verdict::Proceed { .. }) || !emitted.is_empty();
        Ok(Some(Turn { position, logits, token, verdict, emitted }))
    }

    fn rewind(&mut self, count: usize) -> Result<(), StageError> {
        self.standing.truncate(self.standing.len() - count);
        self.trial.rewind(count)
    }

    /// Or its end, if it is long.
    fn text_from(&self, start: usize) -> String {
        let start = start.max(self.standing.len().saturating_sub(QUOTED_TOKENS));
        let bytes =
            self.standing[start..].iter().flat_map(|&(token, _)| self.vocabulary.text(token));
        String::from_utf8_lossy(&Vec::from_iter(bytes.copied())).into_owned()
    }
}
