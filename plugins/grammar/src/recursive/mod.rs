//! Masks for a GBNF grammar that no regular expression can stand for.
//!
//! llguidance is quick only within a lexeme, and its lexer is greedy where GBNF has none:
//! `("a" | "ab") "bc"` would lose `abc`. Here a state has a mask, which is worked out once.

mod automaton;
mod network;

use std::collections::HashMap;

use automaton::{Automaton, DEAD, StateId};
use logitbox_constraint::llguidance::toktrie::{Recognizer, SimpleVob};
use logitbox_constraint::tokenizer;
use logitbox_sdk::prelude::*;
use network::{Edge, Network};

use crate::gbnf::Rules;

/// Counted repetitions and deep nesting never meet a state twice.
const MOST_MASKS: usize = 512;

/// Enough for the longest draft.
const MOST_FORCED_BYTES: usize = 128;

pub struct Recursive {
    automaton: Automaton,
    /// The start, and then one for each generated token that it has read.
    states: Vec<StateId>,
    masks: HashMap<StateId, SimpleVob>,
}

impl Recursive {
    pub fn new(rules: &Rules) -> Result<Self> {
        let (automaton, first) = Automaton::new(Network::new(rules)?);
        let mut recursive = Self { automaton, states: vec![first], masks: HashMap::new() };
        recursive.mask(first)?;
        Ok(recursive)
    }

    /// The text that the grammar forces next.
    pub fn draft(&mut self, generated: &[Token]) -> Vec<Token> {
        let state = self.state(generated);
        tokenizer().tokenize_bytes(&self.forced_bytes(state))
    }

    pub fn step(&mut self, generated: &[Token], logits: &mut Logits) -> Result<()> {
        let state = self.state(generated);
        logits.mask(self.mask(state)?.as_slice());
        Ok(())
    }

    pub fn rewind(&mut self, generated: &[Token]) {
        self.states.truncate(generated.len() + 1);
    }

    fn state(&mut self, generated: &[Token]) -> StateId {
        for &token in &generated[self.states.len() - 1..] {
            let last = self.states[self.states.len() - 1];
            self.states.push(self.automaton.after_token(last, token, &vocab::text(token)));
        }
        self.states[generated.len()]
    }

    fn forced_bytes(&mut self, mut state: StateId) -> Vec<u8> {
        let mut forced = Vec::new();
        while forced.len() < MOST_FORCED_BYTES {
            let own = self.automaton.state(state);
            let Some(&(Edge::Bytes(byte, _), _)) = own.edges.first() else {
                break;
            };
            let is_same = |(edge, _): &(Edge, _)| matches!(*edge, Edge::Bytes(first, last) if (first, last) == (byte, byte));
            if own.is_complete || !own.edges.iter().all(is_same) {
                break;
            }
            forced.push(byte);
            state = self.automaton.after_byte(state, byte);
        }
        forced
    }

    fn mask(&mut self, state: StateId) -> Result<&SimpleVob> {
        if !self.masks.contains_key(&state) {
            if self.masks.len() == MOST_MASKS {
                self.masks.clear();
            }
            let mask = self.allowed_tokens(state);
            if mask.is_zero() {
                return Err("no token can continue a text that fits".into());
            }
            self.masks.insert(state, mask);
        }
        Ok(&self.masks[&state])
    }

    fn allowed_tokens(&mut self, state: StateId) -> SimpleVob {
        let trie = tokenizer().tok_trie();
        let mut mask = trie.alloc_token_set();
        // Forced text gets its usual tokens, but for the last ones, which may join what follows.
        let forced = self.forced_bytes(state);
        if let [usual, _, _, ..] = tokenizer().tokenize_bytes(&forced)[..] {
            mask.allow_token(usual);
            return mask;
        }
        trie.add_bias(
            &mut Walk { automaton: &mut self.automaton, path: vec![state] },
            &mut mask,
            &[],
        );
        let own = self.automaton.state(state);
        for (edge, _) in &own.edges {
            match *edge {
                Edge::Token { token, negated: false } => mask.allow_token(token),
                Edge::Token { token, negated: true } => {
                    let was_allowed = mask.is_allowed(token);
                    mask.allow_range(0..=vocab::size() as Token - 1);
                    mask.set(token as usize, was_allowed);
                }
                _ => {}
            }
        }
        vocab::end_tokens().into_iter().for_each(|end| mask.set(end as usize, own.is_complete));
        mask
    }
}

/// Goes down the vocabulary's trie.
struct Walk<'a> {
    automaton: &'a mut Automaton,
    path: Vec<StateId>,
}

impl Recognizer for Walk<'_> {
    #[inline(always)]
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let next = self.automaton.after_byte(self.path[self.path.len() - 1], byte);
        if next != DEAD {
            self.path.push(next);
        }
        next != DEAD
    }

    #[inline(always)]
    fn pop_bytes(&mut self, count: usize) {
        self.path.truncate(self.path.len() - count);
    }

    fn collapse(&mut self) {
        self.path.drain(..self.path.len() - 1);
    }

    fn trie_finished(&mut self) {
        self.path.truncate(1);
    }
}
