//! Shapes in the form in which they are written: lexemes, and properties in their order.

mod properties;

use std::collections::HashMap;
use std::rc::Rc;

pub use properties::{Others, Properties};

use crate::document::*;
use crate::regex::*;
use crate::shape::{Array, Check, Form, Shape, Shapes};
use crate::text::Texts;

pub struct Layout {
    pub kind: Kind,
    pub body: Body,
    pub check: Check,
    /// For a string, which a call may write without JSON's quotes.
    pub texts: Option<Box<Texts>>,
}

pub enum Body {
    Scalar(RegexAst),
    Array(Array),
    Object(Properties),
}

impl Layout {
    pub fn needs_review(&self) -> bool {
        self.check != Check::None
            || match &self.body {
                Body::Scalar(_) => false,
                Body::Array(array) => array.is_unique || !array.contains.is_empty(),
                Body::Object(properties) => properties.counts_on_distinct_names(),
            }
    }
}

pub struct Layouts {
    pub shapes: Shapes,
    closes_objects: bool,
    known: HashMap<Terms, Rc<[Rc<Layout>]>>,
    /// Most schemas repeat a few kinds of string and number many times.
    scalars: HashMap<Shape, Option<Rc<Layout>>>,
}

impl Layouts {
    pub fn new(shapes: Shapes, closes_objects: bool) -> Self {
        Self { shapes, closes_objects, known: HashMap::new(), scalars: HashMap::new() }
    }

    pub fn document(&self) -> &Document {
        &self.shapes.document
    }

    /// `terms` must be simplified.
    pub fn of(&mut self, terms: &[Term]) -> Rc<[Rc<Layout>]> {
        if let Some(known) = self.known.get(terms) {
            return Rc::clone(known);
        }
        let mut shapes = self.shapes.of(terms).to_vec();
        if self.closes_objects {
            self.close_objects(&mut shapes);
        }
        let layouts: Rc<[_]> = shapes.into_iter().filter_map(|shape| self.layout(shape)).collect();
        self.known.insert(terms.into(), Rc::clone(&layouts));
        layouts
    }

    /// Objects stay open if none would be left, as when only an unlisted property tells the
    /// branches of a `oneOf` apart.
    fn close_objects(&mut self, shapes: &mut Vec<Shape>) {
        let mut closed = shapes.clone();
        closed.retain_mut(|shape| {
            let Form::Object(object) = &mut shape.form else {
                return true;
            };
            object.close(&mut self.shapes.document) && !self.shapes.is_empty(shape)
        });
        if closed.iter().any(|shape| shape.kind() == Kind::Object) {
            *shapes = closed;
        }
    }

    fn layout(&mut self, shape: Shape) -> Option<Rc<Layout>> {
        if let Some(known) = self.scalars.get(&shape) {
            return known.clone();
        }
        let (kind, check) =
            (shape.kind(), if shape.is_checked { Check::Whole } else { Check::None });
        let texts = if let Form::String(texts) = &shape.form { Some(texts.clone()) } else { None };
        let layout =
            |body, own: Check| Rc::new(Layout { kind, body, check: check.max(own), texts });
        let (spellings, own) = match &shape.form {
            Form::Null => (literal("null"), Check::None),
            Form::Boolean(value) => (literal(value.to_string()), Check::None),
            Form::Number(numbers) => numbers.spellings(),
            Form::String(texts) => texts.spellings(&self.document().patterns),
            Form::Array(array) => {
                return Some(layout(Body::Array(self.items(array)?), Check::None));
            }
            Form::Object(object) => {
                let properties = Properties::new(object, &mut self.shapes);
                let own = if properties.is_exact { Check::None } else { Check::Whole };
                return Some(layout(Body::Object(properties), own));
            }
        };
        let scalar = (!is_nothing(&spellings)).then(|| layout(Body::Scalar(spellings), own));
        self.scalars.insert(shape, scalar.clone());
        scalar
    }

    fn items(&mut self, array: &Array) -> Option<Array> {
        let mut array = array.clone();
        if !array.contains.is_empty()
            && array.needs().iter().any(|terms| self.shapes.fit_nothing(terms))
        {
            return None;
        }
        for terms in array.prefix.iter_mut().chain([&mut array.rest]) {
            *terms = self.document().simplified(terms);
        }
        if let Some(count) = array.is_unique.then(|| self.count_values(&array.rest)).flatten() {
            array.length.at_most((array.prefix.len() + count) as u64);
        }
        array.is_unique &= array.length.has_room_for(2);
        Some(array)
    }

    /// No more values than this fit, if they all come from lists.
    fn count_values(&mut self, terms: &[Term]) -> Option<usize> {
        let shapes = self.shapes.of(terms);
        let counts = shapes.iter().map(|shape| match &shape.form {
            Form::Null | Form::Boolean(_) => Some(1),
            Form::Number(numbers) => numbers.count(),
            Form::String(texts) => Some(texts.listed(&self.document().patterns)?.count()),
            Form::Array(_) | Form::Object(_) => None,
        });
        counts.sum()
    }
}
