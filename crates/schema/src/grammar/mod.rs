//! Writes layouts as a grammar. There is one way to space the text, or a model could stall in it.

mod arguments;
mod verbatim;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub use arguments::Call;
use logitbox_calls::{Strings, WORDS};
use logitbox_constraint::{Rules, Symbol};

use crate::document::{Kind, Name, Term, Terms};
use crate::layout::{Body, Layout, Layouts, Properties};
use crate::regex::{RegexAst, either, literal};
use crate::shape::Array;
use crate::text::spelled;

pub struct Writer<'a> {
    layouts: &'a mut Layouts,
    /// If the text is a tool's call.
    call: Option<Call<'a>>,
    pub rules: Rules,
    /// Whether the grammar lets through any value that doesn't fit.
    pub needs_review: bool,
    values: HashMap<Terms, Symbol>,
    unwritten: Vec<(Terms, Symbol)>,
    /// By the addresses of the layouts, which are shared between values that are alike.
    scalars: HashMap<Vec<*const Layout>, Symbol>,
    marks: HashMap<&'static str, Symbol>,
    names: HashMap<Name, Symbol>,
    members: HashMap<(Symbol, Symbol), Symbol>,
}

/// The symbols of an object's properties, each with its name and its value.
struct Members {
    named: Vec<Symbol>,
    other: Symbol,
}

impl<'a> Writer<'a> {
    pub fn new(layouts: &'a mut Layouts, call: Option<Call<'a>>) -> Self {
        Self {
            layouts,
            call,
            rules: Rules::default(),
            needs_review: false,
            values: HashMap::new(),
            unwritten: Vec::new(),
            scalars: HashMap::new(),
            marks: HashMap::new(),
            names: HashMap::new(),
            members: HashMap::new(),
        }
    }

    /// The symbol of the values that fit `terms`. `None` if the grammar would be too large.
    pub fn write(&mut self, terms: &[Term]) -> Option<Symbol> {
        let start = match self.call {
            Some(call) => self.whole_call(call, terms),
            None => self.value(terms),
        };
        while let Some((terms, symbol)) = self.unwritten.pop() {
            let layouts = self.layouts.of(&terms);
            self.write_scalars(symbol, &layouts);
            for layout in layouts.iter() {
                self.needs_review |= layout.needs_review();
                self.write_compound(symbol, layout);
                if self.rules.symbol_count() > Rules::MOST_SYMBOLS {
                    return None;
                }
            }
        }
        Some(start)
    }

    /// The innermost of the values that must be there and that nothing fits, starting from `terms`.
    pub fn impossible_part(&mut self, terms: &[Term]) -> Terms {
        let productive = self.rules.productive();
        let mut trail = vec![terms.to_vec()];
        loop {
            let needs = self.layouts.shapes.needs(trail.last().expect("it only grows"));
            let is_impossible =
                |terms: &Terms| self.values.get(terms).is_some_and(|&symbol| !productive[symbol]);
            match needs.into_iter().find(|terms| is_impossible(terms) && !trail.contains(terms)) {
                Some(inner) if self.layouts.document().place(inner[0].node).is_some() => {
                    trail.push(inner)
                }
                _ => return trail.swap_remove(trail.len() - 1),
            }
        }
    }

    fn value(&mut self, terms: &[Term]) -> Symbol {
        if let Some(&symbol) = self.values.get(terms) {
            return symbol;
        }
        let symbol = self.rules.symbol();
        self.values.insert(terms.into(), symbol);
        self.unwritten.push((terms.into(), symbol));
        symbol
    }

    fn mark(&mut self, text: &'static str) -> Symbol {
        *self.marks.entry(text).or_insert_with(|| self.rules.lexeme(literal(text)))
    }

