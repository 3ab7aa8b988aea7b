//! A deterministic automaton for a network, built as far as the text leads.
//!
//! A state is a set of places in the network, each with all the ways back to its callers. Equal
//! sets are one state, so a loop, at any depth of recursion, soon meets only states that it knows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use logitbox_sdk::prelude::*;

use super::network::{END, Edge, Network, Node};

pub type StateId = u32;

pub const DEAD: StateId = 0;
const UNKNOWN: StateId = StateId::MAX;

/// An index into `Automaton::returns`.
type ReturnsId = u32;

/// Where the text is complete. It is no node, and the rule `root` returns to it.
const COMPLETE: Node = Node::MAX;

type Place = (Node, ReturnsId);

/// While a state is worked out, the ways back from a rule that it calls aren't all known yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Callers {
    Known(ReturnsId),
    OfRule(Node),
}

#[derive(Default)]
pub struct State {
    /// The edges that take a byte or a token, each with the place that it leads to.
    pub edges: Vec<(Edge, Place)>,
    pub is_complete: bool,
}

pub struct Automaton {
    network: Network,
    classes: [u8; 256],
    class_count: usize,
    /// For each state, the next one for each class of bytes.
    transitions: Vec<StateId>,
    states: Vec<State>,
    state_ids: HashMap<Vec<Place>, StateId>,
    /// Each is the set of places at which a rule's callers go on.
    returns: Vec<Vec<Place>>,
    returns_ids: HashMap<Vec<Place>, ReturnsId>,
}

impl Automaton {
    /// With its first state.
    pub fn new(network: Network) -> (Self, StateId) {
        let (classes, start) = (network.byte_classes(), network.start);
        let mut automaton = Self {
            network,
            classes,
            class_count: usize::from(classes[255]) + 1,
            transitions: Vec::new(),
            states: Vec::new(),
            state_ids: HashMap::new(),
            returns: vec![vec![(COMPLETE, 0)]],
            returns_ids: HashMap::new(),
        };
        automaton.state_at(Vec::new());
        let first = automaton.state_at(vec![(start, 0)]);
        (automaton, first)
    }

    pub fn state(&self, id: StateId) -> &State {
        &self.states[id as usize]
    }

    #[inline(always)]
    pub fn after_byte(&mut self, state: StateId, byte: u8) -> StateId {
        let index =
            state as usize * self.class_count + usize::from(self.classes[usize::from(byte)]);
        match self.transitions[index] {
            UNKNOWN => self.learn(state, byte, index),
            known => known,
        }
    }

    #[cold]
    fn learn(&mut self, state: StateId, byte: u8, index: usize) -> StateId {
        let next = self.state_at(self.places_after_byte(state, byte).collect());
        self.transitions[index] = next;
        next
    }

    fn places_after_byte(&self, state: StateId, byte: u8) -> impl Iterator<Item = Place> {
        let takes = move |edge: Edge| matches!(edge, Edge::Bytes(first, last) if (first..=last).contains(&byte));
        self.state(state)
            .edges
            .iter()
            .filter(move |(edge, _)| takes(*edge))
            .map(|&(_, place)| place)
    }

    /// A token can stand for its bytes, and for itself where the grammar names it.
    pub fn after_token(&mut self, state: StateId, drawn: Token, text: &[u8]) -> StateId {
        let mut places = Vec::new();
        if let [first @ .., last] = text {
            let before_last = first.iter().fold(state, |state, &byte| self.after_byte(state, byte));
            places.extend(self.places_after_byte(before_last, *last));
        }
        let takes = |edge: Edge| matches!(edge, Edge::Token { token, negated } if (token == drawn) != negated);
        places.extend(
            self.state(state)
                .edges
                .iter()
                .filter(|(edge, _)| takes(*edge))
                .map(|&(_, place)| place),
        );
        self.state_at(places)
    }

    fn state_at(&mut self, mut places: Vec<Place>) -> StateId {
        places.sort_unstable();
        places.dedup();
        if let Some(&known) = self.state_ids.get(&places) {
            return known;
        }
        let state = self.reachable_from(&places);
        self.states.push(state);
        self.transitions.resize(self.states.len() * self.class_count, UNKNOWN);
        *self.state_ids.entry(places).or_insert(self.states.len() as StateId - 1)
    }

    /// Follows calls, returns and empty edges.
    fn reachable_from(&mut self, places: &[Place]) -> State {
        let known = |&(node, returns): &Place| (node, Callers::Known(returns));
        let (mut unread, mut seen) = (Vec::from_iter(places.iter().map(known)), BTreeSet::new());
        let (mut calls, mut edges, mut is_complete) = (Calls::default(), Vec::new(), false);
        while let Some((node, callers)) = unread.pop() {
            match (node, callers) {
                _ if !seen.insert((node, callers)) => {}
                (COMPLETE, _) => is_complete = true,
                (END, Callers::Known(id)) => {
                    unread.extend(self.returns[id as usize].iter().map(known))
                }
                _ => {
                    for &(edge, to) in &self.network.edges[node as usize] {
                        match edge {
                            Edge::Empty => unread.push((to, callers)),
                            Edge::Call(entry) => {
                                calls.waiting.entry(entry).or_default().push((to, callers));
                                unread.push((entry, Callers::OfRule(entry)));
                                unread.extend(
                                    self.network.may_end[entry as usize].then_some((to, callers)),
                                );
                            }
                            Edge::Bytes(..) | Edge::Token { .. } => edges.push((edge, to, callers)),
                        }
                    }
                }
            }
        }
        let edges = edges
            .into_iter()
            .map(|(edge, to, callers)| (edge, (to, self.settle(callers, &mut calls))));
        State { edges: edges.collect(), is_complete }
    }

    fn settle(&mut self, callers: Callers, calls: &mut Calls) -> ReturnsId {
        let rule = match callers {
            Callers::Known(id) => return id,
            Callers::OfRule(rule) => rule,
        };
        if let Some(id) = calls.settled.get_mut(&rule) {
            // A rule that begins with itself is among its own callers, so it gets its number first.
            return *id.get_or_insert_with(|| self.new_returns());
        }
        calls.settled.insert(rule, None);
        let mut places = Vec::new();
        for (to, callers) in calls.waiting.remove(&rule).unwrap_or_default() {
            let returns = self.settle(callers, calls);
            match &self.returns[returns as usize][..] {
                // A call that ends its rule returns where that would, so such recursion adds no state.
                further @ [_, ..] if to == END => places.extend(further),
                _ => places.push((to, returns)),
            }
        }
        places.sort_unstable();
        places.dedup();
        let id = calls.settled[&rule].or_else(|| self.returns_ids.get(&places).copied());
        let id = id.unwrap_or_else(|| self.new_returns());
        self.returns[id as usize].clone_from(&places);
        self.returns_ids.insert(places, id);
        calls.settled.insert(rule, Some(id));
        id
    }

    fn new_returns(&mut self) -> ReturnsId {
        self.returns.push(Vec::new());
        self.returns.len() as ReturnsId - 1
    }
}

/// The rules that one state calls, by their first nodes.
#[derive(Default)]
struct Calls {
    waiting: BTreeMap<Node, Vec<(Node, Callers)>>,
    settled: BTreeMap<Node, Option<ReturnsId>>,
}
