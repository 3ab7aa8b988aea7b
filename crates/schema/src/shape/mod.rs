//! The values that fit a schema, as a list of shapes that a grammar can express.
//!
//! A shape describes one level of a value: what it holds is named by terms, whose own shapes are
//! worked out when they are needed. That is how a schema can be recursive. Where a keyword has no
//! exact form, or too large a one, the shape allows more and says that the validator must check it.

mod array;
mod evaluated;
mod exclude;
mod narrow;
mod object;

use std::collections::HashMap;
use std::rc::Rc;

pub use array::Array;
use evaluated::Evaluated;
use indexmap::IndexSet;
pub use object::{Fact, Object};

use crate::document::{Document, Kind, NodeId, Term, Terms};
use crate::number::Numbers;
use crate::text::Texts;

/// Keywords that may be applied for one schema, which bounds the time of a start.
const FUEL: usize = 400_000;

/// Enough for an item or a tool, and well within the time of a step.
pub const FUEL_IN_A_STEP: usize = FUEL / 2 + FUEL / 20;

/// Shapes times their properties, up to which keywords may multiply the shapes of one value.
pub const MOST_WEIGHT: usize = 4000;

/// How many levels of required values are searched for a contradiction.
const DEEPEST_PROOF: usize = 8;

/// Subschemas within each other that apply to one value.
const DEEPEST_NESTING: usize = 64;

/// What the mask leaves to the validator.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    #[default]
    None,
    /// Only a host's name with `--` in it, which may be an encoded one.
    Punycode,
    Whole,
}

impl Check {
    /// Where in the text of a value the doubt begins.
    pub fn start_in(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::None => None,
            Self::Punycode => text.windows(2).position(|pair| pair == b"--").map(|first| first + 1),
            Self::Whole => Some(0),
        }
    }

    pub fn applies_to(self, text: &[u8]) -> bool {
        self.start_in(text).is_some()
    }
}

/// In characters, items or properties.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Size {
    pub least: u64,
    pub most: Option<u64>,
}

impl Size {
    pub fn at_least(&mut self, count: u64) {
        self.least = self.least.max(count);
    }

    pub fn at_most(&mut self, count: u64) {
        // No window holds more, and a grammar that counts is slower.
        const NEVER_REACHED: u64 = 100_000_000;
        if count < self.most.unwrap_or(NEVER_REACHED) {
            self.most = Some(count);
        }
    }

    pub fn allows(self, count: u64) -> bool {
        count >= self.least && self.has_room_for(count)
    }

    pub fn has_room_for(self, count: u64) -> bool {
        self.most.is_none_or(|most| count <= most)
    }

