//! The search for a way round a phrase that a constraint forces.
//!
//! It tries the newest choice first, which changes the text least. But a free field between the phrase
//! and the choice that led to it has endless values. So now and then it leaps to an older *fork*.

use logitbox_sdk::prelude::*;

/// A fork stays held for so many tokens. Each more would delay a stream further.
pub const FORK_REACH: usize = 32;

/// Tokens that are taken back between two leaps. The default of `rewound_tokens` allows ten leaps.
const PATIENCE: usize = 96;

/// A step that allows more tokens is in a free field.
const MOST_AT_FORK: usize = 512;

/// What the model could have written in place of a token.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Freedom {
    #[default]
    Field,
    /// One of a few other texts.
    Fork,
    /// At most the same text, cut or spaced otherwise.
    Spelling,
}

/// The tokens that a step allows, if they are few enough for a fork.
#[derive(Default)]
pub struct Ways(Option<Vec<Token>>);

impl Ways {
    pub fn of(logits: &Logits, allowed: usize) -> Self {
        let tokens = || logits.candidates().map(|(token, _)| token).collect();
        Self((allowed <= MOST_AT_FORK).then(tokens))
    }

    pub fn left_by(&self, taken: Token) -> Freedom {
        let letters = |token| vocab::text(token).into_iter().filter(|it| !it.is_ascii_whitespace());
        let differs = |&other: &Token| letters(other).zip(letters(taken)).any(|(a, b)| a != b);
        match &self.0 {
            None => Freedom::Field,
            Some(ways) if ways.iter().any(differs) => Freedom::Fork,
            Some(_) => Freedom::Spelling,
        }
    }
}

pub struct Detour {
    /// What was held as it began stays held.
    pub floor: usize,
    /// The newest choice that it undid.
    pub choice: usize,
    /// Since the last leap.
    pub rewound: usize,
    leaps: usize,
}

impl Detour {
    pub fn new(floor: usize) -> Self {
        Self { floor, choice: floor, rewound: 0, leaps: 0 }
    }

    pub fn is_leap_due(&self) -> bool {
        self.rewound >= PATIENCE
    }

    /// Where to go back to. The forks take turns, from the oldest on.
    pub fn leap(&mut self, forks: &[usize]) -> Option<usize> {
        self.choice = *forks.iter().cycle().nth(self.leaps)?;
        (self.rewound, self.leaps) = (0, self.leaps + 1);
        Some(self.choice)
    }

    pub fn is_over(&self, length: usize) -> bool {
        length > self.choice + FORK_REACH
    }
}
