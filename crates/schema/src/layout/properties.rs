//! An object as it is written: the properties that it names, in their order, and then any others.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexSet;
use logitbox_constraint::AnyOrder;

use crate::document::*;
use crate::regex::{RegexAst, is_nothing};
use crate::shape::{Check, Fact, Form, Object, Shapes, Size};
use crate::text::Texts;

/// Sets of names that the patterns of one object may tell apart.
const MOST_NAME_SETS: usize = 64;

/// Named properties times the counts of them that a grammar must tell apart.
const MOST_COUNTING_STATES: u64 = 5000;

#[derive(Default)]
pub struct Properties {
    pub object: Object,
    pub named: Vec<Property>,
    pub others: Vec<Others>,
    /// How many names the others have between them, if those come from lists.
    pub most_others: Option<u64>,
    /// The named ones then include a map's keys, which have no order.
    pub is_unordered: bool,
    pub size: Size,
    pub needs_other: bool,
    pub is_exact: bool,
}

pub struct Property {
    pub name: Name,
    pub is_required: bool,
    pub terms: Terms,
}

/// A set of further properties, with what is asked of their values.
pub struct Others {
    pub names: Texts,
    pub quoted_names: RegexAst,
    pub terms: Terms,
}

impl Properties {
    pub fn new(object: &Object, shapes: &mut Shapes) -> Self {
        let mut properties = Self { object: object.clone(), is_exact: true, ..Self::default() };
        let allowed = properties.allowed_names(shapes);
        properties.add_named(&allowed, &shapes.document);
        let patterns = object.patterns(&shapes.document);
        let is_plain = |&id: &PatternId| shapes.document.patterns[id].check == Check::None;
        properties.is_exact &= patterns.iter().all(is_plain);
        if !object.is_closed(&shapes.document) {
            properties.add_others(allowed, patterns.into_iter().filter(is_plain), &shapes.document);
        }
        properties.set_size();
        properties.limit_others(shapes);
        properties
    }

    /// A grammar can't keep a model from repeating a name, and a repeat counts once, or takes the
    /// room of another name.
    pub fn counts_on_distinct_names(&self) -> bool {
        self.most_others.is_some()
            || !self.others.is_empty() && self.size.least > self.required_count() + 1
    }

    fn required_count(&self) -> u64 {
        self.named.iter().filter(|property| property.is_required).count() as u64
    }

    fn allowed_names(&mut self, shapes: &mut Shapes) -> Vec<Texts> {
        let terms = self.object.facts.iter().filter_map(|fact| match fact {
            &Fact::Names(node) => Some(Term::fitting(node)),
            _ => None,
        });
        let shapes = shapes.of(&shapes.document.simplified(&Terms::from_iter(terms)));
        let sets = shapes.iter().filter_map(|shape| match &shape.form {
            Form::String(texts) => {
                self.is_exact &= !shape.is_checked;
                Some(Texts::clone(texts))
            }
            _ => None,
        });
        sets.collect()
    }

    fn add_named(&mut self, allowed: &[Texts], document: &Document) {
        let required: HashSet<_> = self.object.required().collect();
        for name in self.object.names(document) {
            let verdicts =
                Vec::from_iter(allowed.iter().map(|set| set.has(&name, &document.patterns)));
            self.is_exact &= !verdicts.contains(&None);
            let terms = match verdicts.iter().all(|verdict| *verdict == Some(false)) {
                true => vec![Term::fitting(NOTHING)],
                false => self.object.member(&name, document),
            };
            self.named.push(Property { is_required: required.contains(&name), name, terms });
        }
    }

    fn add_others(
        &mut self,
        mut sets: Vec<Texts>,
        patterns: impl Iterator<Item = PatternId>,
        document: &Document,
    ) {
        let mut told_apart = Vec::new();
        for pattern in patterns {
            if sets.len() > MOST_NAME_SETS {
                self.is_exact = false;
                break;
            }
            sets = sets.iter().flat_map(|set| set.split(pattern, &document.patterns)).collect();
            told_apart.push(pattern);
        }
        for mut set in sets {
            let matches = |id| told_apart.contains(&id).then(|| set.patterns.contains(&(id, true)));
            let terms = self.object.terms(None, &matches, document);
            if terms != [Term::fitting(NOTHING)] {
                set.except.extend(self.named.iter().map(|property| Rc::clone(&property.name)));
                let (quoted_names, check) = set.spellings(&document.patterns);
                self.is_exact &= check == Check::None;
                if !is_nothing(&quoted_names) {
                    self.others.push(Others { names: set, quoted_names, terms });
                }
            }
        }
    }

    /// A model that has used up a list of names would start it again, and never end the object.
    fn limit_others(&mut self, shapes: &mut Shapes) {
        let lists = self.others.iter().map(|set| set.names.listed(&shapes.document.patterns));
        let Some(lists) = lists.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()) else {
            return;
        };
        let names: IndexSet<Name> = lists.into_iter().flatten().cloned().collect();
        let keys = Vec::from_iter(names.into_iter().filter_map(|name| {
            let terms = self.object.member(&name, &shapes.document);
            (!shapes.fit_nothing(&terms)).then_some(Property { name, is_required: false, terms })
        }));
        let count = self.named.len() + keys.len();
        let is_counted =
            self.size.least > 0 || !self.size.has_room_for(count as u64) || self.needs_other;
        if is_counted || count > AnyOrder::MOST_ITEMS {
            // A mask would have to fix their order, and so turn a key that comes late into another.
            self.most_others = Some(keys.len() as u64);
        } else {
            self.named.extend(keys);
            self.others.clear();
            (self.size, self.is_unordered) = (Size::default(), true);
        }
    }

    /// Leaves out the limits that hold anyway, so that the grammar needn't count.
    fn set_size(&mut self) {
        let (named, Size { least, most }) = (self.named.len() as u64, self.object.size);
        for fact in &self.object.facts {
            match *fact {
                Fact::HasOther(count) if count == self.named.len() => self.needs_other = true,
                // One of those that were named later would do as well.
                Fact::HasOther(_) => self.is_exact = false,
                _ => {}
            }
        }
        let least = if least > self.required_count() { least } else { 0 };
        let most = most.filter(|&most| most < named || !self.others.is_empty());
        let counted = most.unwrap_or(least).min(named);
        if counted > 1 && counted * named > MOST_COUNTING_STATES {
            self.is_exact = false;
        } else {
            self.size = Size { least, most };
        }
    }
}
