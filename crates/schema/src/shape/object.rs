use std::rc::Rc;

use indexmap::IndexSet;

use super::Size;
use crate::document::*;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Object {
    pub size: Size,
    pub facts: Vec<Fact>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Fact {
    Members(MembersId),
    Required(Rc<[Name]>),
    /// Of one property, if it is there.
    Member(Name, Term),
    Names(NodeId),
    /// Of each property that none of these describes.
    Unevaluated(Rc<[MembersId]>, NodeId),
    /// It has a property that it doesn't name, and it named this many when that was found.
    HasOther(usize),
}

impl Object {
    pub fn require(&mut self, name: &Name) {
        self.facts.push(Fact::Required([Rc::clone(name)].into()));
    }

    pub fn demand(&mut self, name: &Name, term: Term) {
        self.facts.push(Fact::Member(Rc::clone(name), term));
    }

    pub fn required(&self) -> impl Iterator<Item = &Name> {
        self.facts.iter().flat_map(|fact| match fact {
            Fact::Required(names) => &names[..],
            _ => &[],
        })
    }

    pub fn rules<'a>(&self, document: &'a Document) -> impl Iterator<Item = &'a Members> {
        let ids = self.facts.iter().flat_map(|fact| match fact {
            Fact::Members(id) => std::slice::from_ref(id),
            Fact::Unevaluated(ids, _) => ids,
            _ => &[],
        });
        ids.map(|&id| &document.members[id])
    }

    /// Every property that it names, in the order in which they are written.
    pub fn names(&self, document: &Document) -> IndexSet<Name> {
        let listed = self.rules(document).flat_map(|rule| rule.listed.keys());
        let mentioned = self.facts.iter().filter_map(|fact| match fact {
            Fact::Member(name, _) => Some(name),
            _ => None,
        });
        listed.chain(self.required()).chain(mentioned).cloned().collect()
    }

    /// About as many as `names` gives, and quicker.
    pub fn name_count(&self, document: &Document) -> usize {
        self.facts.len() + self.rules(document).map(|rule| rule.listed.len()).sum::<usize>()
    }

    pub fn patterns(&self, document: &Document) -> IndexSet<PatternId> {
        self.rules(document).flat_map(|rule| &rule.patterns).map(|&(id, _)| id).collect()
    }

    /// Whether it plainly has no property but those that it names.
    pub fn is_closed(&self, document: &Document) -> bool {
        self.facts.iter().any(|fact| match fact {
            &Fact::Members(id) => {
                let rule = &document.members[id];
                rule.patterns.is_empty() && rule.additional == Some(NOTHING)
            }
            _ => false,
        })
    }

    pub fn speaks_of_others(&self, document: &Document) -> bool {
        self.rules(document).any(|rule| rule.additional.is_some() || !rule.patterns.is_empty())
            || self.facts.iter().any(|fact| matches!(fact, Fact::Unevaluated(..) | Fact::Names(_)))
    }

    /// Allows only the properties that it lists or requires, unless it lists none, or says itself
    /// what others may be. Returns whether any value can be left.
    pub fn close(&mut self, document: &mut Document) -> bool {
        let mut names: IndexSet<_> =
            self.rules(document).flat_map(|rule| rule.listed.keys()).collect();
        if names.is_empty() || self.speaks_of_others(document) {
            return true;
        }
        // One that is there only to fail another branch of a union was not asked for.
        let is_decoy = |name: &Name| {
            self.facts
                .iter()
                .any(|fact| matches!(fact, Fact::Member(own, term) if own == name && !term.fits))
        };
        names.extend(self.required().filter(|name| !is_decoy(name)));
        let has_room = self.size.least <= names.len() as u64
            && !self.facts.iter().any(|fact| matches!(fact, Fact::HasOther(_)));
        let listed = names.into_iter().map(|name| (Rc::clone(name), ANYTHING)).collect();
        document.members.push(Members { listed, patterns: Vec::new(), additional: Some(NOTHING) });
        self.facts.push(Fact::Members(document.members.len() - 1));
        has_room
    }

    pub fn member(&self, name: &str, document: &Document) -> Terms {
        self.terms(Some(name), &|pattern| document.patterns[pattern].matches(name), document)
    }

    /// For a property, with its `name` if the object names it. `matches` is `None` for a pattern
    /// that only the validator can judge, and all that depends on such a one is left out.
    pub fn terms(
        &self,
        name: Option<&str>,
        matches: &dyn Fn(PatternId) -> Option<bool>,
        document: &Document,
    ) -> Terms {
        let listed = |rule: &Members| rule.listed.get(name?).copied();
        let is_additional = |rule: &Members| {
            listed(rule).is_none()
                && rule.patterns.iter().all(|&(id, _)| matches(id) == Some(false))
        };
        let mut terms = Terms::new();
        for fact in &self.facts {
            match fact {
                &Fact::Members(id) => {
                    let rule = &document.members[id];
                    let matched =
                        rule.patterns.iter().filter(|&&(id, _)| matches(id) == Some(true));
                    let nodes = listed(rule).into_iter().chain(matched.map(|&(_, node)| node));
                    let additional = rule.additional.filter(|_| is_additional(rule));
                    terms.extend(nodes.chain(additional).map(Term::fitting));
                }
                Fact::Member(own, term) if name == Some(own) => terms.push(*term),
                Fact::Unevaluated(ids, node)
                    if ids.iter().all(|&id| is_additional(&document.members[id])) =>
                {
                    terms.push(Term::fitting(*node));
                }
                _ => {}
            }
        }
        document.simplified(&terms)
    }
}
