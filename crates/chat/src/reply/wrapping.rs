//! What the stages that wrap another stage have in common.

use logitbox_engine::{Logits, StageError, Token};

pub(super) const BANNED: f32 = f32::NEG_INFINITY;

/// The methods of `Stage` that don't depend on the tokens, passed on to `self.inner`.
macro_rules! forward_to_inner {
    () => {
        fn kind(&self) -> logitbox_engine::StageKind {
            self.inner.kind()
        }

        fn start<'a>(&'a mut self, start: logitbox_engine::Start<'a>) -> Work<'a, ()> {
            self.inner.start(start)
        }

        fn may_take_back(&self) -> bool {
            self.inner.may_take_back()
        }

        fn take_needs(&mut self) -> logitbox_engine::Needs {
            self.inner.take_needs()
        }

        fn show(&mut self, sights: logitbox_engine::Sights) {
            self.inner.show(sights);
        }

        fn reseed(&mut self, random: logitbox_engine::RandomStream) {
            self.inner.reseed(random);
        }

        fn finish(&mut self, reason: logitbox_engine::FinishReason) -> Work<'_, ()> {
            self.inner.finish(reason)
        }

        fn take_emitted(&mut self) -> Vec<Box<serde_json::value::RawValue>> {
            self.inner.take_emitted()
        }

        fn took(&mut self, time: std::time::Duration) {
            self.inner.took(time);
        }
    };
}
pub(super) use forward_to_inner;

/// Leaves `logits` as an inner stage made its `own`, but `free` tokens as they were.
pub(super) fn merge(own: &Logits, free: &[Token], logits: &mut Logits) -> Result<(), StageError> {
    // A stage may move all logits, so its favourite is put back on the scale of the free ones.
    let pairs = own.values().iter().zip(logits.values()).filter(|(now, _)| **now != BANNED);
    let favourite = pairs.max_by(|a, b| a.0.total_cmp(b.0));
    let shift = favourite.map_or(0.0, |(now, before)| (before - now).clamp(f32::MIN, f32::MAX));
    let mut merged: Vec<_> =
        own.values().iter().map(|logit| (logit + shift).min(f32::MAX)).collect();
    for &token in free {
        merged[token as usize] = logits.values()[token as usize];
    }
    Ok(logits.replace(&merged)?)
}

pub(super) fn is_banned(logits: &Logits, token: Token) -> bool {
    logits.values()[token as usize] == BANNED
}

pub(super) fn ban(logits: &mut Logits, tokens: &[Token]) -> Result<(), StageError> {
    Ok(tokens.iter().try_for_each(|&token| logits.set(token, BANNED))?)
}
