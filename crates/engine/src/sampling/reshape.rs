//! The native stages that change logits and need no history.

use std::sync::Arc;

use super::logits::BANNED;
use super::ranking::best;
use crate::{Argument, Error, Logits, Stage, StageKind, Token, Work};

#[derive(Clone)]
pub(super) struct LogitBias {
    pub biases: Arc<[(Token, f32)]>,
    pub banned: Arc<[Token]>,
}

impl Stage for LogitBias {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(self.clone()))
    }

    fn kind(&self) -> StageKind {
        StageKind::Adjustment
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        for &(token, bias) in &*self.biases {
            logits.adjust(token, |logit| logit + bias);
        }
        Work::Now(self.banned.iter().try_for_each(|&token| Ok(logits.set(token, BANNED)?)))
    }
}

#[derive(Clone, Copy)]
pub struct Temperature(pub(super) f32);

impl Temperature {
    /// 0 is greedy.
    pub fn new(value: f32) -> Result<Self, Error> {
        match value.is_finite() && value >= 0.0 {
            true => Ok(Self(value)),
            false => Err(Error::invalid(
                Argument::Temperature,
                format!("{value} is not a number from 0 up"),
            )),
        }
    }
}

impl Stage for Temperature {
    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(*self))
    }

    fn kind(&self) -> StageKind {
        StageKind::Cut
    }

    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        let temperature = self.0;
        let best = best(logits.values());
        if temperature == 0.0 {
            logits.cut_after(best);
        } else if (best.logit / temperature).is_finite() {
            logits.adjust_all(|logit| logit / temperature);
        } else {
            // The same distribution, without the overflow that would make the top tokens equal.
            logits.adjust_all(|logit| (logit - best.logit) / temperature);
        }
        Work::done(())
    }
}
