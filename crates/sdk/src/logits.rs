use std::borrow::Borrow;
use std::cell::OnceCell;
use std::ops::Deref;

use crate::{Token, vector};

/// The logit of a banned token. The host never lifts a ban, whatever a plugin writes.
pub const BANNED: f32 = f32::NEG_INFINITY;

/// The next token's logits, by token id. It reads as a slice.
///
/// It remembers how it was changed, so that the least possible goes back to the host.
#[derive(Debug, Clone)]
pub struct Logits {
    /// Without a pending mask.
    values: Vec<f32>,
    change: Change,
}

#[derive(Debug, Clone, Default)]
enum Change {
    Tokens(Vec<Token>),
    /// Most plugins end with their mask, so it is applied here only if the slice is read again.
    Mask {
        words: Vec<u32>,
        applied: OnceCell<Vec<f32>>,
    },
    #[default]
    Unknown,
}

/// The interface's `edit`.
#[derive(Debug, PartialEq)]
#[cfg(any(test, target_family = "wasm"))]
pub(crate) enum Edit {
    Pass,
    Set(Vec<(Token, f32)>),
    Only(Vec<(Token, f32)>),
    Mask(Vec<u32>),
    Replace(Vec<f32>),
}

impl Logits {
    pub fn new(values: Vec<f32>) -> Self {
        Self { values, change: Change::Tokens(Vec::new()) }
    }

    #[track_caller]
    pub fn get(&self, token: Token) -> f32 {
        let logit = self.values[token as usize];
        match &self.change {
            Change::Mask { words, .. } if words[token as usize / 32] >> (token % 32) & 1 == 0 => {
                BANNED
            }
            _ => logit,
        }
    }

    #[track_caller]
    pub fn is_banned(&self, token: Token) -> bool {
        self.get(token) == BANNED
    }

    /// The tokens that aren't banned, with their logits.
    pub fn candidates(&self) -> impl Iterator<Item = (Token, f32)> + '_ {
        let all = (0..).zip(self.iter().copied());
        all.filter(|&(_, logit)| logit != BANNED)
    }

    /// Overwrites one logit, unless the token is banned.
    #[track_caller]
    pub fn set(&mut self, token: Token, logit: f32) {
        if self.is_banned(token) {
            return;
        }
        match &mut self.change {
            Change::Tokens(changed) => changed.push(token),
            Change::Mask { words, applied } if logit == BANNED => {
                words[token as usize / 32] &= !(1 << (token % 32));
                applied.get_mut().into_iter().for_each(|values| values[token as usize] = BANNED);
            }
            _ => self.forget_change(),
        }
        self.values[token as usize] = logit;
    }

    #[track_caller]
    pub fn add(&mut self, token: Token, bias: f32) {
        self.set(token, self.get(token) + bias);
    }

    #[track_caller]
    pub fn ban(&mut self, tokens: impl IntoIterator<Item = impl Borrow<Token>>) {
        for token in tokens {
            self.set(*token.borrow(), BANNED);
        }
    }

    /// Bans every other token.
    pub fn keep_only(&mut self, tokens: impl IntoIterator<Item = impl Borrow<Token>>) {
        let mut words = vec![0; self.values.len().div_ceil(32)];
        for token in tokens {
            let token = *token.borrow() as usize;
            words[token / 32] |= 1 << (token % 32);
        }
        self.mask(&words);
    }

    /// Bans token `t` unless bit `t % 32` of word `t / 32` is set. Panics if words are missing.
    pub fn mask(&mut self, words: &[u32]) {
        let words = &words[..self.values.len().div_ceil(32)];
        match &mut self.change {
            Change::Tokens(changed) if changed.is_empty() => {
                self.change = Change::Mask { words: words.to_vec(), applied: OnceCell::new() };
            }
            Change::Mask { words: earlier, applied } => {
                earlier.iter_mut().zip(words).for_each(|(a, b)| *a &= b);
                applied.take();
            }
            _ => vector::mask(self.as_mut_slice(), words),
        }
    }

    /// For rewriting the whole vector.
    pub fn as_mut_slice(&mut self) -> &mut [f32] {
        self.forget_change();
        &mut self.values
    }

    fn forget_change(&mut self) {
        if let Change::Mask { words, .. } = std::mem::take(&mut self.change) {
            vector::mask(&mut self.values, &words);
        }
    }

    #[cfg(any(test, target_family = "wasm"))]
    pub(crate) fn into_edit(self) -> Edit {
        // A candidate is twice a logit's size, and several times its cost to gather and to apply.
        let few = self.values.len() / 16;
        match self.change {
            Change::Tokens(changed) if changed.is_empty() => Edit::Pass,
            Change::Tokens(ref changed) if changed.len() <= few => {
                Edit::Set(changed.iter().map(|&t| (t, self.get(t))).collect())
            }
            Change::Mask { words, .. } => Edit::Mask(words),
            _ if has_at_most(&self.values, few) => Edit::Only(self.candidates().collect()),
            _ => Edit::Replace(self.values),
        }
    }
}

#[cfg(any(test, target_family = "wasm"))]
fn has_at_most(values: &[f32], candidates: usize) -> bool {
    let mut seen = 0;
    values.chunks(256).all(|block| {
        seen += block.iter().map(|&logit| u32::from(logit != BANNED)).sum::<u32>() as usize;
        seen <= candidates
    })
}

impl Deref for Logits {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        let Change::Mask { words, applied } = &self.change else {
            return &self.values;
        };
        applied.get_or_init(|| {
            let mut values = self.values.clone();
            vector::mask(&mut values, words);
            values
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(change: impl FnOnce(&mut Logits)) -> Edit {
        let mut logits = Logits::new(vec![1.0; 64]);
        change(&mut logits);
        logits.into_edit()
    }

    #[test]
    fn sends_the_cheapest_edit() {
        assert_eq!(edit(|_| {}), Edit::Pass);
        assert_eq!(edit(|l| l.add(3, 2.0)), Edit::Set(vec![(3, 3.0)]));
        assert_eq!(edit(|l| l.keep_only([1, 33])), Edit::Mask(vec![2, 2]));
        assert_eq!(edit(|l| l.as_mut_slice().fill(2.0)), Edit::Replace(vec![2.0; 64]));
        let cut = |logits: &mut Logits| logits.as_mut_slice()[1..].fill(BANNED);
        assert_eq!(edit(cut), Edit::Only(vec![(0, 1.0)]));
    }

    #[test]
    fn a_mask_shows_in_every_way_of_reading() {
        let mut logits = Logits::new(vec![1.0; 3]);
        logits.keep_only([0, 1]);
        assert_eq!((logits.get(2), &*logits), (BANNED, &[1.0, 1.0, BANNED][..]));
        logits.ban([0]);
        assert_eq!(*logits, [BANNED, 1.0, BANNED]);
        logits.add(1, 2.0);
        assert_eq!(logits.as_mut_slice(), [BANNED, 3.0, BANNED]);
    }

    #[test]
    fn changes_of_different_kinds_add_up() {
        let mask_then_ban = |logits: &mut Logits| {
            logits.keep_only([1, 2, 33]);
            logits.keep_only([1, 33, 34]);
            logits.ban([33]);
            logits.set(33, 9.0);
        };
        assert_eq!(edit(mask_then_ban), Edit::Mask(vec![2, 0]));
        let set_then_mask = |logits: &mut Logits| {
            logits.set(1, 5.0);
            logits.keep_only([1, 2]);
        };
        assert_eq!(edit(set_then_mask), Edit::Only(vec![(1, 5.0), (2, 1.0)]));
    }
}
