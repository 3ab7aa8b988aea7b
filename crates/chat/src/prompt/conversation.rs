//! From a conversation to the text of its prompt.

use super::markup::Escaping;
use super::template::{OWN_VARIABLES, SWITCHES, Template, Variables, switched};
use super::{Chat, MAX_MESSAGES, PromptError, PromptText, fitting};
use crate::family::Phase;
use crate::reply::Place;
use crate::{Conversation, Effort, Message, Role};

/// A template, with one request's variables.
pub(super) struct Renderer<'a> {
    pub template: &'a Template,
    pub variables: Variables,
    pub seam: char,
}

impl Renderer<'_> {
    /// What no text holds, so that it can show where the template puts one.
    pub fn mark(&self) -> String {
        String::from_iter([self.seam; 2])
    }

    /// Up to the start of the assistant's turn.
    pub fn render(&self, messages: &[Message]) -> Result<String, String> {
        self.template.render(messages, &self.variables, true)
    }

    pub fn fit(
        &self,
        messages: Vec<Message>,
        render: impl Fn(&[Message]) -> Result<String, String>,
    ) -> Result<Vec<Message>, String> {
        let has_calls = messages.iter().any(|message| !message.calls.is_empty());
        let as_text = has_calls.then(|| self.with_calls_as_text(messages.clone()));
        fitting::fit(messages, self.seam, &render)
            .or_else(|refusal| fitting::fit(as_text.ok_or(refusal)?, self.seam, &render))
    }

    pub fn render_fitted(&self, messages: Vec<Message>) -> Result<String, String> {
        self.render(&self.fit(messages, |outline| self.render(outline))?)
    }

    /// Up to the end of the last message's content, as Transformers cuts it.
    fn render_unfinished(&self, messages: Vec<Message>) -> Result<String, String> {
        let render = |messages: &[Message]| self.template.render(messages, &self.variables, false);
        let (mut messages, mark) = (self.fit(messages, render)?, self.mark());
        if let Some(last) = messages.last_mut() {
            last.content += &format!("{mark} ");
        }
        let text = render(&messages)?;
        let (begun, rest) =
            text.rsplit_once(&mark).ok_or("the model's template can't continue them")?;
        // A template that dropped that space trims every message.
        Ok(if rest.starts_with(' ') { begun } else { begun.trim_end() }.to_owned())
    }
}

impl Chat {
    /// `may_forge` is whether any of its texts holds a character that markup begins with.
    pub(super) fn render(
        &self,
        conversation: &Conversation,
        seam: char,
        may_forge: bool,
    ) -> Result<PromptText, PromptError> {
        let plain = self.render_escaped(conversation, Escaping { seam, everywhere: false })?;
        if !may_forge {
            return Ok(plain);
        }
        // Seams change how a text is tokenized, so the others stay only where they make a difference.
        let safe = self.render_escaped(conversation, Escaping { seam, everywhere: true })?;
        let is_same = self.markup.found_in(&plain.text).eq(self.markup.found_in(&safe.text));
        Ok(if is_same { plain } else { safe })
    }

