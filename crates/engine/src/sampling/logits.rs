use super::ranking::Ranked;
use crate::{Error, Token};

pub(crate) const BANNED: f32 = f32::NEG_INFINITY;

/// The next token's logits, by token id.
///
/// Every value is finite, or negative infinity for a banned token. No public method lifts a ban, so
/// no stage can.
#[derive(Debug, Clone, Default)]
pub struct Logits {
    values: Vec<f32>,
    /// The other half of `keep_only`, kept so that it doesn't allocate.
    spare: Vec<f32>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum BadEdit {
    #[error("the logit of token {token} is {value}")]
    NotALogit { token: Token, value: f32 },
    #[error("token {token} is not in the vocabulary of {size} tokens")]
    UnknownToken { token: Token, size: usize },
    #[error("it returned {got} logits, not {expected}")]
    WrongLength { got: usize, expected: usize },
    #[error("its mask has {got} words, and the vocabulary needs {expected}")]
    ShortMask { got: usize, expected: usize },
}

impl Logits {
    pub fn new(values: &[f32]) -> Result<Self, BadEdit> {
        check_values(values)?;
        Ok(Self { values: values.to_vec(), spare: Vec::new() })
    }

    /// Begins a new step. It takes `values` and leaves an empty buffer, which saves a copy.
    pub(crate) fn load(&mut self, values: &mut Vec<f32>) -> Result<(), Error> {
        check_model_output(values)?;
        self.values.clear();
        std::mem::swap(&mut self.values, values);
        Ok(())
    }

    pub fn values(&self) -> &[f32] {
        &self.values
    }

    pub fn has_candidates(&self) -> bool {
        has_candidates(&self.values)
    }

    /// Overwrites one logit.
    pub fn set(&mut self, token: Token, value: f32) -> Result<(), BadEdit> {
        self.values[token as usize] = self.edited(token, value)?;
        Ok(())
    }

    /// Overwrites these logits and bans every other token.
    pub fn keep_only(
        &mut self,
        candidates: impl IntoIterator<Item = (Token, f32)>,
    ) -> Result<(), BadEdit> {
        self.spare.clear();
        self.spare.resize(self.values.len(), BANNED);
        for (token, value) in candidates {
            self.spare[token as usize] = self.edited(token, value)?;
        }
        std::mem::swap(&mut self.values, &mut self.spare);
        Ok(())
    }

    /// Bans token `t` unless bit `t % 32` of word `t / 32` is set.
    pub fn mask(&mut self, words: &[u32]) -> Result<(), BadEdit> {
        let expected = self.values.len().div_ceil(32);
        if words.len() < expected {
            let got = words.len();
            return Err(BadEdit::ShortMask { got, expected });
        }
        let mask_block = |block: &mut [f32], word: u32| {
            for (bit, value) in (0..32).zip(block) {
                ban_if(word & (1 << bit) == 0, value);
            }
        };
        // Blocks of a known length vectorise, and most words ban all or nothing.
        let (blocks, rest) = self.values.as_chunks_mut::<32>();
        for (block, &word) in blocks.iter_mut().zip(words) {
            match word {
                0 => *block = [BANNED; 32],
                u32::MAX => {}
                _ => mask_block(block, word),
            }
        }
        mask_block(rest, words[..expected].last().copied().unwrap_or(0));
        Ok(())
    }

    /// Overwrites every logit.
    pub fn replace(&mut self, values: &[f32]) -> Result<(), BadEdit> {
        if values.len() != self.values.len() {
            let (got, expected) = (values.len(), self.values.len());
            return Err(BadEdit::WrongLength { got, expected });
        }
        // One pass, which stores no bad value.
        let mut all_good = true;
        for (old, &new) in self.values.iter_mut().zip(values) {
            all_good &= is_logit(new);
            *old = if (*old == BANNED) | !is_logit(new) { BANNED } else { new };
        }
        if all_good { Ok(()) } else { check_values(values) }
    }

    /// Even a banned one, as a forced token is brought back after a native cut.
    pub(crate) fn overwrite(&mut self, token: Token, value: f32) {
        self.values[token as usize] = value;
    }

    /// Changes one logit by arithmetic.
    pub(crate) fn adjust(&mut self, token: Token, change: impl Fn(f32) -> f32) {
        let value = &mut self.values[token as usize];
        *value = adjusted(*value, change);
    }

    /// Changes every logit by arithmetic.
    pub(crate) fn adjust_all(&mut self, change: impl Fn(f32) -> f32) {
        for value in &mut self.values {
            *value = adjusted(*value, &change);
        }
    }

    /// Bans every token that ranks after `last`.
    pub(crate) fn cut_after(&mut self, last: Ranked) {
        let (lower_ids, higher_ids) = self.values.split_at_mut(last.token as usize + 1);
        for value in lower_ids {
            ban_if(*value < last.logit, value);
        }
        for value in higher_ids {
            ban_if(*value <= last.logit, value);
        }
    }

    /// What `token` holds once `value` is written to it.
    fn edited(&self, token: Token, value: f32) -> Result<f32, BadEdit> {
        let size = self.values.len();
        let Some(&old) = self.values.get(token as usize) else {
            return Err(BadEdit::UnknownToken { token, size });
        };
        if !is_logit(value) {
            return Err(BadEdit::NotALogit { token, value });
        }
        Ok(if old == BANNED { BANNED } else { value })
    }
}

/// By addition, because a plain choice compiles to a masked store, which is slow on many processors.
#[inline(always)]
fn ban_if(condition: bool, value: &mut f32) {
    *value += if condition { BANNED } else { 0.0 };
}

/// Arithmetic saturates: an overflow must neither ban a token nor spoil the softmax.
fn adjusted(value: f32, change: impl Fn(f32) -> f32) -> f32 {
    let changed = change(value).clamp(f32::MIN, f32::MAX);
    if value == BANNED { BANNED } else { changed }
}

/// False for NaN too.
fn is_logit(value: f32) -> bool {
    value < f32::INFINITY
}

fn has_candidates(values: &[f32]) -> bool {
    // Block by block, because a fold has no early exit and so vectorises.
    let has_any = |block: &[f32]| block.iter().fold(false, |any, &value| any | (value != BANNED));
    values.chunks(256).any(has_any)
}

/// Whether these can be a distribution.
pub(crate) fn check_model_output(values: &[f32]) -> Result<(), Error> {
    let broken = |reason: &str| Error::Internal(format!("the model's output is bad: {reason}"));
    check_values(values).map_err(|error| broken(&error.to_string()))?;
    match has_candidates(values) {
        true => Ok(()),
        false => Err(broken("every logit is -inf")),
    }
}

fn check_values(values: &[f32]) -> Result<(), BadEdit> {
    // A fold has no early exit, so it vectorises.
    if values.iter().fold(true, |all, &v| all & is_logit(v)) {
        return Ok(());
    }
    let bad = (0..).zip(values).find(|&(_, &value)| !is_logit(value));
    bad.map_or(Ok(()), |(token, &value)| Err(BadEdit::NotALogit { token, value }))
}
