//! A grammar as one graph over bytes, in which an edge can call a rule.

use std::collections::HashMap;

use logitbox_sdk::prelude::*;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use regex_syntax::utf8::Utf8Sequences;

use crate::gbnf::{Item, Rules};

/// A counted repetition is written out.
const MOST_NODES: usize = 500_000;

pub type Node = u32;

/// Where every rule ends.
pub const END: Node = 0;

#[derive(Clone, Copy)]
pub enum Edge {
    Empty,
    Bytes(u8, u8),
    Token {
        token: Token,
        negated: bool,
    },
    /// With the rule's first node.
    Call(Node),
}

pub struct Network {
    /// For each node, each with the node that it leads to.
    pub edges: Vec<Vec<(Edge, Node)>>,
    pub start: Node,
    /// For each node, whether its rule can end there with no more text.
    pub may_end: Vec<bool>,
}

impl Network {
    pub fn new(rules: &Rules) -> Result<Self> {
        let mut builder = Builder {
            rules,
            edges: vec![Vec::new()],
            entries: HashMap::new(),
            unwritten: Vec::new(),
        };
        let start = builder.entry("root")?;
        while let Some((item, entry)) = builder.unwritten.pop() {
            builder.connect(item, entry, END)?;
        }
        Ok(Self { may_end: may_end(&builder.edges), edges: builder.edges, start })
    }

    /// For each byte, a number that it shares with the bytes that no edge tells from it.
    pub fn byte_classes(&self) -> [u8; 256] {
        let mut begins_class = [false; 257];
        for (edge, _) in self.edges.iter().flatten() {
            if let &Edge::Bytes(first, last) = edge {
                (begins_class[usize::from(first)], begins_class[usize::from(last) + 1]) =
                    (true, true);
            }
        }
        let mut class = 0;
        std::array::from_fn(|byte| {
            class += u8::from(byte > 0 && begins_class[byte]);
            class
        })
    }
}

struct Builder<'a> {
    rules: &'a Rules<'a>,
    edges: Vec<Vec<(Edge, Node)>>,
    entries: HashMap<&'a str, Node>,
    unwritten: Vec<(&'a Item<'a>, Node)>,
}

impl<'a> Builder<'a> {
    fn node(&mut self) -> Result<Node> {
        if self.edges.len() == MOST_NODES {
            return Err(format!(
                "gbnf: with its counts written out it has over {MOST_NODES} parts"
            )
            .into());
        }
        self.edges.push(Vec::new());
        Ok(self.edges.len() as Node - 1)
    }

    fn add(&mut self, from: Node, edge: Edge, to: Node) {
        self.edges[from as usize].push((edge, to));
    }

    fn entry(&mut self, name: &'a str) -> Result<Node> {
        if let Some(&entry) = self.entries.get(name) {
            return Ok(entry);
        }
        let entry = self.rule(crate::gbnf::rule(self.rules, name)?)?;
        self.entries.insert(name, entry);
        Ok(entry)
    }

    fn rule(&mut self, body: &'a Item<'a>) -> Result<Node> {
        let entry = self.node()?;
        self.unwritten.push((body, entry));
        Ok(entry)
    }

    /// It adds no edge into `from` and none out of `to`, so choices can share both.
    fn connect(&mut self, item: &'a Item<'a>, from: Node, to: Node) -> Result<()> {
        match item {
            Item::Class { negated, ranges } => {
                let mut class = ClassUnicode::new(
                    ranges.iter().map(|&(first, last)| ClassUnicodeRange::new(first, last)),
                );
                if *negated {
                    class.negate();
                }
                for bytes in
                    class.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end()))
                {
                    let edges =
                        bytes.as_slice().iter().map(|range| Edge::Bytes(range.start, range.end));
                    self.chain(edges, from, to, |builder, edge, from, to| {
                        builder.add(from, edge, to);
                        Ok(())
                    })?;
                }
            }
            &Item::Token { negated, name } => {
                self.add(from, Edge::Token { token: crate::gbnf::token(name)?, negated }, to)
            }
            Item::Rule(name) => {
                let entry = self.entry(name)?;
                self.add(from, Edge::Call(entry), to);
            }
            Item::Sequence(items) => self.chain(items.iter(), from, to, Self::connect)?,
            Item::Either(items) => {
                items.iter().try_for_each(|item| self.connect(item, from, to))?
            }
            &Item::Repeat(ref item, least, most) => {
                let (call, mut here) = (Edge::Call(self.rule(item)?), from);
                for count in 0..most.unwrap_or(least.max(1)) {
                    if count >= least {
                        self.add(here, Edge::Empty, to);
                    }
                    let next = if Some(count + 1) == most { to } else { self.node()? };
                    self.add(std::mem::replace(&mut here, next), call, next);
                }
                if most.is_none() {
                    self.add(here, call, here);
                }
                if here != to {
                    self.add(here, Edge::Empty, to);
                }
            }
        }
        Ok(())
    }

    fn chain<T>(
        &mut self,
        parts: impl ExactSizeIterator<Item = T>,
        mut from: Node,
        to: Node,
        link: impl Fn(&mut Self, T, Node, Node) -> Result<()>,
    ) -> Result<()> {
        let count = parts.len();
        if count == 0 {
            self.add(from, Edge::Empty, to);
        }
        for (index, part) in parts.enumerate() {
            let next = if index + 1 == count { to } else { self.node()? };
            link(self, part, std::mem::replace(&mut from, next), next)?;
        }
        Ok(())
    }
}

fn may_end(edges: &[Vec<(Edge, Node)>]) -> Vec<bool> {
    // For each node, the nodes that may end if it does, each with the other node that must too.
    let mut waiting = vec![Vec::new(); edges.len()];
    for (from, (edge, to)) in
        (0..).zip(edges).flat_map(|(from, own)| own.iter().map(move |edge| (from, *edge)))
    {
        match edge {
            Edge::Empty => waiting[to as usize].push((from, to)),
            Edge::Call(entry) => {
                waiting[to as usize].push((from, entry));
                waiting[entry as usize].push((from, to));
            }
            Edge::Bytes(..) | Edge::Token { .. } => {}
        }
    }
    let (mut may_end, mut found) = (vec![false; edges.len()], vec![END]);
    while let Some(node) = found.pop() {
        if !std::mem::replace(&mut may_end[node as usize], true) {
            let ready =
                waiting[node as usize].iter().filter(|&&(_, other)| may_end[other as usize]);
            found.extend(ready.map(|&(from, _)| from));
        }
    }
    may_end
}
