use super::Size;
use crate::document::{Contains, NodeId, Term, Terms};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Array {
    pub length: Size,
    pub prefix: Vec<Terms>,
    /// For each item after the prefix.
    pub rest: Terms,
    pub is_unique: bool,
    pub contains: Vec<Contains>,
}

impl Array {
    pub fn item(&self, index: usize) -> &Terms {
        self.prefix.get(index).unwrap_or(&self.rest)
    }

    pub fn demand(&mut self, index: usize, term: Term) {
        self.lengthen_prefix(index + 1);
        self.prefix[index].push(term);
    }

    /// Of each item from `index` on.
    pub fn demand_from(&mut self, index: usize, node: NodeId) {
        self.lengthen_prefix(index);
        let later = self.prefix[index..].iter_mut().chain([&mut self.rest]);
        later.for_each(|terms| terms.push(Term::fitting(node)));
    }

    pub fn must_contain(&mut self, contains: Contains) {
        self.length.at_least(contains.least);
        match (contains.least, contains.most) {
            (least, Some(most)) if least > most => self.length.at_most(0),
            (0, None) => {}
            (0, Some(0)) => {
                let all = self.prefix.iter_mut().chain([&mut self.rest]);
                all.for_each(|terms| terms.push(contains.term.negated()));
            }
            _ => self.contains.push(contains),
        }
    }

    /// For each of these, the array has an item that fits it.
    pub fn needs(&self) -> Vec<Terms> {
        let distinct = self.length.least.min(self.prefix.len() as u64 + 1) as usize;
        let contained =
            self.contains.iter().filter(|rule| rule.least > 0 && self.prefix.is_empty());
        let contained = contained.map(|rule| [&self.rest[..], &[rule.term]].concat());
        (0..distinct).map(|index| self.item(index).clone()).chain(contained).collect()
    }

    fn lengthen_prefix(&mut self, length: usize) {
        self.prefix.resize(self.prefix.len().max(length), self.rest.clone());
    }
}
