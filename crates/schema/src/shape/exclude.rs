//! What is left of shapes when a value must not fit a node: one shape for each way to fail it.

use std::rc::Rc;

use logitbox_sdk::prelude::Value;

use super::*;
use crate::document::{ANYTHING, Contains, Keyword, Members, NOTHING, Name};
use crate::number::Decimal;

impl Shapes {
    /// Works off what each shape has `excluded`.
    pub(super) fn settle(&mut self, shapes: Vec<Shape>) -> Vec<Shape> {
        if shapes.iter().all(|shape| shape.excluded.is_empty()) {
            return shapes;
        }
        let mut settled = IndexSet::new();
        let share = self.most_weight / shapes.len().isqrt();
        for mut shape in shapes {
            let excluded = std::mem::take(&mut shape.excluded);
            let mut parts = vec![shape];
            for node in excluded {
                parts = self.exclude_from_each(parts, node, share);
            }
            settled.extend(parts);
        }
        settled.into_iter().collect()
    }

    fn exclude_from_each(
        &mut self,
        shapes: Vec<Shape>,
        node: NodeId,
        most_weight: usize,
    ) -> Vec<Shape> {
        let (mut parts, mut weight) = (Vec::new(), 0);
        for shape in &shapes {
            let ways = self.exclude(shape, node);
            weight += ways.iter().map(|way| self.weight(way)).sum::<usize>();
            parts.extend(ways);
            if weight > most_weight && parts.len() > shapes.len() {
                return shapes.into_iter().map(Shape::checked).collect();
            }
        }
        parts
    }

    fn exclude(&mut self, shape: &Shape, node: NodeId) -> Vec<Shape> {
        // Half of the fuel is kept for what values must fit, which makes a tighter mask.
        if !self.may_enter() || self.fuel < FUEL / 2 {
            return vec![shape.clone().checked()];
        }
        let outer = std::mem::take(&mut self.active);
        let overlap = self.narrow(vec![shape.clone()], node);
        self.active = outer;
        if overlap.iter().all(|both| self.is_empty(both)) {
            return vec![shape.clone()];
        }
        // Only the depth counts here: to come back to a node while it is being failed is no cycle.
        self.active.push(NOTHING);
        let keywords = Rc::clone(&self.document.nodes[node].keywords);
        let ways = keywords.iter().flat_map(|keyword| self.ways_to_fail(shape, keyword)).collect();
        let mut ways = self.settle(ways);
        self.active.pop();
        ways.retain(|way| !self.is_empty(way));
        match ways.iter().filter(|way| way.form == shape.form).min_by_key(|way| way.is_checked) {
            Some(widest) => vec![widest.clone()],
            None => ways,
        }
    }

    fn ways_to_fail(&mut self, shape: &Shape, keyword: &Keyword) -> Vec<Shape> {
        let same = || shape.clone();
        match (keyword, &shape.form) {
            (Keyword::AllOf(nodes), _) => {
                nodes.iter().map(|&node| same().excluding([node])).collect()
            }
            (Keyword::AnyOf(nodes), _) => vec![same().excluding(nodes.iter().copied())],
            (Keyword::OneOf(nodes), _) => {
                let mut ways = vec![same().excluding(nodes.iter().copied())];
                for (index, &node) in nodes.iter().enumerate() {
                    let one = self.narrow(vec![same()], node);
                    for &other in nodes[index + 1..].iter().filter(|_| !one.is_empty()) {
                        ways.extend(self.narrow(one.clone(), other));
                    }
                    if self.fuel == 0 {
                        return vec![same().checked()];
                    }
                }
                ways
            }
            (&Keyword::Not(node), _) => self.narrow(vec![same()], node),
            (&Keyword::If { test, then, otherwise }, _) => {
                let mut ways = self.narrow(vec![same().excluding([then])], test);
                ways.push(same().excluding([test, otherwise]));
                ways
            }
            (Keyword::Type { kinds, .. }, _) if !kinds.contains(&shape.kind()) => vec![same()],
            (Keyword::Values { compounds, .. }, Form::Array(_) | Form::Object(_)) => {
                vec![same().excluding(compounds.iter().copied())]
            }
            (Keyword::Values { values, .. }, Form::Null) => {
                Vec::from_iter((!values.contains(&Value::Null)).then(same))
            }
            (Keyword::Values { values, .. }, &Form::Boolean(value)) => {
                Vec::from_iter((!values.contains(&value.into())).then(same))
            }
            (&Keyword::MinSize(kind, count), _) if count > 0 => {
                resized(shape, kind, |size| size.at_most(count - 1))
            }
            (&Keyword::MaxSize(kind, count), _) => {
                resized(shape, kind, |size| size.at_least(count.saturating_add(1)))
            }
            (&Keyword::Unevaluated(kind, _), _) if kind == shape.kind() => vec![same().checked()],
            (Keyword::Dependent(name, node), Form::Object(object)) => {
                let mut object = object.clone();
                object.require(name);
                vec![Shape { form: Form::Object(object), ..same() }.excluding([*node])]
            }
            _ => {
                let forms = match &shape.form {
                    Form::Null | Form::Boolean(_) => Some(Vec::new()),
                    Form::Number(numbers) => {
                        Some(Vec::from_iter(failing_numbers(numbers, keyword)))
                    }
                    Form::String(texts) => Some(Vec::from_iter(failing_texts(texts, keyword))),
                    Form::Array(array) => failing_arrays(array, keyword),
                    Form::Object(object) => self.failing_objects(object, keyword),
                };
                match forms {
                    Some(forms) => forms
                        .into_iter()
                        .map(|form| Shape {
                            form,
                            excluded: Vec::new(),
                            evaluated: <_>::default(),
                            ..*shape
                        })
                        .collect(),
                    None => vec![same().checked()],
                }
            }
        }
    }

