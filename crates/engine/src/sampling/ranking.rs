//! The one order of candidates: the higher logit first, and the lower id among equals.

use std::cmp::Ordering;

use super::distribution::highest;
use super::logits::BANNED;
use crate::Token;

/// Logits tested together against a floor, so that most blocks cost one vector comparison.
const BLOCK: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Ranked {
    pub token: Token,
    pub logit: f32,
}

pub(crate) fn by_rank(a: &Ranked, b: &Ranked) -> Ordering {
    // Not `total_cmp`, which tells 0 from -0. A logit is never NaN.
    let by_logit = b.logit.partial_cmp(&a.logit).unwrap_or(Ordering::Equal);
    by_logit.then(a.token.cmp(&b.token))
}

pub(crate) fn best(logits: &[f32]) -> Ranked {
    let logit = highest(logits);
    let token = logits.iter().position(|&value| value == logit);
    Ranked { token: token.unwrap_or(0) as Token, logit }
}

/// The best `count` tokens that aren't banned, the best first.
pub(crate) fn top(logits: &[f32], count: usize) -> Vec<Ranked> {
    let mut best = Vec::new();
    select_best(logits, count, &mut best);
    best.sort_unstable_by(by_rank);
    best
}

/// Leaves the best `count` tokens that aren't banned in `found`, in no order.
pub(crate) fn select_best(logits: &[f32], count: usize, found: &mut Vec<Ranked>) {
    found.clear();
    if count == 0 {
        return;
    }
    let mut floor = BANNED;
    for (index, block) in logits.chunks(BLOCK).enumerate() {
        // Ids only grow, so a later logit that equals the floor loses to it.
        push_above(block, index * BLOCK, floor, found);
        if found.len() / 2 >= count {
            floor = keep_best(found, count);
        }
    }
    if found.len() > count {
        keep_best(found, count);
    }
}

/// Leaves the tokens whose logit is above `floor` in `found`.
pub(crate) fn select_above(logits: &[f32], floor: f32, found: &mut Vec<Ranked>) {
    found.clear();
    for (index, block) in logits.chunks(BLOCK).enumerate() {
        push_above(block, index * BLOCK, floor, found);
    }
}

fn push_above(block: &[f32], first_token: usize, floor: f32, found: &mut Vec<Ranked>) {
    if block.iter().fold(false, |any, &logit| any | (logit > floor)) {
        let candidates = (first_token as Token..).zip(block);
        let candidates = candidates.map(|(token, &logit)| Ranked { token, logit });
        found.extend(candidates.filter(|candidate| candidate.logit > floor));
    }
}

/// Returns the lowest logit kept.
fn keep_best(found: &mut Vec<Ranked>, count: usize) -> f32 {
    let lowest = found.select_nth_unstable_by(count - 1, by_rank).1.logit;
    found.truncate(count);
    lowest
}