    /// The call, if its notation holds at every depth. Otherwise inner values are JSON.
    fn deep_call(&self) -> Option<Call<'a>> {
        self.call.filter(|call| matches!(call.strings(), Some(Strings::Between(_))))
    }

    fn write_scalars(&mut self, symbol: Symbol, layouts: &[Rc<Layout>]) {
        let quote = self.deep_call().and_then(|call| call.quote());
        if let Some(quote) = quote {
            self.write_between(symbol, layouts, quote);
        }
        let scalars = layouts.iter().filter(|layout| {
            matches!(layout.body, Body::Scalar(_))
                && (quote.is_none() || layout.kind != Kind::String)
        });
        let addresses = Vec::from_iter(scalars.clone().map(Rc::as_ptr));
        if !addresses.is_empty() {
            let is_json = self.call.is_none_or(|call| call.strings().is_none());
            let lexeme =
                || self.rules.lexeme(either(scalars.map(|layout| spellings(layout, is_json))));
            let lexeme = *self.scalars.entry(addresses).or_insert_with(lexeme);
            self.rules.add(symbol, [lexeme]);
        }
    }

    fn write_compound(&mut self, symbol: Symbol, layout: &Layout) {
        let parts = match (&layout.body, self.deep_call()) {
            (Body::Scalar(_), _) => return,
            (Body::Array(array), _) => vec![self.mark("["), self.items(array), self.mark("]")],
            (Body::Object(all), Some(call)) => vec![self.object_in_any_order(call, all, true)],
            (Body::Object(all), None) => {
                let (members, comma) = (self.json_members(all), self.mark(", "));
                let (open, close) = (self.mark("{"), self.mark("}"));
                match all.is_unordered {
                    true => vec![open, self.any_order(all, &members, comma, close)],
                    false => vec![open, self.properties(all, &members, comma), close],
                }
            }
        };
        self.rules.add(symbol, parts);
    }

    fn items(&mut self, array: &Array) -> Symbol {
        let (comma, length) =
            (self.mark(if self.deep_call().is_some() { "," } else { ", " }), array.length);
        let first = self.rules.symbol();
        let (mut from_here, mut count) = (first, 0);
        while count < array.prefix.len().max(1) as u64 {
            if length.allows(count) {
                self.rules.add(from_here, []);
            }
            if !length.has_room_for(count + 1) {
                return first;
            }
            let (item, rest) = (self.value(array.item(count as usize)), self.rules.symbol());
            self.rules.add(from_here, &[comma, item, rest][usize::from(count == 0)..]);
            (from_here, count) = (rest, count + 1);
        }
        let item = self.value(&array.rest);
        let item = self.rules.sequence([comma, item]);
        let rest = self.rules.repeat(
            item,
            length.least.saturating_sub(count),
            length.most.map(|most| most - count),
        );
        self.rules.add(from_here, [rest]);
        first
    }

    /// There is a symbol for each named property and each count of those written before it.
    fn properties(&mut self, properties: &Properties, members: &Members, comma: Symbol) -> Symbol {
        let (size, other) = (properties.size, members.other);
        let highest_count = size.most.unwrap_or(size.least).max(1);
        let first = self.rules.symbol();
        let mut states = BTreeMap::from([(0, first)]);
        for (property, &member) in properties.named.iter().zip(&members.named) {
            for (count, from_here) in std::mem::take(&mut states) {
                let mut state = |count: u64, rules: &mut Rules| {
                    *states.entry(count.min(highest_count)).or_insert_with(|| rules.symbol())
                };
                if size.has_room_for(count + 1) {
                    let rest = state(count + 1, &mut self.rules);
                    self.rules.add(from_here, &[comma, member, rest][usize::from(count == 0)..]);
                }
                if !property.is_required {
                    let rest = state(count, &mut self.rules);
                    self.rules.add(from_here, [rest]);
                }
            }
        }
        let further = self.rules.sequence([comma, other]);
        for (count, from_here) in states {
            if size.allows(count) && !properties.needs_other {
                self.rules.add(from_here, []);
            }
            let room =
                size.most.map(|most| most - count).into_iter().chain(properties.most_others).min();
            if room != Some(0) && !properties.others.is_empty() {
                let least = size.least.saturating_sub(count + 1);
                let rest = self.rules.repeat(further, least, room.map(|room| room - 1));
                self.rules.add(from_here, &[comma, other, rest][usize::from(count == 0)..]);
            }
        }
        first
    }

    fn json_members(&mut self, properties: &Properties) -> Members {
        let mut members = Members { named: Vec::new(), other: self.rules.symbol() };
        for property in &properties.named {
            let name = || self.rules.lexeme(spelled(&property.name));
            let name = *self.names.entry(Rc::clone(&property.name)).or_insert_with(name);
            members.named.push(self.member(name, &property.terms));
        }
        for others in &properties.others {
            let name = self.rules.lexeme(others.quoted_names.clone());
            let member = self.member(name, &others.terms);
            self.rules.add(members.other, [member]);
        }
        members
    }

    fn member(&mut self, name: Symbol, terms: &[Term]) -> Symbol {
        let (colon, value) = (self.mark(": "), self.value(terms));
        *self
            .members
            .entry((name, value))
            .or_insert_with(|| self.rules.sequence([name, colon, value]))
    }
}

/// Of a scalar. Outside JSON, a word has Python's spelling too.
fn spellings(layout: &Layout, is_json: bool) -> RegexAst {
    match (&layout.body, layout.kind) {
        (Body::Scalar(RegexAst::Literal(own)), Kind::Null | Kind::Boolean) if !is_json => {
            either(WORDS.iter().filter(|(_, json)| json == own).map(|(word, _)| literal(*word)))
        }
        (Body::Scalar(spellings), _) => spellings.clone(),
        _ => RegexAst::NoMatch,
    }
}
