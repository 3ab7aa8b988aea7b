//! What a model writes after a prompt: its reasoning, its answer, and then any tool calls.

mod beside_calls;
mod calls;
mod parser;
mod scoped;
mod syntax;
mod temperature;
mod wrapping;

use std::sync::Arc;

use beside_calls::BesideCalls;
pub use calls::CallText;
use calls::Calls;
use logitbox_calls::{Format, Language, Reader, Reasoning, Setup};
use logitbox_engine::{Stage, Temperature};
pub use parser::{Parser, ReplyText};
use scoped::Scoped;
use serde::Deserialize;
pub(crate) use syntax::{Place, Syntax};
use temperature::TwoTemperatures;

use crate::Tools;
use crate::family::Phase;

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
    /// Where there are tools.
    pub(crate) calls: Option<Arc<Language>>,
}

impl ReplyStart {
    pub fn parser(&self) -> Parser {
        Parser::new(
            Arc::clone(&self.syntax),
            self.place.clone(),
            self.calls.clone().map(Calls::new),
        )
    }

    pub(crate) fn expect_calls(&mut self, tools: &Tools, format: &Format) -> Result<(), String> {
        let (family, is_open) = (self.syntax.family, self.place.is_reasoning());
        let may_open = self.may_open && matches!(self.place.phase, Phase::Start | Phase::Header);
        let reasoning = (is_open || may_open).then(|| Reasoning {
            open: family.open.into(),
            close: family.close_before_call().into(),
            is_open,
        });
        self.set_calls(Setup {
            tools: tools.callable(),
            format: format.name.into(),
            choice: tools.choice,
            parallel: !tools.is_single,
            reasoning,
            json_answer: false,
        })
    }

    /// For a reply whose answer is held to a schema or a grammar.
    pub fn expect_json_answer(&mut self) -> Result<(), String> {
        match self.tool_setup().cloned() {
            Some(setup) => self.set_calls(Setup { json_answer: true, ..setup }),
            None => Ok(()),
        }
    }

    fn set_calls(&mut self, setup: Setup) -> Result<(), String> {
        self.calls = Some(Language::new(setup, &|spelling| self.syntax.control_token(spelling))?);
        Ok(())
    }

    /// The params of the plugin `tools`, without which the parser can't rely on a call.
    pub fn tool_setup(&self) -> Option<&Setup> {
        self.calls.as_ref().map(|language| &language.setup)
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
        let close = if self.calls.is_some() { family.close_before_call() } else { family.close };
        family.reasons().then_some([family.open, close])
    }

    /// The most tokens of reasoning, where an effort was asked for that the template can't pass on.
    pub fn budget(&self) -> Option<usize> {
        self.budget
    }

    /// A stage that sees, and acts on, only the tokens of that part. A call is in no part but `All`.
    pub fn limit(&self, stage: Box<dyn Stage>, scope: Scope) -> Box<dyn Stage> {
        let scoped = match scope {
            Scope::All => return stage,
            Scope::Answer if !self.syntax.family.reasons() => stage,
            _ => Box::new(Scoped::new(stage, scope, self)),
        };
        match self.calls.clone().map(Reader::new) {
            Some(reader) => Box::new(BesideCalls::new(scoped, reader, &self.syntax.vocabulary)),
            None => scoped,
        }
    }

    /// A stage with one temperature for the reasoning, and another for all else.
    pub fn temperatures(&self, reasoning: Temperature, answer: Temperature) -> Box<dyn Stage> {
        let (syntax, places) = (Arc::clone(&self.syntax), vec![self.place.clone()]);
        Box::new(TwoTemperatures { reasoning, answer, syntax, places })
    }
}
