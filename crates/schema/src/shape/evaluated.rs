//! `unevaluatedProperties` and `unevaluatedItems`, which apply to what no other keyword described.

use super::{Fact, Form, Shape};
use crate::document::{MembersId, NodeId};

/// What the keywords that were applied to a value describe of it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Evaluated {
    sure: Extent,
    /// It includes `sure`, and what subschemas describe that the value may or may not fit.
    possible: Extent,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Extent {
    is_all: bool,
    members: Vec<MembersId>,
    items: usize,
}

impl Extent {
    fn add(&mut self, other: &Self) {
        self.is_all |= other.is_all;
        self.items = self.items.max(other.items);
        for id in &other.members {
            if !self.members.contains(id) {
                self.members.push(*id);
            }
        }
    }
}

impl Evaluated {
    pub fn note_members(&mut self, id: MembersId, is_all: bool) {
        self.note(&Extent { is_all, members: vec![id], items: 0 });
    }

    pub fn note_items(&mut self, items: usize, is_all: bool) {
        self.note(&Extent { is_all, members: Vec::new(), items });
    }

    fn note(&mut self, extent: &Extent) {
        self.sure.add(extent);
        self.possible.add(extent);
    }

    pub fn add(&mut self, other: &Self) {
        self.sure.add(&other.sure);
        self.possible.add(&other.possible);
    }

    pub fn add_possible(&mut self, other: &Self) {
        self.possible.add(&other.possible);
    }

    pub fn lose_track(&mut self) {
        self.possible.is_all = true;
    }
}

impl Shape {
    pub(super) fn demand_of_unevaluated(&mut self, node: NodeId) {
        let Evaluated { sure, possible } = &self.evaluated;
        self.is_checked |= !sure.is_all && sure != possible;
        match &mut self.form {
            _ if possible.is_all => {}
            Form::Array(array) => array.demand_from(possible.items, node),
            Form::Object(object) => {
                object.facts.push(Fact::Unevaluated(possible.members[..].into(), node));
            }
            _ => {}
        }
        self.evaluated.note_items(0, true);
    }
}