    pub fn is_empty(self) -> bool {
        !self.has_room_for(self.least)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Form {
    Null,
    Boolean(bool),
    Number(Box<Numbers>),
    String(Box<Texts>),
    Array(Box<Array>),
    Object(Box<Object>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Shape {
    pub form: Form,
    pub is_checked: bool,
    /// Nodes that the value must not fit. They wait for all that it must, which often settles them.
    excluded: Vec<NodeId>,
    evaluated: Evaluated,
}

impl Shape {
    pub fn kind(&self) -> Kind {
        match self.form {
            Form::Null => Kind::Null,
            Form::Boolean(_) => Kind::Boolean,
            Form::Number(_) => Kind::Number,
            Form::String(_) => Kind::String,
            Form::Array(_) => Kind::Array,
            Form::Object(_) => Kind::Object,
        }
    }

    fn size(&mut self, kind: Kind) -> Option<&mut Size> {
        match (&mut self.form, kind) {
            (Form::String(texts), Kind::String) => Some(&mut texts.length),
            (Form::Array(array), Kind::Array) => Some(&mut array.length),
            (Form::Object(object), Kind::Object) => Some(&mut object.size),
            _ => None,
        }
    }

    /// For a keyword that is passed over.
    fn checked(mut self) -> Self {
        self.is_checked = true;
        self.evaluated.lose_track();
        self
    }

    fn excluding(mut self, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        self.excluded.extend(nodes);
        self
    }
}

pub struct Shapes {
    pub document: Document,
    pub fuel: usize,
    most_weight: usize,
    /// `None` while they are being worked out.
    known: HashMap<Terms, Option<Rc<[Shape]>>>,
    emptiness: HashMap<Terms, bool>,
    /// The nodes that are being applied to the current value.
    active: Vec<NodeId>,
    proof_depth: usize,
}

impl Shapes {
    pub fn new(document: Document, most_weight: usize) -> Self {
        Self {
            document,
            fuel: FUEL,
            most_weight,
            known: HashMap::new(),
            emptiness: HashMap::new(),
            active: Vec::new(),
            proof_depth: 0,
        }
    }

    /// `terms` must be simplified.
    pub fn of(&mut self, terms: &[Term]) -> Rc<[Shape]> {
        if let Some(Some(known)) = self.known.get(terms) {
            return Rc::clone(known);
        }
        self.known.insert(terms.into(), None);
        let outer = std::mem::take(&mut self.active);
        let forms = [
            Form::Object(Box::default()),
            Form::Array(Box::default()),
            Form::String(Box::default()),
            Form::Number(Box::default()),
            Form::Boolean(true),
            Form::Boolean(false),
            Form::Null,
        ];
        let excluded = Vec::from_iter(terms.iter().filter(|term| !term.fits).map(|term| term.node));
        let any = |form| Shape {
            form,
            is_checked: false,
            excluded: excluded.clone(),
            evaluated: <_>::default(),
        };
        let fitting = terms.iter().filter(|term| term.fits);
        let shapes =
            fitting.fold(forms.map(any).into(), |shapes, term| self.narrow(shapes, term.node));
        let shapes: Rc<[Shape]> = self.settle(shapes).into();
        self.active = outer;
        self.known.insert(terms.into(), Some(Rc::clone(&shapes)));
        shapes
    }

    /// True only if that can be shown.
    pub fn fit_nothing(&mut self, terms: &[Term]) -> bool {
        let terms = self.document.simplified(terms);
        if let Some(&known) = self.emptiness.get(&terms) {
            return known;
        }
        let is_open = matches!(self.known.get(&terms), Some(None));
        if terms.is_empty() || is_open || self.proof_depth == DEEPEST_PROOF {
            return false;
        }
        self.emptiness.insert(terms.clone(), false);
        self.proof_depth += 1;
        let is_empty = terms.iter().any(|term| terms.contains(&term.negated()))
            || self.of(&terms).iter().all(|shape| self.is_empty(shape));
        self.proof_depth -= 1;
        self.emptiness.insert(terms, is_empty);
        is_empty
    }

    /// The simplified terms of the values that some shape of `terms` can't do without.
    pub fn needs(&mut self, terms: &[Term]) -> Vec<Terms> {
        let shapes = self.of(terms);
        let needs = shapes.iter().flat_map(|shape| match &shape.form {
            Form::Array(array) => array.needs(),
            Form::Object(object) => {
                object.required().map(|name| object.member(name, &self.document)).collect()
            }
            _ => Vec::new(),
        });
        needs.map(|terms| self.document.simplified(&terms)).collect()
    }

    /// True only if that can be shown.
    pub fn is_empty(&mut self, shape: &Shape) -> bool {
        if self.is_plainly_empty(shape) {
            return true;
        }
        match &shape.form {
            Form::Array(array) => array.needs().iter().any(|terms| self.fit_nothing(terms)),
            Form::Object(object) => object.required().any(|name| {
                let terms = object.member(name, &self.document);
                self.fit_nothing(&terms)
            }),
            _ => false,
        }
    }

    fn is_plainly_empty(&self, shape: &Shape) -> bool {
        match &shape.form {
            Form::Null | Form::Boolean(_) => false,
            Form::Number(numbers) => numbers.is_empty(),
            Form::String(texts) => texts.is_empty(&self.document.patterns),
            Form::Array(array) => array.length.is_empty(),
            Form::Object(object) => object.size.is_empty(),
        }
    }

    /// Whether one more subschema may be gone into.
    fn may_enter(&mut self) -> bool {
        self.fuel = self.fuel.saturating_sub(1);
        self.fuel > 0 && self.active.len() < DEEPEST_NESTING
    }

    /// Replaces each shape with what `split` makes of it, unless that multiplies them too much.
    fn split_each(
        &mut self,
        shapes: Vec<Shape>,
        mut split: impl FnMut(&mut Self, Shape) -> Vec<Shape>,
    ) -> Vec<Shape> {
        let (mut parts, mut weight) = (IndexSet::new(), 0);
        // One union is as large as its text. It is unions of unions that multiply.
        let is_first_union =
            IndexSet::<_>::from_iter(shapes.iter().map(Shape::kind)).len() + 1 >= shapes.len();
        for shape in &shapes {
            for part in split(self, shape.clone()) {
                weight += self.weight(&part);
                parts.insert(part);
            }
            if weight > self.most_weight && parts.len() > shapes.len() && !is_first_union {
                return shapes.into_iter().map(Shape::checked).collect();
            }
        }
        parts.into_iter().collect()
    }

    fn weight(&self, shape: &Shape) -> usize {
        match &shape.form {
            Form::Object(object) => 4 + object.name_count(&self.document),
            _ => 4,
        }
    }
}
