mod detour;
mod matcher;
mod patterns;
mod phrases;
mod spelling;

use std::ops::Range;

use detour::{Detour, FORK_REACH, Freedom, Ways};
use logitbox_retry::DeadEnds;
use logitbox_sdk::prelude::*;
use matcher::{Matcher, Window};
use patterns::Patterns;
use phrases::Phrases;

/// The default of `held_tokens`. A longer match is still banned, but its start stays.
const MOST_HELD: usize = 256;

/// Under a constraint, how many of the newest choices stay open. To use up more takes too many tries.
const OPEN_CHOICES: usize = 8;

/// Keeps phrases out of the generated text, however they are spelled or tokenized. When one appears,
/// the generation goes back to where it began and takes another token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("if" = {"not": {"required": ["patterns"]}}, "then" = {"required": ["phrases"]}))]
struct BanPhrases {
    /// Each is banned wherever it would appear. Give these, `patterns` or both.
    #[serde(default)]
    #[schemars(inner(length(min = 1, max = 200)))]
    phrases: Vec<String>,
    /// Regular expressions, with no look-around or backreferences. Each is banned wherever it would match.
    #[serde(default)]
    patterns: Vec<String>,
    /// Whether upper and lower case count as the same.
    #[serde(default = "yes")]
    ignore_case: bool,
    /// Whether only whole words are banned, so that `cat` leaves "education" alone.
    #[serde(default)]
    whole_words: bool,
    #[serde(skip)]
    matcher: Matcher,
    #[serde(skip)]
    text: Vec<u8>,
    /// The start, and then one for each generated token.
    #[serde(skip)]
    states: Vec<State>,
    /// Of the last step.
    #[serde(skip)]
    breadth: Breadth,
    #[serde(skip)]
    ways: Ways,
    #[serde(skip)]
    dead_ends: DeadEnds,
    #[serde(skip)]
    detour: Option<Detour>,
    /// Where the pending rewind is to lead. One that stops short has met released tokens.
    #[serde(skip)]
    aim: Option<usize>,
    #[serde(skip)]
    released: usize,
}

#[derive(Clone, Copy, Default)]
struct State {
    text_length: usize,
    window: Window,
    held_from: usize,
    /// Of the step that drew the token.
    breadth: Breadth,
    freedom: Freedom,
}

/// How many tokens the stages before this one allow.
#[derive(Clone, Copy, Default, PartialEq)]
enum Breadth {
    #[default]
    Most,
    Some,
    One,
}

fn yes() -> bool {
    true
}

impl BanPhrases {
    /// The token in which a byte of the text lies, or the next to come.
    fn token_at(&self, byte: usize) -> usize {
        self.states.partition_point(|state| state.text_length <= byte) - 1
    }

    /// The first token that can be taken back, after `length` of them.
    fn floor(&self, length: usize) -> usize {
        self.states[length].held_from.max(self.released)
    }

    /// The newest token before `length` that is held, and that another could replace.
    fn last_choice(&self, length: usize) -> Option<usize> {
        (self.floor(length)..length).rfind(|&token| self.states[token + 1].breadth != Breadth::One)
    }

    /// A constraint can force a phrase long after the choice that led to it.
    fn oldest_open_choice(&self, length: usize) -> Option<usize> {
        let breadth = |token: &usize| self.states[token + 1].breadth;
        let recent = (length.saturating_sub(MOST_HELD)..length).rev();
        let constrained = recent.take_while(|token| breadth(token) != Breadth::Most);
        constrained.filter(|token| breadth(token) == Breadth::Some).take(OPEN_CHOICES).last()
    }

    fn forks(&self, tokens: Range<usize>) -> impl Iterator<Item = usize> {
        tokens.filter(|token| self.states[token + 1].freedom == Freedom::Fork)
    }

