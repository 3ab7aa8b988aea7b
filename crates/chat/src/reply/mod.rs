//! What a model writes after a prompt: its reasoning, and then its answer.

mod parser;
mod scoped;
mod syntax;
mod temperature;

use std::sync::Arc;

use logitbox_engine::{Stage, Temperature};
pub use parser::{Parser, ReplyText};
use scoped::Scoped;
use serde::Deserialize;
pub(crate) use syntax::{Place, Syntax};
use temperature::TwoTemperatures;

/// The part of a reply that a stage acts on.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    All,
    Reasoning,
    Answer,
    /// For a stage that looks for the reasoning's tags by itself, which the answer may quote.
    #[serde(skip)]
    BeforeAnswer,
}

/// Where a prompt leaves the model: before its reasoning, in it, or past it.
#[derive(Clone)]
pub struct ReplyStart {
    pub(crate) syntax: Arc<Syntax>,
    pub(crate) place: Place,
    pub(crate) is_chat: bool,
    /// Whether a stage that is limited to the answer must let the model begin to reason.
    pub(crate) may_open: bool,
    pub(crate) budget: Option<usize>,
}

impl ReplyStart {
    pub fn parser(&self) -> Parser {
        Parser::new(Arc::clone(&self.syntax), self.place.clone())
    }

    /// Whether the answer is worth showing beside the text: it is a chat's, or may follow reasoning.
    pub fn has_parts(&self) -> bool {
        self.is_chat || self.syntax.family.reasons()
    }

    /// What a constraint applies to. After a raw prompt that is all, unless it has opened the reasoning.
    pub fn constraint_scope(&self) -> Scope {
        if self.is_chat || self.place.is_reasoning() { Scope::Answer } else { Scope::All }
    }

    /// What the model writes before and after its reasoning, if it reasons.
    pub fn tags(&self) -> Option<[&'static str; 2]> {
        let family = self.syntax.family;
        family.reasons().then_some([family.open, family.close])
    }

    /// The most tokens of reasoning, where an effort was asked for that the template can't pass on.
    pub fn budget(&self) -> Option<usize> {
        self.budget
    }

    /// A stage that sees, and acts on, only the tokens of that part.
    pub fn limit(&self, stage: Box<dyn Stage>, scope: Scope) -> Box<dyn Stage> {
        match scope {
            Scope::All => stage,
            Scope::Answer if !self.syntax.family.reasons() => stage,
            _ => Box::new(Scoped::new(stage, scope, self)),
        }
    }

    /// A stage with one temperature for the reasoning, and another for all else.
    pub fn temperatures(&self, reasoning: Temperature, answer: Temperature) -> Box<dyn Stage> {
        let (syntax, places) = (Arc::clone(&self.syntax), vec![self.place.clone()]);
        Box::new(TwoTemperatures { reasoning, answer, syntax, places })
    }
}
