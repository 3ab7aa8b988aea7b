//! `uniqueItems` and `contains`, judged item by item, so that only one item is ever held.

use std::fmt;

use jsonschema_value::cmp::equal;
use logitbox_sdk::prelude::*;

use super::fault::Remedy;
use super::validator::Validator;
use super::watcher::Judge;
use crate::document::{Contains, Term};
use crate::layout::{Body, Layout};
use crate::shape::Array;

pub enum Objection {
    Repeated,
    TooMany,
    /// There is no room left for the items that are missing.
    TooFew,
}

/// Where the last item and the comma before it begin, and where the items end.
pub struct Place {
    pub gap: Option<usize>,
    pub item_start: Option<usize>,
    pub end: usize,
}

fn array(layout: &Layout) -> Option<&Array> {
    match &layout.body {
        Body::Array(array) => Some(array),
        _ => None,
    }
}

pub fn has_rules(layout: &Layout) -> bool {
    array(layout).is_some_and(|array| array.is_unique || !array.contains.is_empty())
}

/// Whether an item can be at fault, and not only the closing bracket.
pub fn judges_items(layout: &Layout) -> bool {
    array(layout).is_some_and(|array| {
        array.is_unique
            || array.contains.iter().any(|rule| rule.most.or(array.length.most).is_some())
    })
}

fn count(rule: &Contains, items: &[Value], validator: &Validator) -> u64 {
    items.iter().filter(|item| validator.fits(item, &[rule.term])).count() as u64
}

/// To the last of `items`, or to ending the array after them.
pub fn objection(
    layout: &Layout,
    items: &[Value],
    is_end: bool,
    validator: &Validator,
) -> Option<Objection> {
    let array = array(layout)?;
    if let [earlier @ .., last] = items
        && array.is_unique
        && !is_end
        && earlier.iter().any(|item| equal(item, last))
    {
        return Some(Objection::Repeated);
    }
    array.contains.iter().find_map(|rule| {
        let count = count(rule, items, validator);
        let missing = rule.least.saturating_sub(count);
        match rule.most {
            Some(most) if count > most => Some(Objection::TooMany),
            _ if missing > 0 && is_end => Some(Objection::TooFew),
            _ => (!array.length.has_room_for(items.len() as u64 + missing))
                .then_some(Objection::TooFew),
        }
    })
}

impl Objection {
    /// Another item, and failing that the end of the array.
    pub fn remedies(
        &self,
        layout: &Layout,
        items: &[Value],
        place: &Place,
        judge: &mut Judge,
    ) -> Vec<Remedy> {
        let array = array(layout).expect("it has the rule");
        let kept = &items[..items.len() - usize::from(place.item_start.is_some())];
        let (mut terms, mut missing) = (array.item(kept.len()).clone(), None);
        for rule in &array.contains {
            let count = count(rule, kept, &judge.validator);
            terms.extend(rule.most.filter(|&most| count >= most).map(|_| rule.term.negated()));
            missing = missing.or((count < rule.least).then_some(rule.term));
        }
        let document = &mut judge.layouts.shapes.document;
        if array.is_unique {
            // To differ from many arrays or objects takes too large a grammar.
            let is_cheap = |item: &&Value| {
                !(item.is_array() || item.is_object()) || items.last() == Some(item)
            };
            let taken = document.values(kept.iter().filter(is_cheap).cloned().collect());
            terms.push(Term::failing(document.add(vec![taken])));
        }
        let (at, text) = match place.item_start {
            Some(start) => (start, ""),
            None => (place.end, if kept.is_empty() { "" } else { ", " }),
        };
        // An item that `contains` asks for may not fit this place in a tuple.
        let wanted = missing
            .filter(|_| matches!(self, Self::TooFew))
            .map(|term| [&terms[..], &[term]].concat());
        let values = wanted.into_iter().chain([terms]).map(|terms| document.simplified(&terms));
        let may_end = missing.is_none() && array.length.allows(kept.len() as u64);
        let end = place.gap.filter(|_| may_end).map(|at| Remedy { at, text: "]", value: None });
        values.map(|terms| Remedy { at, text, value: Some(terms) }).chain(end).collect()
    }
}

impl fmt::Display for Objection {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Repeated => "it repeats an item, against `uniqueItems`",
            Self::TooMany => "too many items fit `contains`",
            Self::TooFew => "too few items fit `contains`",
        })
    }
}
