//! A search's branches on the test's model, with no other stages. A logit of negative infinity
//! stands for a ban.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::END;
use super::model::{Ask, MODEL, answer};
use crate::{Logits, Token};

#[derive(Clone, Copy)]
pub enum Ending {
    EndToken,
    Length,
    #[expect(dead_code, reason = "a test has no stop strings")]
    StopString,
    #[expect(dead_code, reason = "a test has no other plugins")]
    Plugin,
}

pub struct Choice {
    pub token: Token,
    pub logprob: f32,
    pub score: f32,
}

pub struct State {
    pub length: u32,
    pub logprob: f64,
    pub score: f64,
    pub ending: Option<Ending>,
    pub is_cut_short: bool,
}

#[derive(Clone, Default)]
struct Node {
    /// Each with its logprob.
    tokens: Vec<(Token, f32)>,
    /// Once it has advanced.
    next: Option<Logits>,
}

#[derive(Default)]
pub(super) struct Tree {
    nodes: BTreeMap<u32, Node>,
    made: u32,
    max_tokens: usize,
    sent: usize,
    pub result: Option<Vec<Token>>,
}

thread_local! {
    pub(super) static TREE: RefCell<Tree> = RefCell::default();
}

impl Tree {
    pub fn new(max_tokens: usize) -> Self {
        Self { nodes: [(0, Node::default())].into(), made: 1, max_tokens, ..Self::default() }
    }
}

fn with<T>(branch: u32, call: impl FnOnce(&mut Node) -> T) -> T {
    TREE.with_borrow_mut(|tree| call(tree.nodes.get_mut(&branch).expect("the branch is gone")))
}

fn choices(branch: u32) -> Vec<Choice> {
    let next = with(branch, |node| node.next.clone()).expect("the branch hasn't advanced");
    let softmax = next.softmax();
    let choice = |(token, logit)| {
        let logprob = -softmax.surprise(logit) as f32;
        Choice { token, logprob, score: logprob }
    };
    next.candidates().map(choice).collect()
}

pub fn fork(branch: u32) -> u32 {
    let node = with(branch, |node| node.clone());
    TREE.with_borrow_mut(|tree| {
        tree.nodes.insert(tree.made, node);
        tree.made += 1;
        tree.made - 1
    })
}

pub fn discard(branch: u32) {
    TREE.with_borrow_mut(|tree| tree.nodes.remove(&branch));
}

pub fn advance(branches: &[u32]) {
    for &branch in branches.iter().filter(|&&branch| inspect(branch).ending.is_none()) {
        let all = [MODEL.with_borrow(|model| model.prompt.clone()), tokens(branch)].concat();
        let logits = Logits::new(answer(Ask::Logits(None), &all));
        with(branch, |node| node.next = Some(logits));
    }
}

pub fn best(branch: u32, count: u32) -> Vec<Choice> {
    let mut all = choices(branch);
    all.sort_by(|a, b| b.score.total_cmp(&a.score));
    all.into_iter().take(count as usize).collect()
}

/// Without a number, it takes the next that `use_random` gave.
pub fn draw(branch: u32, number: Option<f64>) -> Option<Choice> {
    let mut left = number.unwrap_or_else(super::imports::random);
    let mut all = choices(branch);
    let last = all.pop();
    let is_it = |choice: &Choice| {
        left -= f64::from(choice.logprob).exp();
        left < 0.0
    };
    all.into_iter().find(is_it).or(last)
}

pub fn allowed_mass(branch: u32) -> f64 {
    if choices(branch).is_empty() { f64::NEG_INFINITY } else { 0.0 }
}

pub fn may_end(branch: u32) -> bool {
    choices(branch).iter().any(|choice| choice.token == END)
}

pub fn extend(branch: u32, token: Token) -> bool {
    let choice = choices(branch).into_iter().find(|choice| choice.token == token);
    let logprob = choice.expect("the token isn't allowed").logprob;
    with(branch, |node| {
        node.tokens.push((token, logprob));
        node.next = None;
    });
    true
}

pub fn cut(branch: u32, length: u32) {
    let State { length: all, ending, .. } = inspect(branch);
    let sent = TREE.with_borrow(|tree| tree.sent as u32);
    assert!(ending.is_none() && (sent..=all).contains(&length), "it can't be cut to {length}");
    with(branch, |node| {
        node.tokens.truncate(length as usize);
        node.next.take_if(|_| length < all);
    });
}

pub fn reseed(branch: u32, _sample: u32) {
    with(branch, |_| {});
}

pub fn inspect(branch: u32) -> State {
    let tokens = with(branch, |node| node.tokens.clone());
    let logprob = tokens.iter().map(|&(_, logprob)| f64::from(logprob)).sum();
    let ending = match tokens.last() {
        Some((END, _)) => Some(Ending::EndToken),
        _ => TREE.with_borrow(|tree| tokens.len() >= tree.max_tokens).then_some(Ending::Length),
    };
    State { length: tokens.len() as u32, logprob, score: logprob, ending, is_cut_short: false }
}

pub fn tokens(branch: u32) -> Vec<Token> {
    with(branch, |node| node.tokens.iter().map(|&(token, _)| token).collect())
}

pub fn commit_shared() {
    TREE.with_borrow_mut(|Tree { nodes, sent, .. }| {
        let Some(first) = nodes.values().next() else { return };
        let shared = |node: &Node| {
            node.tokens.iter().zip(&first.tokens).take_while(|(a, b)| a.0 == b.0).count()
        };
        *sent = nodes.values().map(shared).min().unwrap_or(0);
    });
}

pub fn commit(branch: u32) {
    let result = Some(tokens(branch));
    TREE.set(Tree { result, ..Tree::default() });
}
