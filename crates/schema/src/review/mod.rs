//! Holds back each value that the mask can't vouch for, and takes it back if it doesn't fit.

mod arrays;
mod detour;
mod fault;
mod validator;
mod watcher;

use std::collections::HashMap;

use detour::Detour;
use fault::Fault;
use logitbox_retry::DeadEnds;
use logitbox_sdk::prelude::*;
pub use validator::Validator;
pub use watcher::Judge;
use watcher::Watcher;

/// Tries for one value.
const MOST_TRIES: usize = 32;

/// Tokens taken back in all. It is under the default `rewound_tokens`, so that the error is ours.
const MOST_REWOUND: usize = 1000;

/// A model that repeats items this often has run out of them, so its array is ended.
const MOST_FAULTS_IN_ARRAY: usize = 3;

/// A lead in logits past which the next best token is as good as none.
const SURE: f32 = 20.0;

pub struct Review {
    judge: Judge,
    most_held: usize,
    /// Whether the model writes the very JSON that is reviewed, so that a remedy can be a mask.
    takes_detours: bool,
    text: Vec<u8>,
    /// The start, and then one for each generated token.
    states: Vec<State>,
    /// The best token of the last step, and its lead.
    favourite: (Token, f32),
    dead_ends: DeadEnds,
    detour: Option<Detour>,
    /// The faults so far, by where their value or array begins in the text.
    tries: HashMap<usize, usize>,
    array_faults: HashMap<usize, usize>,
    rewound: usize,
    /// What was last wrong, for the error when no way is left.
    last_fault: String,
}

#[derive(Clone, Default)]
struct State {
    watcher: Watcher,
    text_length: usize,
    held_from: usize,
    /// How far the token was ahead of the next best.
    lead: f32,
}

impl Review {
    pub fn new(judge: Judge, most_held: usize, takes_detours: bool) -> Self {
        Self {
            judge,
            most_held,
            takes_detours,
            text: Vec::new(),
            states: vec![State::default()],
            favourite: (0, 0.0),
            dead_ends: DeadEnds::default(),
            detour: None,
            tries: HashMap::new(),
            array_faults: HashMap::new(),
            rewound: 0,
            last_fault: String::new(),
        }
    }

    pub fn restarted(self) -> Self {
        Self::new(self.judge, self.most_held, self.takes_detours)
    }

    pub fn step(&mut self, generated: &[Token], logits: &mut Logits) {
        self.detour.take_if(|detour| !detour.step(generated, logits));
        self.dead_ends.avoid(generated, logits, true);
        let highest = logits.highest();
        let mut near = logits.tokens_where(|logit| logit > highest - SURE);
        let best = near.iter().position(|&token| logits.get(token) == highest);
        let best = best.map_or(0, |place| near.swap_remove(place));
        let second = near.iter().map(|&token| logits.get(token)).fold(highest - SURE, f32::max);
        self.favourite = (best, highest - second);
    }

    /// `json` is what the token adds, or `None` if it ends the text.
    pub fn accept(
        &mut self,
        generated: &[Token],
        token: Token,
        json: Option<&[u8]>,
    ) -> Result<Verdict> {
        let before = self.states.last().expect("the start stays");
        let (mut watcher, floor) = (before.watcher.clone(), before.held_from);
        let start = self.text.len();
        self.text.extend(json.unwrap_or_default());
        let mut fault = match json.is_none() {
            true => watcher.end_bare_value(&self.text, &mut self.judge)?,
            false => None,
        };
        for end in start + 1..=self.text.len() {
            if fault.is_none() {
                fault = watcher.read(&self.text[..end], &mut self.judge)?;
            }
        }
        let lead = if token == self.favourite.0 { self.favourite.1 } else { 0.0 };
        self.states.push(State { watcher, text_length: self.text.len(), held_from: floor, lead });
        if self.dead_ends.is_cornered() {
            let from = generated.len().checked_sub(2).filter(|&from| from >= floor);
            let from =
                from.ok_or_else(|| format!("{}, and no other is allowed", self.last_fault))?;
            return self.take_back(generated, from, from);
        }
        match fault {
            Some(fault) => self.retry(generated, &fault, floor),
            None => Ok(self.hold(generated.len(), floor)),
        }
    }

