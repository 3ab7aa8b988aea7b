//! A model's Jinja template, called as Transformers calls it.

use std::collections::BTreeSet;

use logitbox_calls::Format;
use serde_json::{Map, Value, json};

use super::jinja::{Compile, CompiledTemplate};
use crate::{Message, Role, ToolCall};

pub(super) type Variables = Map<String, Value>;

/// The names under which templates take their switch for reasoning.
pub(super) const SWITCHES: [&str; 2] = ["enable_thinking", "thinking"];

/// A request can't set these.
pub(super) const OWN_VARIABLES: [&str; 5] =
    ["messages", "add_generation_prompt", "tools", "bos_token", "eos_token"];

pub(super) struct Template {
    compiled: Box<dyn CompiledTemplate>,
    /// For every call.
    defaults: Variables,
    /// Whether it finds a message's reasoning among the parts of its content, as Mistral's does.
    takes_parts: bool,
    pub has_switch: bool,
    /// Whether, by its switch, it doesn't reason unless it is told to.
    pub is_off_by_default: bool,
    pub reads_effort: bool,
    /// `None` if it has none that is known, and then it is given neither tools nor calls.
    pub call_format: Option<&'static Format>,
    pub shows_calls: bool,
    /// Each `</name>` that it spells, and its `<name>`.
    pub paired_tags: BTreeSet<String>,
    /// Where it has a place for what the assistant said before its calls.
    pub place_before_calls: PlaceBeforeCalls,
    /// Whether it would write a second, empty turn for calls whose content isn't null.
    wants_null_content: bool,
}

#[derive(PartialEq)]
pub(super) enum PlaceBeforeCalls {
    Content,
    Reasoning,
    None,
}

impl Template {
    pub fn new(source: &str, [bos, eos]: [String; 2], compile: Compile) -> Result<Self, String> {
        let defaults = [("bos_token", json!(bos)), ("eos_token", json!(eos))];
        let defaults =
            defaults.into_iter().chain(["tools", "documents"].map(|name| (name, Value::Null)));
        let mut template = Self {
            compiled: compile(source)?,
            defaults: defaults.map(|(name, value)| (name.to_owned(), value)).collect(),
            takes_parts: false,
            has_switch: false,
            is_off_by_default: false,
            reads_effort: source.contains("reasoning_effort"),
            call_format: Format::of(source),
            shows_calls: false,
            paired_tags: paired_tags(source),
            place_before_calls: PlaceBeforeCalls::None,
            wants_null_content: false,
        };
        template.find_habits();
        template.find_habits_with_calls();
        Ok(template)
    }

    fn find_habits(&mut self) {
        let question = [Message::new(Role::User, "?")];
        let ask =
            |template: &Self, switch| template.render(&question, &switched(switch), true).ok();
        if ask(self, None).is_none() {
            // Some count their tools without looking whether there are any.
            let null = self.defaults.insert("tools".into(), json!([]));
            if ask(self, None).is_none() {
                self.defaults["tools"] = null.into();
            }
        }
        let [unset, off, on] = [None, Some(false), Some(true)].map(|switch| ask(self, switch));
        (self.has_switch, self.is_off_by_default) = (on != off, on != off && unset == off);

        let thought = "A thought";
        let reply = Message::new(Role::Assistant, "!").with_reasoning(thought);
        let turn = [question[0].clone(), reply];
        let shows_thought = |template: &Self| {
            let text = template.render(&turn, &switched(Some(true)), false);
            // One that doesn't know parts prints the list as it is.
            text.is_ok_and(|text| text.contains(thought) && !text.contains("\"type\""))
        };
        if !shows_thought(self) {
            self.takes_parts = true;
            self.takes_parts = shows_thought(self);
        }
    }

    fn find_habits_with_calls(&mut self) {
        let (id, name) = ("123456789".into(), "a_called_tool");
        let calls = vec![ToolCall { id, name: name.into(), arguments: Map::new() }];
        let turn =
            [Message::new(Role::User, "?"), Message { calls, ..Message::new(Role::Assistant, "") }];
        let length = |template: &Self| {
            let text = template.render(&turn, &Variables::new(), false);
            text.ok().filter(|text| text.contains(name)).map(|text| text.len())
        };
        let with_text = length(self);
        self.wants_null_content = true;
        let with_null = length(self);
        self.wants_null_content =
            with_null.is_some_and(|length| length < with_text.unwrap_or(usize::MAX));
        self.shows_calls = self.call_format.is_some() && with_text.or(with_null).is_some();

        let said = "Some words";
        let is_shown_first = |content: &str, reasoning: &str| {
            let reply =
                Message { content: content.into(), reasoning: reasoning.into(), ..turn[1].clone() };
            let text = self
                .render(&[turn[0].clone(), reply], &Variables::new(), false)
                .unwrap_or_default();
            text.split_once(name).is_some_and(|(before, _)| before.contains(said))
        };
        if is_shown_first(said, ".") {
            self.place_before_calls = PlaceBeforeCalls::Content;
        } else if is_shown_first("", said) {
            self.place_before_calls = PlaceBeforeCalls::Reasoning;
        }
    }

    /// With `opens_reply`, up to the start of the assistant's next turn.
    pub fn render(
        &self,
        messages: &[Message],
        variables: &Variables,
        opens_reply: bool,
    ) -> Result<String, String> {
        let mut all = self.defaults.clone();
        all.extend(variables.clone());
        all.insert("messages".into(), messages.iter().map(|m| self.message(m)).collect());
        all.insert("add_generation_prompt".into(), opens_reply.into());
        let rendered = self.compiled.render(&all.into());
        rendered.map_err(|error| format!("the model's template refused them: {error}"))
    }

    fn message(&self, message: &Message) -> Value {
        let Message { role, content, reasoning, calls, call_id, tool_name } = message;
        let mut shown = if reasoning.is_empty() {
            json!({"role": role, "content": content})
        } else if self.takes_parts {
            let thinking = json!({"type": "thinking", "thinking": reasoning});
            json!({"role": role, "content": [thinking, {"type": "text", "text": content}]})
        } else {
            json!({"role": role, "content": content, "reasoning_content": reasoning, "thinking": reasoning})
        };
        let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        if !calls.is_empty() {
            shown["tool_calls"] = calls.iter().map(call).collect();
            if self.wants_null_content && shown["content"] == "" {
                shown["content"] = Value::Null;
            }
        }
        if *role == Role::Tool && !call_id.is_empty() {
            (shown["tool_call_id"], shown["name"]) = (json!(call_id), json!(tool_name));
        }
        shown
    }
}

fn paired_tags(source: &str) -> BTreeSet<String> {
    let names = source.split("</").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    let names = names.filter(|name| {
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_')
    });
    names.flat_map(|name| [format!("<{name}>"), format!("</{name}>")]).collect()
}

pub(super) fn switched(switch: Option<bool>) -> Variables {
    switch
        .into_iter()
        .flat_map(|is_on| SWITCHES.map(|name| (name.to_owned(), is_on.into())))
        .collect()
}
