//! The native stages that ban the tail of the distribution. None sorts the vocabulary.

use super::distribution::{Distribution, highest};
use super::ranking::{Candidate, by_rank, select_above, select_best};
use crate::{Logits, Stage, Token, Work};

pub(super) struct TopK {
    pub count: usize,
    pub scratch: Vec<Candidate>,
}

impl Stage for TopK {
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
    pub scratch: Vec<Candidate>,
}

impl Stage for TopP {
    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let distribution = Distribution::new(logits.values());
        // Tokens under this probability hold less than half of the mass to be cut, even all together.
        let negligible = (1.0 - self.mass) / (2 * logits.values().len()) as f64;
        let floor = distribution.logit_of(negligible).next_down();
        select_above(logits.values(), floor, &mut self.scratch);

        // Halve the candidates until only the one that crosses the mass is left.
        let mut undecided = self.scratch.as_mut_slice();
        let mut missing = self.mass;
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
            logits.cut_after(last);
        }
        Work::done(())
    }
}

pub(super) struct MinP(pub f32);

impl Stage for MinP {
    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        logits.cut_after(Candidate {
            // The highest id, so that every logit equal to the threshold stays.
            token: (logits.values().len() - 1) as Token,
            logit: highest(logits.values()) + self.0.ln(),
        });
        Work::done(())
    }
}
