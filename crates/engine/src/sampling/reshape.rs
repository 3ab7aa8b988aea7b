//! The native stages that change logits and need no history.

use super::logits::BANNED;
use super::ranking::best;
use crate::{Logits, Stage, Token, Work};

pub(super) struct LogitBias {
    pub biases: Vec<(Token, f32)>,
    pub banned: Vec<Token>,
}

impl Stage for LogitBias {
    fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
        for &(token, bias) in &self.biases {
            logits.adjust(token, |logit| logit + bias);
        }
        Work::Now(self.banned.iter().try_for_each(|&token| Ok(logits.set(token, BANNED)?)))
    }
}

pub(super) struct Temperature(pub f32);

impl Stage for Temperature {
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