    /// `None` if no list of shapes says it.
    fn failing_objects(&mut self, object: &Object, keyword: &Keyword) -> Option<Vec<Form>> {
        let changed = |change: &dyn Fn(&mut Object)| {
            let mut object = object.clone();
            change(&mut object);
            Form::Object(object.into())
        };
        let with_wrong = |(name, node): (Name, NodeId)| {
            changed(&|object| {
                object.require(&name);
                object.demand(&name, Term::failing(node));
            })
        };
        match keyword {
            Keyword::Required(names) => {
                let optional =
                    names.iter().filter(|name| object.required().all(|own| own != *name));
                Some(
                    optional
                        .map(|name| changed(&|object| object.demand(name, Term::fitting(NOTHING))))
                        .collect(),
                )
            }
            &Keyword::Members(id) => {
                let document = &self.document;
                let rule = &document.members[id];
                let mut names = object.names(document);
                names.extend(rule.listed.keys().cloned());
                let mut wrong = Vec::new();
                for name in &names {
                    wrong
                        .extend(demands(rule, name, document)?.map(|node| (Rc::clone(name), node)));
                }
                let asks = |node: NodeId| !document.simplified(&[Term::fitting(node)]).is_empty();
                let mut forms = Vec::new();
                match (
                    rule.patterns.iter().any(|&(_, node)| asks(node)),
                    rule.additional.filter(|&node| asks(node)),
                ) {
                    _ if object.is_closed(document) => {}
                    (false, None) => {}
                    (false, Some(NOTHING)) if rule.patterns.is_empty() => {
                        forms.push(changed(&|object| {
                            rule.listed
                                .keys()
                                .for_each(|name| object.demand(name, Term::fitting(ANYTHING)));
                            object.facts.push(Fact::HasOther(names.len()));
                        }))
                    }
                    _ => return None,
                }
                wrong.retain(|(name, node)| {
                    let mut terms = object.member(name, &self.document);
                    terms.push(Term::failing(*node));
                    !self.fit_nothing(&terms)
                });
                Some(wrong.into_iter().map(with_wrong).chain(forms).collect())
            }
            Keyword::PropertyNames(_) => None,
            _ => Some(Vec::new()),
        }
    }
}

/// What one rule asks of a property. `None` if that takes the validator.
fn demands(
    rule: &Members,
    name: &str,
    document: &Document,
) -> Option<impl Iterator<Item = NodeId> + use<>> {
    let mut nodes = Vec::from_iter(rule.listed.get(name).copied());
    for &(pattern, node) in &rule.patterns {
        nodes.extend(document.patterns[pattern].matches(name)?.then_some(node));
    }
    let additional = rule.additional.filter(|_| nodes.is_empty());
    Some(nodes.into_iter().chain(additional))
}

fn resized(shape: &Shape, kind: Kind, change: impl FnOnce(&mut Size)) -> Vec<Shape> {
    let mut shape = shape.clone();
    Vec::from_iter(shape.size(kind).map(change).map(|()| shape))
}

fn failing_numbers(numbers: &Numbers, keyword: &Keyword) -> Option<Form> {
    let mut numbers = numbers.clone();
    match keyword {
        Keyword::Type { whole: true, .. } => numbers.steps.push((Decimal::ONE, false)),
        Keyword::Values { values, .. } => {
            numbers.except.extend(values.iter().filter_map(Value::as_number).cloned())
        }
        Keyword::Minimum(bound) => numbers.lower_maximum(bound.opposite()),
        Keyword::Maximum(bound) => numbers.raise_minimum(bound.opposite()),
        Keyword::MultipleOf(step) => numbers.steps.push((Decimal::of(step), false)),
        _ => return None,
    }
    Some(Form::Number(numbers.into()))
}

fn failing_texts(texts: &Texts, keyword: &Keyword) -> Option<Form> {
    let mut texts = texts.clone();
    match keyword {
        Keyword::Values { values, .. } => {
            texts.except.extend(values.iter().filter_map(Value::as_str).map(Name::from))
        }
        &Keyword::Pattern(id) => texts.patterns.push((id, false)),
        _ => return None,
    }
    Some(Form::String(texts.into()))
}

/// `None` if no list of shapes says it.
fn failing_arrays(array: &Array, keyword: &Keyword) -> Option<Vec<Form>> {
    let changed = |change: &dyn Fn(&mut Array)| {
        let mut array = array.clone();
        change(&mut array);
        Form::Array(array.into())
    };
    let containing =
        |term, least, most| changed(&|array| array.must_contain(Contains { term, least, most }));
    Some(match keyword {
        Keyword::Items { prefix, rest } => {
            let wrong = prefix.iter().enumerate().map(|(index, &node)| {
                changed(&|array| {
                    array.length.at_least(index as u64 + 1);
                    array.demand(index, Term::failing(node));
                })
            });
            let later = match *rest {
                None | Some(ANYTHING) => None,
                Some(NOTHING) => {
                    Some(changed(&|array| array.length.at_least(prefix.len() as u64 + 1)))
                }
                Some(node) if prefix.is_empty() => Some(containing(Term::failing(node), 1, None)),
                Some(_) => return None,
            };
            wrong.chain(later).collect()
        }
        &Keyword::Contains(Contains { term, least, most }) => {
            let too_few = least.checked_sub(1).map(|most| containing(term, 0, Some(most)));
            too_few
                .into_iter()
                .chain(most.map(|most| containing(term, most.saturating_add(1), None)))
                .collect()
        }
        Keyword::UniqueItems if !array.is_unique => return None,
        _ => Vec::new(),
    })
}
