//! A tool's call as a grammar: its name, its arguments in any order, and what follows them.

use logitbox_calls::{Kinds, Language, Letter, Letters, Notation, Strings};
use logitbox_constraint::{AnyOrder, Symbol};
use logitbox_sdk::prelude::Value;

use super::verbatim::text_of;
use super::{Members, Writer};
use crate::document::Term;
use crate::layout::{Body, Others, Properties};
use crate::regex::*;
use crate::shape::Size;

/// The names of unlisted properties where a key has no quotes. None holds a mark of any notation.
const BARE_NAME: &str = r#"[^\x00-\x20"<>=:,(){}][^\x00-\x1F"<>=:,(){}]*"#;

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub language: &'a Language,
    pub tool: usize,
}

impl<'a> Call<'a> {
    /// `None` for JSON.
    pub fn strings(self) -> Option<&'a Strings<Letters>> {
        self.language.notation.as_ref().map(|notation| &notation.strings)
    }

    pub(super) fn quote(self) -> Option<&'a [Letter]> {
        if let Strings::Between(quote) = self.strings()? { Some(quote) } else { None }
    }

    fn parameters(self) -> &'a Value {
        &self.language.setup.tools[self.tool].parameters
    }
}

impl<'a> Writer<'a> {
    /// What follows the arguments is there for a token that holds their end and more.
    pub(super) fn whole_call(&mut self, call: Call<'a>, terms: &[Term]) -> Symbol {
        let Language { names, after_name, next, end, .. } = call.language;
        let [head, arguments, tail] = [(); 3].map(|()| self.rules.symbol());
        for after in after_name {
            let whole = self.letters(None, &[&names[call.tool][..], after].concat());
            self.rules.add(head, [whole]);
        }
        for layout in self.layouts.of(terms).iter() {
            if let Body::Object(properties) = &layout.body {
                self.needs_review |= layout.needs_review();
                let is_open = properties.object.speaks_of_others(self.layouts.document());
                let object = self.object_in_any_order(call, properties, is_open);
                self.rules.add(arguments, [object]);
            }
        }
        for way in next.iter().chain(end) {
            let way = self.letters(None, way);
            self.rules.add(tail, [way]);
        }
        self.rules.sequence([head, arguments, tail])
    }

    /// One that counts its properties, or has very many, keeps the schema's order.
    pub(super) fn object_in_any_order(
        &mut self,
        call: Call,
        properties: &Properties,
        is_open: bool,
    ) -> Symbol {
        let (mut members, [open, comma, close]) = match &call.language.notation {
            None => (self.json_members(properties), ["{", ", ", "}"].map(|mark| self.mark(mark))),
            Some(notation @ Notation { open, comma, close, .. }) => (
                self.bare_members(call, notation, properties),
                [open, comma, close].map(|mark| self.letters(None, mark)),
            ),
        };
        let is_counted = properties.size != Size::default()
            || properties.needs_other
            || properties.most_others.is_some();
        if !is_open && !is_counted {
            members.other = self.rules.symbol();
        }
        if is_counted || members.named.len() > AnyOrder::MOST_ITEMS {
            let inside = self.properties(properties, &members, comma);
            return self.rules.sequence([open, inside, close]);
        }
        let list = self.any_order(properties, &members, comma, close);
        self.rules.sequence([open, list])
    }

    /// With the `close` that ends them.
    pub(super) fn any_order(
        &mut self,
        properties: &Properties,
        members: &Members,
        comma: Symbol,
        close: Symbol,
    ) -> Symbol {
        let those = |is_required: bool| {
            let all = properties.named.iter().zip(&members.named);
            all.filter(|(own, _)| own.is_required == is_required)
                .map(|(_, &member)| member)
                .collect()
        };
        let (required, optional, repeatable) = (those(true), those(false), Some(members.other));
        self.rules.any_order(AnyOrder { required, optional, repeatable, comma, close })
    }

    fn bare_members(
        &mut self,
        call: Call,
        notation: &Notation<Letters>,
        properties: &Properties,
    ) -> Members {
        let mut members = Members { named: Vec::new(), other: self.rules.symbol() };
        for property in &properties.named {
            let member = self.rules.symbol();
            self.write_named(member, call, notation, &property.name, &property.terms);
            members.named.push(member);
        }
        // The reader takes a bare value by what any branch of the schema lists under its name.
        let is_bare = matches!(notation.strings, Strings::Bare) && !properties.others.is_empty();
        let listed = if is_bare { Kinds::listed_names(call.parameters()) } else { <_>::default() };
        for Others { names, terms, .. } in &properties.others {
            for name in &listed {
                if names.has(name, &self.layouts.document().patterns) != Some(false) {
                    self.write_named(members.other, call, notation, name, terms);
                }
            }
            let unlisted = not(either(listed.iter().map(|&name| literal(name))));
            let names = all([
                names.verbatim(&self.layouts.document().patterns),
                regex(BARE_NAME),
                unlisted,
            ]);
            if matches_something(&names) == Some(true) {
                self.write_member(members.other, notation, names, terms, Kinds::ALL);
            }
        }
        members
    }

    fn write_named(
        &mut self,
        member: Symbol,
        call: Call,
        notation: &Notation<Letters>,
        name: &str,
        terms: &[Term],
    ) {
        let holds = |mark: String| !mark.is_empty() && name.contains(&mark);
        // The reader would cut such a name, or miss it.
        if !name.is_empty()
            && !holds(text_of(&notation.after_key))
            && !holds(text_of(&notation.close))
        {
            self.write_member(
                member,
                notation,
                literal(name),
                terms,
                Kinds::of_argument(call.parameters(), name),
            );
        }
    }

    fn write_member(
        &mut self,
        member: Symbol,
        notation: &Notation<Letters>,
        name: RegexAst,
        terms: &[Term],
        kinds: Kinds,
    ) {
        let (before, end) = (self.letters(None, &notation.before_key), &notation.after_value);
        // `impossible_part` looks for it, whether or not a rule uses it.
        let plain = self.value(terms);
        let values = match &notation.strings {
            Strings::Escaped | Strings::Between(_) => {
                vec![(&notation.after_key, plain)]
            }
            Strings::Bare => vec![(&notation.after_key, self.bare_value(terms, kinds, end))],
            Strings::Announced(sign) => vec![
                (sign, self.bare_value(terms, Kinds::STRING, end)),
                (&notation.after_key, self.bare_value(terms, Kinds::BUT_STRING, end)),
            ],
        };
        for (after_key, value) in values {
            let key = self.letters(Some(name.clone()), after_key);
            self.rules.add(member, [before, key, value]);
        }
    }

    /// The text before the first control token joins `start` in one lexeme, since lexemes are greedy.
    pub(super) fn letters(&mut self, start: Option<RegexAst>, letters: &[Letter]) -> Symbol {
        let (mut parts, mut run) = (Vec::new(), Vec::from_iter(start));
        for letter in letters.iter().map(Some).chain([None]) {
            match letter {
                Some(&Letter::Byte(byte)) => run.push(RegexAst::Byte(byte)),
                Some(Letter::Alphanumeric) => run.push(regex("[0-9A-Za-z]")),
                _ if run.is_empty() => {}
                _ => parts.push(self.rules.lexeme(concat(run.drain(..)))),
            }
            if let Some(&Letter::Control(token)) = letter {
                parts.push(self.rules.token(token));
            }
        }
        self.rules.sequence(parts)
    }
}
