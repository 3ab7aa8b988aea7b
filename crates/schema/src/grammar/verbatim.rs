//! Strings that a call writes as they are, so that only a mark shows where they end.

use std::rc::Rc;

use logitbox_calls::{Kinds, Letter, NUMBER};
use logitbox_constraint::Symbol;

use super::{Writer, spellings};
use crate::document::{Kind, Term};
use crate::layout::{Body, Layout};
use crate::regex::*;

impl Writer<'_> {
    pub(super) fn write_between(
        &mut self,
        symbol: Symbol,
        layouts: &[Rc<Layout>],
        quote: &[Letter],
    ) {
        let (open, texts) = (self.letters(None, quote), self.texts(layouts));
        let rest = self.until(texts, quote);
        self.rules.add(symbol, [open, rest]);
    }

    /// With its `end`. A string must not read as another of the `kinds`.
    pub(super) fn bare_value(&mut self, terms: &[Term], kinds: Kinds, end: &[Letter]) -> Symbol {
        let mut layouts = self.layouts.of(terms).to_vec();
        layouts.retain(|layout| kinds.has(as_kinds(layout.kind)));
        let [symbol, compound] = [(); 2].map(|()| self.rules.symbol());
        for layout in &layouts {
            self.needs_review |= layout.needs_review();
            self.write_compound(compound, layout);
        }
        let closing = self.letters(None, end);
        self.rules.add(symbol, [compound, closing]);

        let words = kinds.words().map(|(word, _)| literal(word));
        let bracketed = kinds.brackets().map(|byte| concat([RegexAst::Byte(byte), any_text()]));
        let lookalikes =
            either(words.chain(bracketed).chain(kinds.has(Kinds::NUMBER).then(|| regex(NUMBER))));
        let texts = match self.texts(&layouts) {
            texts if is_nothing(&texts) || is_nothing(&lookalikes) => texts,
            texts => all([texts, not(lookalikes)]),
        };
        let others = layouts
            .iter()
            .filter(|layout| matches!(layout.body, Body::Scalar(_)) && layout.kind != Kind::String);
        // One lexeme for all, since a string could run on past the end of a number.
        let scalar =
            self.until(either(others.map(|layout| spellings(layout, false)).chain([texts])), end);
        self.rules.add(symbol, [scalar]);
        symbol
    }

    fn texts(&self, layouts: &[Rc<Layout>]) -> RegexAst {
        let sets = layouts.iter().filter_map(|layout| layout.texts.as_ref());
        either(sets.map(|texts| texts.verbatim(&self.layouts.document().patterns)))
    }

    /// One of `texts` and then `end`, which comes nowhere before.
    fn until(&mut self, texts: RegexAst, end: &[Letter]) -> Symbol {
        let is_text = end.iter().all(|letter| letter.byte().is_some());
        let mark = literal(text_of(end));
        let overrun = concat([any_text(), mark.clone(), regex("(?s:.+)")]);
        let whole = match is_text && !is_nothing(&texts) {
            true => all([concat([texts, mark]), not(overrun)]),
            false => texts,
        };
        match is_nothing(&whole) || matches_something(&whole) == Some(false) {
            true => self.rules.symbol(),
            false => self.letters(Some(whole), if is_text { &[] } else { end }),
        }
    }
}

/// Nothing, if it has a control token.
pub(super) fn text_of(letters: &[Letter]) -> String {
    let bytes: Option<Vec<_>> = letters.iter().map(|letter| letter.byte()).collect();
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

fn as_kinds(kind: Kind) -> Kinds {
    match kind {
        Kind::Null => Kinds::NULL,
        Kind::Boolean => Kinds::BOOLEAN,
        Kind::Number => Kinds::NUMBER,
        Kind::String => Kinds::STRING,
        Kind::Array => Kinds::ARRAY,
        Kind::Object => Kinds::OBJECT,
    }
}
