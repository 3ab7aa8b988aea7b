//! What is left of shapes when a value must also fit a node.

use std::rc::Rc;

use super::*;
use crate::document::{Keyword, NOTHING};
use crate::number::Decimal;
use logitbox_sdk::prelude::Value;

impl Shapes {
    pub(super) fn narrow(&mut self, mut shapes: Vec<Shape>, node: NodeId) -> Vec<Shape> {
        // A node that comes back to itself without going into the value adds no way to fit it.
        if shapes.is_empty() || node == NOTHING || self.active.contains(&node) {
            return Vec::new();
        }
        // The first node of a value costs no more than its text, so it is always applied.
        if !self.may_enter() && !self.active.is_empty() {
            return shapes.into_iter().map(Shape::checked).collect();
        }
        let keywords = Rc::clone(&self.document.nodes[node].keywords);
        self.active.push(node);
        if let Some(Keyword::Unevaluated(..)) = keywords.last() {
            // It sees only what this node describes.
            let each = shapes.into_iter().flat_map(|mut shape| {
                let outer = std::mem::take(&mut shape.evaluated);
                let mut narrowed = self.apply_all(vec![shape], &keywords);
                narrowed.iter_mut().for_each(|shape| shape.evaluated.add(&outer));
                narrowed
            });
            shapes = each.collect();
        } else {
            shapes = self.apply_all(shapes, &keywords);
        }
        self.active.pop();
        shapes
    }

    fn apply_all(&mut self, shapes: Vec<Shape>, keywords: &[Keyword]) -> Vec<Shape> {
        let mut shapes =
            keywords.iter().fold(shapes, |shapes, keyword| self.apply(shapes, keyword));
        shapes.retain(|shape| !self.is_plainly_empty(shape));
        shapes
    }

    fn apply(&mut self, mut shapes: Vec<Shape>, keyword: &Keyword) -> Vec<Shape> {
        self.fuel = self.fuel.saturating_sub(shapes.len());
        match keyword {
            Keyword::AllOf(nodes) => {
                nodes.iter().fold(shapes, |shapes, &node| self.narrow(shapes, node))
            }
            Keyword::AnyOf(nodes) => {
                self.split_each(shapes, |this, shape| this.any_of(&shape, nodes))
            }
            Keyword::OneOf(nodes) => {
                self.split_each(shapes, |this, shape| this.one_of(&shape, nodes))
            }
            &Keyword::If { test, then, otherwise } => self.split_each(shapes, |this, shape| {
                let passed = this.narrow(vec![shape.clone()], test);
                let failed = vec![shape.excluding([test])];
                [this.narrow(passed, then), this.narrow(failed, otherwise)].concat()
            }),
            Keyword::Dependent(name, node) => self.split_each(shapes, |this, mut with| {
                let mut without = with.clone();
                match (&mut with.form, &mut without.form) {
                    (Form::Object(with), Form::Object(without)) => {
                        with.require(name);
                        without.demand(name, Term::fitting(NOTHING));
                    }
                    _ => return vec![with],
                }
                let mut both = this.narrow(vec![with], *node);
                both.push(without);
                both.retain(|shape| !this.is_empty(shape));
                both
            }),
            Keyword::Values { compounds, .. } if !compounds.is_empty() => {
                self.split_each(shapes, |this, mut shape| match shape.form {
                    Form::Array(_) | Form::Object(_) => {
                        let each = compounds
                            .iter()
                            .flat_map(|&node| this.narrow(vec![shape.clone()], node));
                        each.map(|value| Shape { evaluated: shape.evaluated.clone(), ..value })
                            .collect()
                    }
                    _ => Vec::from_iter(this.restrict(&mut shape, keyword).then_some(shape)),
                })
            }
            _ => {
                shapes.retain_mut(|shape| self.restrict(shape, keyword));
                shapes
            }
        }
    }

