//! The tokens that a branch's stages allow next.

use super::Choice;
use crate::sampling::distribution::Distribution;
use crate::sampling::logits::BANNED;
use crate::sampling::pipeline::Shaped;
use crate::sampling::ranking::top;
use crate::transcript::Notes;
use crate::{StageView, Step, Token, Vocabulary};

/// Forks share it.
pub(super) struct Offer {
    raw: Vec<f32>,
    /// What turns a raw logit into a logprob.
    raw_offset: f64,
    /// As the last stage left them. All are banned at a dead end.
    last: Vec<f32>,
    /// As they were before the native cuts, but with all bans.
    ranked: Vec<f32>,
    /// What turns one of those into a score.
    ranked_offset: f64,
    pub log_mass: f64,
    pub allows_end: bool,
    forced: Option<Token>,
    views: Vec<StageView>,
    /// From the branch's own random stream.
    own_number: f64,
}

impl Offer {
    /// `shaped` is `None` if a stage banned the last token.
    pub fn new(
        raw: Vec<f32>,
        shaped: Option<(Shaped, &[f32])>,
        forced: Option<Token>,
        vocabulary: &Vocabulary,
    ) -> Self {
        let raw_offset = -Distribution::new(&raw).log_total();
        let none = || vec![BANNED; raw.len()];
        let is_open = shaped.is_some();
        let (Shaped { views, before_cuts, number }, mut last) =
            shaped.map_or_else(|| (Shaped::default(), none()), |(own, last)| (own, last.to_vec()));
        let mut ranked = before_cuts.unwrap_or_else(|| last.clone());
        let allows_end = vocabulary.end_tokens().iter().any(|&end| ranked[end as usize] != BANNED);
        if let Some(token) = forced.filter(|_| is_open) {
            last = none();
            last[token as usize] = 0.0;
            ranked.clone_from(&last);
        }
        let (log_mass, ranked_offset) = if ranked == raw {
            (0.0, raw_offset)
        } else if is_open {
            let log_mass = Distribution::new(&masked(&raw, &ranked)).log_total() + raw_offset;
            (log_mass, log_mass - Distribution::new(&ranked).log_total())
        } else {
            (f64::NEG_INFINITY, 0.0)
        };
        let (ranked, own_number) = (masked(&ranked, &last), number);
        Self {
            raw,
            raw_offset,
            last,
            ranked,
            ranked_offset,
            log_mass,
            allows_end,
            forced,
            views,
            own_number,
        }
    }

    /// `None` unless it is allowed.
    pub fn choice(&self, token: Token) -> Option<Choice> {
        let logit = *self.ranked.get(token as usize).filter(|&&logit| logit != BANNED)?;
        Some(Choice {
            token,
            logprob: (f64::from(self.raw[token as usize]) + self.raw_offset) as f32,
            score: (f64::from(logit) + self.ranked_offset) as f32,
        })
    }

    pub fn best(&self, count: usize) -> Vec<Choice> {
        top(&self.ranked, count).iter().filter_map(|best| self.choice(best.token)).collect()
    }

    pub fn draw(&self, number: Option<f64>) -> Option<Choice> {
        let number = number.unwrap_or(self.own_number);
        let draw = || Distribution::new(&self.last).draw(number);
        self.choice((self.log_mass > f64::NEG_INFINITY).then(draw)?)
    }

    /// What goes out with a token that the search has taken.
    pub fn notes(&self, token: Token, logprobs: Option<usize>) -> Notes {
        let step = |stages| {
            let is_drawn = self.draw(None).is_some_and(|drawn| drawn.token == token);
            let forced = self.forced.is_some() || !is_drawn;
            Step { stages, draw: self.own_number, chosen: token, forced, taken_back: Vec::new() }
        };
        Notes {
            logprobs: logprobs.map(|top| Distribution::new(&self.raw).logprobs(token, top)),
            step: (!self.views.is_empty()).then(|| step(self.views.clone())),
        }
    }
}

/// `values`, with the bans of `mask`.
fn masked(values: &[f32], mask: &[f32]) -> Vec<f32> {
    let keep = |(&value, &mask): (&f32, &f32)| if mask == BANNED { BANNED } else { value };
    values.iter().zip(mask).map(keep).collect()
}
