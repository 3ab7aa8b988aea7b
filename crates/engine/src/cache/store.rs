//! Conversations that have left their slots, as a tree of segments in which a prefix is held once.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::claim::{Claim, Key, shared_length};
use crate::Token;
use crate::backend::Saved;

/// What a segment is charged beyond its bytes, which also bounds how many there are to search.
const SEGMENT_OVERHEAD: usize = 4 << 10;

type Id = u64;

#[derive(Default)]
pub(super) struct Store {
    segments: BTreeMap<Id, Segment>,
    roots: HashMap<Key, Vec<Id>>,
    bytes_by_owner: BTreeMap<Option<String>, usize>,
    next_id: Id,
}

struct Segment {
    claim: Claim,
    parent: Option<Id>,
    /// Each begins somewhere after this one's start, and at its end at the latest.
    children: Vec<Id>,
    start: usize,
    tokens: Vec<Token>,
    saved: Saved,
    last_used: u64,
}

/// The start of some tokens, as far as the store has it.
#[derive(Clone, Copy, Default)]
pub(super) struct Prefix {
    last: Option<Id>,
    /// How many tokens can be restored.
    pub length: usize,
    /// How many it knows, which is more if they end inside a segment that can't be cut.
    pub known: usize,
}

impl Store {
    pub fn bytes(&self) -> usize {
        self.bytes_by_owner.values().sum()
    }

    /// The longest prefix that `claim` may take. Unless it `may_cut` one, that ends with a segment.
    pub fn find(&self, claim: &Claim, tokens: &[Token], may_cut: bool) -> Prefix {
        let mut best = Prefix::default();
        let mut candidates = self.roots.get(&claim.key).cloned().unwrap_or_default();
        while let Some(id) = candidates.pop() {
            let segment = &self.segments[&id];
            let shared = shared_length(&segment.tokens, &tokens[segment.start..]);
            if shared == 0 || !claim.covers(&segment.claim) {
                continue;
            }
            let end = segment.start + shared;
            best.known = best.known.max(end);
            if end > best.length && (may_cut || shared == segment.tokens.len()) {
                (best.last, best.length) = (Some(id), end);
            }
            candidates.extend(segment.children.iter().filter(|id| self.segments[id].start <= end));
        }
        best
    }

    /// What makes up a prefix, from its start, with the positions to take of each part.
    pub fn parts(&self, prefix: Prefix) -> Vec<(&Saved, Range<usize>)> {
        let (mut parts, mut next, mut end) = (Vec::new(), prefix.last, prefix.length);
        while let Some(segment) = next.map(|id| &self.segments[&id]) {
            parts.push((&segment.saved, segment.start..end));
            (next, end) = (segment.parent, segment.start);
        }
        parts.reverse();
        parts
    }

    pub fn mark_used(&mut self, prefix: Prefix, time: u64) {
        let mut next = prefix.last;
        while let Some(segment) = next.and_then(|id| self.segments.get_mut(&id)) {
            segment.last_used = segment.last_used.max(time);
            next = segment.parent;
        }
    }

    /// Returns the longer prefix.
    pub fn extend(
        &mut self,
        prefix: Prefix,
        claim: &Claim,
        tokens: &[Token],
        saved: Saved,
        last_used: u64,
    ) -> Prefix {
        let (id, length) = (self.next_id, prefix.length + tokens.len());
        self.next_id += 1;
        let segment = Segment {
            claim: claim.clone(),
            parent: prefix.last,
            children: Vec::new(),
            start: prefix.length,
            tokens: tokens.to_vec(),
            saved,
            last_used,
        };
        self.siblings(&segment).push(id);
        *self.bytes_by_owner.entry(claim.key.owner.clone()).or_default() += segment.bytes();
        self.segments.insert(id, segment);
        Prefix { last: Some(id), length, known: length }
    }

    /// Evicts until a segment of `bytes` can follow `prefix` within `limit`, and returns whether it
    /// can. An owner makes room at another's cost only while that one holds more.
    pub fn make_room(&mut self, prefix: Prefix, claim: &Claim, bytes: usize, limit: usize) -> bool {
        let (owner, bytes) = (&claim.key.owner, bytes + SEGMENT_OVERHEAD);
        while self.bytes() + bytes > limit {
            let own = self.bytes_by_owner.get(owner).unwrap_or(&0) + bytes;
            let richer = self.largest_owner().filter(|(_, held)| *held > own);
            let victim = richer.map_or_else(|| owner.clone(), |(other, _)| other);
            if bytes > limit || !self.evict(&victim, prefix.last) {
                return false;
            }
        }
        true
    }

    pub fn shrink_to(&mut self, limit: usize) {
        while let Some((owner, _)) = self.largest_owner().filter(|_| self.bytes() > limit) {
            self.evict(&owner, None);
        }
    }

    fn largest_owner(&self) -> Option<(Option<String>, usize)> {
        let largest = self.bytes_by_owner.iter().max_by_key(|(_, bytes)| **bytes);
        largest.map(|(owner, bytes)| (owner.clone(), *bytes))
    }

    /// Drops the last segment of the owner's conversation that was used longest ago, if there is one.
    fn evict(&mut self, owner: &Option<String>, spared: Option<Id>) -> bool {
        let endings = self.segments.iter().filter(|(id, segment)| {
            segment.children.is_empty() && segment.claim.key.owner == *owner && Some(**id) != spared
        });
        let oldest = endings.min_by_key(|(_, segment)| segment.last_used).map(|(id, _)| *id);
        let Some((id, segment)) = oldest.and_then(|id| self.segments.remove_entry(&id)) else {
            return false;
        };
        self.siblings(&segment).retain(|&other| other != id);
        self.roots.retain(|_, roots| !roots.is_empty());
        self.bytes_by_owner.entry(owner.clone()).and_modify(|bytes| *bytes -= segment.bytes());
        true
    }

    fn siblings(&mut self, segment: &Segment) -> &mut Vec<Id> {
        match segment.parent.and_then(|id| self.segments.get_mut(&id)) {
            Some(parent) => &mut parent.children,
            None => self.roots.entry(segment.claim.key.clone()).or_default(),
        }
    }
}

impl Segment {
    fn bytes(&self) -> usize {
        self.saved.bytes.len() + SEGMENT_OVERHEAD
    }
}
