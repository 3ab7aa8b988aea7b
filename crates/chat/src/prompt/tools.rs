//! Puts tools, earlier calls and their results into any template.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use logitbox_calls::Format;
use serde_json::{Map, Value, json};

use super::conversation::Renderer;
use super::fitting::append;
use super::jinja::dumps;
use super::template::PlaceBeforeCalls;
use crate::{Message, Role};

impl Renderer<'_> {
    /// Gives the tools' `definitions` to the template, or else to the system message, and the
    /// earlier calls the form in which the template shows them.
    pub fn add_tools(
        &mut self,
        definitions: Vec<Value>,
        mut messages: Vec<Message>,
    ) -> Vec<Message> {
        let (own_format, format) = (self.template.call_format, self.format());
        match_results(&mut messages);
        if !definitions.is_empty() && (own_format.is_none() || !self.takes_tools(&definitions)) {
            if messages.first().is_none_or(|first| first.role != Role::System) {
                messages.insert(0, Message::new(Role::System, ""));
            }
            append(&mut messages[0].content, "\n\n", &instructions(&definitions, format));
        }
        if own_format.is_none() && messages.iter().any(|message| !message.calls.is_empty()) {
            messages = results_as_user(messages);
        }
        if !format.has_parallel_calls() {
            messages = one_call_a_turn(messages);
        }
        let mut shows_all = self.template.shows_calls;
        for message in messages.iter_mut().filter(|m| !m.calls.is_empty() && !m.content.is_empty())
        {
            match self.template.place_before_calls {
                PlaceBeforeCalls::Content => {}
                PlaceBeforeCalls::Reasoning => {
                    append(&mut message.reasoning, "\n", &std::mem::take(&mut message.content))
                }
                PlaceBeforeCalls::None => shows_all = false,
            }
        }
        if shows_all { messages } else { self.with_calls_as_text(messages) }
    }

    pub fn with_calls_as_text(&self, mut messages: Vec<Message>) -> Vec<Message> {
        for Message { content, calls, .. } in
            messages.iter_mut().filter(|message| !message.calls.is_empty())
        {
            let calls = std::mem::take(calls);
            append(
                content,
                "\n",
                &self.format().write(calls.iter().map(|call| (&*call.name, &call.arguments))),
            );
        }
        messages
    }

    fn format(&self) -> &'static Format {
        self.template.call_format.unwrap_or(Format::DEFAULT)
    }

    /// Sets them as a variable if that shows them. A template can fail on a schema that it didn't expect.
    fn takes_tools(&mut self, definitions: &[Value]) -> bool {
        let question = [Message::new(Role::User, "?")];
        let without = self.render(&question);
        self.variables.insert("tools".into(), definitions.into());
        let shows_them = self.render(&question).is_ok_and(|text| Ok(text) != without);
        if !shows_them {
            self.variables.remove("tools");
        }
        shows_them
    }
}

/// Small models copy what they see, so this has a whole example, and no tag but a call's.
fn instructions(definitions: &[Value], format: &Format) -> String {
    let list = Vec::from_iter(definitions.iter().map(|tool| dumps(&tool["function"]))).join("\n");
    let arguments = Map::from_iter([("place".to_owned(), json!("Oslo"))]);
    let (trigger, example) = (format.trigger(), format.write([("clock", &arguments)]));
    format!(
        "You have these tools:\n{list}\n\nTo use a tool, begin your reply with {trigger}. For example, \
         with a tool `clock`, the reply to \"What time is it in Oslo?\" is:\n{example}"
    )
}

/// Gives each result its call's id and name, and the calls' order, which is all that most templates
/// show of which is which. A result that names no call answers the first that is still open.
fn match_results(messages: &mut [Message]) {
    let mut count = 0;
    for turn in messages.chunk_by_mut(|_, next| next.role == Role::Tool) {
        let Some((Message { calls, .. }, results)) = turn.split_first_mut() else {
            continue;
        };
        let mut open = Vec::from_iter(calls.iter().cloned().enumerate());
        for call in calls.iter_mut() {
            count += 1;
            call.id = short_id(&call.id, count);
        }
        for result in results.iter_mut() {
            let by_id =
                open.iter().position(|(_, call)| !call.id.is_empty() && call.id == result.call_id);
            let by_name = || open.iter().position(|(_, call)| call.name == result.tool_name);
            match by_id.or_else(by_name).or((!open.is_empty()).then_some(0)) {
                Some(found) => {
                    let call = &calls[open.remove(found).0];
                    (result.call_id, result.tool_name) = (call.id.clone(), call.name.clone());
                }
                None => (result.call_id, result.tool_name) = <_>::default(),
            }
        }
        results.sort_by_key(|result| {
            calls.iter().position(|call| call.id == result.call_id).unwrap_or(usize::MAX)
        });
    }
}

/// Nine letters or digits, since Mistral's template takes no other id.
fn short_id(id: &str, count: usize) -> String {
    if id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return id.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    (id, count).hash(&mut hasher);
    format!("{:09x}", hasher.finish() >> 28)
}

/// Each call in a message of its own, with its result after it.
fn one_call_a_turn(messages: Vec<Message>) -> Vec<Message> {
    let (mut apart, mut later) = (Vec::new(), VecDeque::new());
    let alone = |call| Message { calls: vec![call], ..Message::new(Role::Assistant, "") };
    for mut message in messages {
        let due = match message.role {
            Role::Tool => later
                .iter()
                .position(|call: &crate::ToolCall| call.id == message.call_id)
                .map_or(0, |at| at + 1),
            _ => later.len(),
        };
        apart.extend(later.drain(..due).map(alone));
        later.extend(message.calls.drain(message.calls.len().min(1)..));
        apart.push(message);
    }
    apart.extend(later.into_iter().map(alone));
    apart
}

/// For a model that knows no such role. Each is quoted, so that it can't pass for the user's words.
fn results_as_user(messages: Vec<Message>) -> Vec<Message> {
    let quoted = |Message { tool_name, content, .. }: &Message| {
        format!("The tool {tool_name} returned: {}\n", json!(content))
    };
    let runs = messages.chunk_by(|one, next| one.role == Role::Tool && next.role == Role::Tool);
    let merged = runs.map(|run| match run[0].role {
        // Without the hint, a small model makes its call again.
        Role::Tool => Message::new(
            Role::User,
            String::from_iter(run.iter().map(quoted)) + "\nAnswer in words if that is enough.",
        ),
        _ => run[0].clone(),
    });
    merged.collect()
}
