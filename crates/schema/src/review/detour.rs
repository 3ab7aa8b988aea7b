//! A second mask, which holds the model to a remedy until that is written.

use logitbox_constraint::Constraint;
use logitbox_sdk::prelude::*;

use super::fault::Remedy;
use crate::grammar::Writer;
use crate::layout::Layouts;
use crate::prebuilt::PREBUILT;
use crate::regex::{RegexAst, any_text, concat, regex};
use crate::shape::FUEL_IN_A_STEP;

pub struct Detour {
    /// The generated tokens before it.
    start: usize,
    constraint: Constraint,
}

impl Detour {
    /// `kept` is the text from the token `start` up to the remedy. `None` if no value fits that.
    pub fn new(start: usize, kept: &[u8], remedy: &Remedy, layouts: &mut Layouts) -> Option<Self> {
        layouts.shapes.fuel = FUEL_IN_A_STEP;
        let mut writer = Writer::new(layouts, None);
        let opening = [kept, remedy.text.as_bytes()].concat();
        let mut parts = Vec::from_iter(
            (!opening.is_empty()).then(|| writer.rules.lexeme(RegexAst::ByteLiteral(opening))),
        );
        match &remedy.value {
            Some(terms) => {
                parts.push(writer.write(terms)?);
                parts.push(writer.rules.lexeme(concat([regex(r"[,\]]"), any_text()])));
            }
            None => parts.push(writer.rules.lexeme(any_text())),
        }
        let whole = writer.rules.sequence(parts);
        let grammar = writer.rules.finish(whole, PREBUILT.builder.clone()).ok()??;
        Some(Self { start, constraint: Constraint::in_any_tokens(grammar).ok()? })
    }

    /// Returns whether it goes on. It gives way if the other stages allow none of its tokens.
    pub fn step(&mut self, generated: &[Token], logits: &mut Logits) -> bool {
        let (own, mut narrowed) = (&generated[self.start..], logits.clone());
        let goes_on = self.constraint.is_complete(own) == Ok(false)
            && self.constraint.step(own, &mut narrowed).is_ok()
            && narrowed.count() > 0;
        if goes_on {
            *logits = narrowed;
        }
        goes_on
    }

    /// Returns whether it goes on.
    pub fn rewind(&mut self, generated: &[Token]) -> bool {
        generated.get(self.start..).is_some_and(|own| self.constraint.rewind(own).is_ok())
    }
}