    fn any_of(&mut self, shape: &Shape, nodes: &[NodeId]) -> Vec<Shape> {
        let mut parts = Vec::new();
        for &node in nodes {
            for mut part in self.narrow(vec![shape.clone()], node) {
                if self.document.has_unevaluated
                    && matches!(part.kind(), Kind::Array | Kind::Object)
                {
                    // Every branch that fits describes its part of the value, not only this one.
                    for &other in nodes.iter().filter(|&&other| other != node) {
                        for both in self.narrow(vec![part.clone()], other) {
                            if !self.is_empty(&both) {
                                part.evaluated.add_possible(&both.evaluated);
                            }
                        }
                    }
                }
                parts.push(part);
            }
        }
        parts
    }

    fn one_of(&mut self, shape: &Shape, nodes: &[NodeId]) -> Vec<Shape> {
        let each = (0..nodes.len()).flat_map(|index| {
            let others = move || nodes[..index].iter().chain(&nodes[index + 1..]).copied();
            let parts = self.narrow(vec![shape.clone()], nodes[index]);
            parts.into_iter().map(move |part| part.excluding(others()))
        });
        each.collect()
    }

    /// For a keyword that leaves one shape at most. Returns whether it does.
    fn restrict(&self, shape: &mut Shape, keyword: &Keyword) -> bool {
        let kind = shape.kind();
        let evaluated = self.document.has_unevaluated.then_some(&mut shape.evaluated);
        match (keyword, &mut shape.form) {
            (Keyword::Type { kinds, whole }, form) => {
                if let Form::Number(numbers) = form {
                    numbers.whole |= whole;
                }
                return kinds.contains(&kind);
            }
            (Keyword::Values { values, .. }, form) => match form {
                Form::Null => return values.contains(&Value::Null),
                Form::Boolean(value) => return values.contains(&Value::Bool(*value)),
                Form::Number(numbers) => {
                    numbers.keep_only(values.iter().filter_map(Value::as_number))
                }
                Form::String(texts) => texts.keep_only(values.iter().filter_map(Value::as_str)),
                Form::Array(_) | Form::Object(_) => return false,
            },
            (Keyword::Not(node), _) => shape.excluded.push(*node),
            (Keyword::Minimum(bound), Form::Number(numbers)) => {
                numbers.raise_minimum(bound.clone())
            }
            (Keyword::Maximum(bound), Form::Number(numbers)) => {
                numbers.lower_maximum(bound.clone())
            }
            (Keyword::MultipleOf(step), Form::Number(numbers)) => {
                numbers.steps.push((Decimal::of(step), true))
            }
            (&Keyword::MinSize(kind, count), _) => {
                shape.size(kind).into_iter().for_each(|size| size.at_least(count))
            }
            (&Keyword::MaxSize(kind, count), _) => {
                shape.size(kind).into_iter().for_each(|size| size.at_most(count))
            }
            (&Keyword::Pattern(id), Form::String(texts))
                if !texts.patterns.contains(&(id, true)) =>
            {
                texts.patterns.push((id, true));
            }
            (Keyword::Items { prefix, rest }, Form::Array(array)) => {
                (0..)
                    .zip(prefix)
                    .for_each(|(index, &node)| array.demand(index, Term::fitting(node)));
                rest.iter().for_each(|&node| array.demand_from(prefix.len(), node));
                evaluated
                    .into_iter()
                    .for_each(|seen| seen.note_items(prefix.len(), rest.is_some()));
            }
            (Keyword::UniqueItems, Form::Array(array)) => array.is_unique = true,
            (&Keyword::Contains(contains), Form::Array(array)) => {
                array.must_contain(contains);
                evaluated.into_iter().for_each(Evaluated::lose_track);
            }
            (&Keyword::Members(id), Form::Object(object)) => {
                object.facts.push(Fact::Members(id));
                let is_all = self.document.members[id].additional.is_some();
                evaluated.into_iter().for_each(|seen| seen.note_members(id, is_all));
            }
            (Keyword::Required(names), Form::Object(object)) => {
                object.facts.push(Fact::Required(Rc::clone(names)))
            }
            (&Keyword::PropertyNames(node), Form::Object(object)) => {
                object.facts.push(Fact::Names(node))
            }
            (&Keyword::Unevaluated(subject, node), _) if subject == kind => {
                shape.demand_of_unevaluated(node)
            }
            _ => {}
        }
        true
    }
}