    fn render_escaped(
        &self,
        conversation: &Conversation,
        escaping: Escaping,
    ) -> Result<PromptText, PromptError> {
        let template = self.template.as_ref();
        let template = template.map_err(|why| {
            PromptError::Body(format!("{why}; send a raw prompt, or use `run --raw`"))
        })?;
        match conversation.messages.iter().map(|message| message.calls.len().max(1)).sum() {
            0 => return Err(PromptError::Body("there must be at least one".into())),
            1..=MAX_MESSAGES => {}
            count => {
                return Err(PromptError::Body(format!(
                    "{count} are over the limit of {MAX_MESSAGES}"
                )));
            }
        }
        if conversation
            .messages
            .iter()
            .any(|m| m.role != Role::Assistant && !(m.reasoning.is_empty() && m.calls.is_empty()))
        {
            return Err(PromptError::Body(
                "only a message of the assistant can have reasoning or tool calls".into(),
            ));
        }
        let mut renderer = Renderer {
            template,
            variables: self.variables(conversation, escaping)?,
            seam: escaping.seam,
        };
        let is_set_to = |is_on: bool| {
            SWITCHES.iter().any(|name| renderer.variables.get(*name) == Some(&is_on.into()))
        };
        let (is_off, is_on) = (is_set_to(false) && !is_set_to(true), is_set_to(true));

        let mut messages: Vec<_> =
            conversation.messages.iter().map(|m| self.escaped(m, escaping)).collect();
        let begun = messages.pop_if(|last| {
            conversation.continues && last.role == Role::Assistant && last.calls.is_empty()
        });
        let definitions =
            conversation.tools.listed.iter().map(|tool| self.escaped_tool(tool, escaping));
        let mut messages = renderer.add_tools(definitions.collect(), messages);
        let mut rendered = match begun {
            Some(begun) if !self.ends_in_reasoning(&begun) && !begun.is_empty() => {
                let mut place = self.syntax.start();
                self.syntax.read_text(&mut place, begun.content.as_bytes(), &mut drop);
                let is_wrapped = matches!(place.phase, Phase::WrappedGap | Phase::Wrapped);
                messages.push(begun);
                let text = renderer.render_unfinished(messages).map_err(PromptError::Body)?;
                PromptText::new(
                    text,
                    Place::new(if is_wrapped { place.phase } else { Phase::Answer }),
                )
            }
            begun => {
                let text = match &conversation.history[..] {
                    [] => renderer.render_fitted(messages),
                    history => renderer.sequel(&self.tokenizer.detokenize(history)?, &messages),
                };
                let mut rendered = self.prompt_text(text.map_err(PromptError::Body)?, &self.syntax);
                match begun.filter(|begun| !begun.is_empty()) {
                    Some(begun) => self.resume_reasoning(&mut rendered, &begun),
                    None if is_off => self.skip_reasoning(&mut rendered, conversation, template),
                    None => {}
                }
                rendered
            }
        };
        // A model that isn't asked to reason would write `<` for other reasons than `<think>`.
        let is_unasked = template.is_off_by_default && !is_on;
        rendered.may_open =
            !is_off && (!is_unasked || self.markup.has_spelling(self.syntax.family.open));
        let needs_budget = self.syntax.family.reasons() && !template.reads_effort && !is_off;
        rendered.budget = conversation.effort.filter(|_| needs_budget).and_then(Effort::budget);
        Ok(rendered)
    }

    /// The API's own switch wins over the variables, and those over the switch that an effort implies.
    fn variables(
        &self,
        conversation: &Conversation,
        escaping: Escaping,
    ) -> Result<Variables, PromptError> {
        let Conversation { effort, variables: given, .. } = conversation;
        if let Some(name) = OWN_VARIABLES.iter().find(|name| given.contains_key(**name)) {
            return Err(PromptError::Variables(format!("`{name}` is not the request's to set")));
        }
        let has_switch = SWITCHES.iter().any(|name| given.contains_key(*name));
        let mut variables = switched(effort.filter(|_| !has_switch).map(|_| true));
        variables.extend(
            given.iter().map(|(name, value)| (name.clone(), self.escaped_value(value, escaping))),
        );
        variables.extend(switched(conversation.switch()));
        if let Some(effort) = effort.filter(|&effort| effort != Effort::None) {
            variables.insert("reasoning_effort".into(), serde_json::json!(effort));
        }
        Ok(variables)
    }

    /// A template would close such a message's reasoning, or put an empty one before it.
    fn ends_in_reasoning(&self, begun: &Message) -> bool {
        let syntax = self.syntax_for(&begun.content);
        let is_open = begun.content.trim_start().starts_with(syntax.family.open)
            && !begun.content.contains(syntax.family.close);
        is_open || (begun.content.is_empty() && syntax.family.reasons())
    }

    fn resume_reasoning(&self, rendered: &mut PromptText, begun: &Message) {
        rendered.syntax = Some(self.syntax_for(&begun.content).clone());
        let open = self.syntax_for(&begun.content).family.open;
        let thought = begun.content.trim_start().strip_prefix(open).unwrap_or(&begun.reasoning);
        match rendered.place.is_reasoning() {
            true => rendered.text += thought.trim_start(),
            false => rendered.text.extend([open, thought]),
        }
        rendered.place = Place::new(if thought.trim().is_empty() {
            Phase::ReasoningGap
        } else {
            Phase::Reasoning
        });
    }

    /// Writes an empty block where the template has no switch that would. Variables alone only
    /// close an open one, so that they give the prompt that Transformers gives.
    fn skip_reasoning(
        &self,
        rendered: &mut PromptText,
        conversation: &Conversation,
        template: &Template,
    ) {
        let family = self.syntax.family;
        let is_needed =
            conversation.switch() == Some(false) && !template.has_switch && self.template_opens;
        if rendered.place.phase == Phase::Start && is_needed {
            rendered.text += family.open;
        } else if !rendered.place.is_reasoning() {
            return;
        }
        let close = if conversation.tools.listed.is_empty() {
            family.close
        } else {
            family.close_before_call()
        };
        // Templates that break the line after `<think>` do so around its closing tag too.
        rendered.text += &match rendered.text.ends_with(">\n") {
            true => format!("\n{close}\n\n"),
            false => close.to_owned(),
        };
        rendered.place =
            Place::new(if close == family.close { Phase::AnswerGap } else { Phase::Header });
    }
}
