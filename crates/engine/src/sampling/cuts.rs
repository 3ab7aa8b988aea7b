//! The native stages that ban the tail of the distribution. None sorts the vocabulary.

use super::distribution::{Distribution, highest};
use super::ranking::{Ranked, by_rank, select_above, select_best};
use crate::{Logits, Stage, StageKind, Token, Work};

/// A setting is an `f32`, so 0.8 is a little more than four fifths. A sum this near has reached it.
const ROUNDING: f64 = 1e-6;

pub(super) struct TopK {
    pub count: usize,
    pub scratch: Vec<Ranked>,
}

impl Stage for TopK {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(Self { scratch: Vec::new(), ..*self }))
    }

    fn kind(&self) -> StageKind {
        StageKind::Cut
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        select_best(logits.values(), self.count, &mut self.scratch);
        if let Some(last) = self.scratch.iter().copied().max_by(by_rank) {
            logits.cut_after(last);
        }
        Work::done(())
    }
}

pub(super) struct TopP {
    pub mass: f64,
    pub min_keep: usize,
    pub scratch: Vec<Ranked>,
}

impl Stage for TopP {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(Self { scratch: Vec::new(), ..*self }))
    }

    fn kind(&self) -> StageKind {
        StageKind::Cut
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let distribution = Distribution::new(logits.values());
        // Tokens under this probability hold less than half of the mass to be cut, even all together.
        let negligible = (1.0 - self.mass) / (2 * logits.values().len()) as f64;
        let floor = distribution.logit_of(negligible).next_down();
        select_above(logits.values(), floor, &mut self.scratch);

        // Halve the candidates until only the one that crosses the mass is left.
        let mut undecided = self.scratch.as_mut_slice();
        let mut missing = self.mass * (1.0 - ROUNDING);
        while undecided.len() > 1 {
            let middle = undecided.len() / 2;
            undecided.select_nth_unstable_by(middle, by_rank);
            let (better, worse) = undecided.split_at_mut(middle);
            let mass: f64 = better.iter().map(|c| distribution.probability(c.logit)).sum();
            if mass >= missing {
                undecided = better;
            } else {
                missing -= mass;
                undecided = worse;
            }
        }
        if let Some(&last) = undecided.first() {
            cut_keeping(logits, last, self.min_keep, &mut self.scratch);
        }
        Work::done(())
    }
}

pub(super) struct MinP {
    pub share: f32,
    pub min_keep: usize,
    pub scratch: Vec<Ranked>,
}

impl Stage for MinP {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(Self { scratch: Vec::new(), ..*self }))
    }

    fn kind(&self) -> StageKind {
        StageKind::Cut
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let (highest, gap) = (highest(logits.values()), self.share.ln());
        // Both terms were rounded, and a token that is just at the share must stay.
        let slack = if gap < 0.0 { 2.0 * f32::EPSILON * highest.abs().max(-gap) } else { 0.0 };
        // The highest id, so that every logit equal to the threshold stays.
        let last =
            Ranked { token: (logits.values().len() - 1) as Token, logit: highest + gap - slack };
        cut_keeping(logits, last, self.min_keep, &mut self.scratch);
        Work::done(())
    }
}

/// Bans what ranks after `last`, but not the best `count`.
fn cut_keeping(logits: &mut Logits, last: Ranked, count: usize, scratch: &mut Vec<Ranked>) {
    select_best(logits.values(), if count > 1 { count } else { 0 }, scratch);
    logits.cut_after(scratch.iter().copied().chain([last]).max_by(by_rank).unwrap_or(last));
}