    /// The first token to hold, where a match could begin at `prefix`.
    fn first_held(&self, prefix: usize, length: usize) -> usize {
        let fork = self.forks(length.saturating_sub(FORK_REACH)..length).next();
        let detour = self.detour.as_ref().map(|detour| detour.floor);
        let choices = [self.oldest_open_choice(length), fork, detour].into_iter().flatten();
        choices.fold(prefix, usize::min).max(length.saturating_sub(MOST_HELD))
    }

    /// If the step after `length` tokens shows that an earlier choice leads nowhere.
    fn choice_to_undo(&mut self, length: usize) -> Option<usize> {
        let floor = self.floor(length);
        if self.dead_ends.is_cornered() {
            let newest = self.last_choice(length)?;
            let forks = Vec::from_iter(self.forks(floor..newest));
            let detour = self.detour.get_or_insert(Detour::new(floor));
            detour.choice = newest;
            return detour.is_leap_due().then(|| detour.leap(&forks)).flatten().or(Some(newest));
        }
        let mut detour = self.detour.take_if(|detour| detour.is_over(length))?;
        // A model that may not close a field where it wanted to can ramble on until the limit.
        let since = &self.states[detour.choice + 1..];
        if since.iter().any(|state| state.freedom != Freedom::Field) {
            return None;
        }
        let fork = detour.leap(&Vec::from_iter(self.forks(floor..detour.choice)))?;
        self.detour = Some(detour);
        self.dead_ends.give_up();
        Some(fork)
    }

    fn go_back(&mut self, generated: &[Token], position: usize) -> Verdict {
        if let Some(detour) = &mut self.detour {
            detour.rewound += generated.len() - position;
        }
        self.aim = Some(position);
        self.dead_ends.reject(generated, position, position)
    }
}

impl Plugin for BanPhrases {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        let patterns = || Patterns::new(&self.patterns, self.ignore_case, self.whole_words);
        self.matcher = Matcher {
            phrases: Phrases::new(&self.phrases, self.ignore_case, self.whole_words),
            patterns: (!self.patterns.is_empty()).then(patterns).transpose()?,
        };
        self.states.push(State::default());
        Ok(())
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        let allowed = logits.count();
        self.breadth = match allowed {
            1 => Breadth::One,
            count if count < logits.len() / 2 => Breadth::Some,
            _ => Breadth::Most,
        };
        let generated = sequence.generated();
        self.dead_ends.avoid(generated, logits, self.last_choice(generated.len()).is_some());
        self.ways = match self.breadth {
            // A vocabulary of bytes would be few enough with no constraint at all.
            Breadth::Most => Ways::default(),
            _ => Ways::of(logits, allowed),
        };
        Ok(())
    }

    fn accept(&mut self, sequence: &Sequence, token: Token) -> Result<Verdict> {
        let (generated, length) = (sequence.generated(), sequence.generated().len());
        let before = self.states[length - 1];
        self.text.extend(vocab::text(token));
        let (text_length, freedom) = (self.text.len(), self.ways.left_by(token));
        self.states.push(State { text_length, breadth: self.breadth, freedom, ..before });
        if let Some(choice) = self.choice_to_undo(length - 1) {
            return Ok(self.go_back(generated, choice));
        }
        let is_final = length >= sequence.max_tokens() || vocab::end_tokens().contains(&token);
        match self.matcher.search(&self.text, before.window, is_final) {
            Err(start) => Ok(self.go_back(generated, self.token_at(start).max(before.held_from))),
            Ok(window) => {
                let held_from = self.first_held(self.token_at(window.start), length);
                self.states[length] = State { window, held_from, ..self.states[length] };
                Ok(Verdict::Hold(length - held_from))
            }
        }
    }

    fn rewind(&mut self, sequence: &Sequence, removed: &[Token]) -> Result<()> {
        let generated = sequence.generated();
        if self.aim.take().is_some_and(|aim| aim < generated.len()) {
            self.released = generated.len();
        }
        self.states.truncate(generated.len() + 1);
        self.text.truncate(self.states[generated.len()].text_length);
        self.dead_ends.rewind(generated, removed);
        Ok(())
    }
}

export_plugin!(BanPhrases);

#[cfg(test)]
mod tests;