    pub fn rewind(&mut self, generated: &[Token], removed: &[Token]) {
        self.states.truncate(generated.len() + 1);
        self.text.truncate(self.states[generated.len()].text_length);
        self.dead_ends.rewind(generated, removed);
        self.detour.take_if(|detour| !detour.rewind(generated));
    }

    fn hold(&mut self, length: usize, floor: usize) -> Verdict {
        let starts = self.states[length].watcher.undecided(&self.text).map(|at| self.token_at(at));
        let held_from = starts.filter(|&start| length - start <= self.most_held).min();
        self.states[length].held_from = held_from.unwrap_or(length).max(floor);
        Verdict::Hold(length - self.states[length].held_from)
    }

    /// The token in which a byte of the text lies.
    fn token_at(&self, byte: usize) -> usize {
        self.states.partition_point(|state| state.text_length <= byte) - 1
    }

    fn retry(&mut self, generated: &[Token], fault: &Fault, floor: usize) -> Result<Verdict> {
        let place = if fault.path.is_empty() {
            "the value".into()
        } else {
            format!("the value at {}", fault.path)
        };
        self.last_fault = format!("{place} doesn't fit the schema: {}", fault.reason);
        let first = self.token_at(fault.from).min(generated.len() - 1);
        if first < floor {
            let limit = self.most_held;
            return Err(format!(
                "{}; at over {limit} tokens it was too long to hold and try again",
                self.last_fault
            )
            .into());
        }
        let count = |counts: &mut HashMap<usize, usize>, key| {
            *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)
        };
        if count(&mut self.tries, fault.from) > MOST_TRIES {
            return Err(format!("{}, after {MOST_TRIES} more tries", self.last_fault).into());
        }
        let leave_at = self.least_sure(first..generated.len(), fault.is_structural);
        let mut remedies = Vec::from_iter(fault.remedies.iter().filter(|_| self.takes_detours));
        if fault
            .array
            .is_some_and(|start| count(&mut self.array_faults, start) > MOST_FAULTS_IN_ARRAY)
        {
            remedies.sort_by_key(|remedy| remedy.value.is_some());
        }
        for remedy in remedies {
            let from = self.token_at(remedy.at);
            let kept = &self.text[self.states[from].text_length..remedy.at];
            if from >= floor
                && let Some(detour) = Detour::new(from, kept, remedy, &mut self.judge.layouts)
            {
                self.detour = Some(detour);
                return self.take_back(generated, from, leave_at);
            }
        }
        self.take_back(generated, leave_at, leave_at)
    }

    /// Another token at this position changes the model's answer least.
    fn least_sure(&self, positions: std::ops::Range<usize>, is_structural: bool) -> usize {
        let last = positions.end - 1;
        let is_inside_string = |position: usize| {
            self.states[position..][..2].iter().all(|state| state.watcher.is_in_string())
        };
        let choices = positions.filter(|&position| !(is_structural && is_inside_string(position)));
        let lead = |position: &usize| self.states[position + 1].lead;
        choices.min_by(|one, other| lead(one).total_cmp(&lead(other))).unwrap_or(last)
    }

    fn take_back(&mut self, generated: &[Token], from: usize, leave_at: usize) -> Result<Verdict> {
        self.rewound += generated.len() - from;
        match self.rewound > MOST_REWOUND {
            true => {
                Err(format!("{}, after tries of {MOST_REWOUND} tokens in all", self.last_fault)
                    .into())
            }
            false => Ok(self.dead_ends.reject(generated, from, leave_at)),
        }
    }
}
