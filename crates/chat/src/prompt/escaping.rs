//! Each text of a conversation, with seams wherever it spells markup.

use serde_json::Value;

use super::Chat;
use super::markup::{Escaping, Writer};
use super::template::Variables;
use crate::reply::Parser;
use crate::{Message, Role, Tool, ToolCall};

impl Chat {
    pub(super) fn escaped(&self, message: &Message, escaping: Escaping) -> Message {
        let mut message = message.clone();
        let writer = if message.role == Role::Assistant { Writer::Assistant } else { Writer::User };
        // Such a template refuses a reply with its headers, which is what the model's text has.
        if writer == Writer::Assistant
            && self.syntax.family.has_headers()
            && message.reasoning.is_empty()
            && self.syntax.family.tags().any(|tag| message.content.starts_with(tag))
        {
            let parts =
                Parser::new(self.syntax.clone(), self.syntax.start(), None).split(&message.content);
            (message.content, message.reasoning) = (parts.answer, parts.reasoning);
        }
        let escape = |text: &str| self.markup.break_up(text, Writer::User, escaping);
        for ToolCall { id, name, arguments } in &mut message.calls {
            (*id, *name) = (escape(id), escape(name));
            *arguments = changed_members(arguments, &escape);
        }
        let content = match message.role {
            // A result may be a file of XML, whose `<name>` must stay as it is.
            Role::Tool => {
                self.escaped_from_tool(&message.content, |tag| tag.contains("tool"), escaping)
            }
            _ => self.markup.break_up(&message.content, writer, escaping),
        };
        Message {
            content,
            reasoning: escape(&message.reasoning),
            call_id: escape(&message.call_id),
            tool_name: escape(&message.tool_name),
            ..message
        }
    }

    /// A seam is no guard for a tag that is plain text to the model, so such a one is spelled otherwise.
    /// That holds for the tags around calls and results, and for those of the template that `counts`.
    fn escaped_from_tool(
        &self,
        text: &str,
        counts: fn(&str) -> bool,
        escaping: Escaping,
    ) -> String {
        let own =
            self.template.iter().flat_map(|template| &template.paired_tags).map(String::as_str);
        let tags =
            own.filter(|tag| counts(tag)).chain(self.call_format().tags().map(|tag| tag as &str));
        let plain_tags = tags.filter(|tag| text.contains(tag) && !self.markup.has_spelling(tag));
        let text = plain_tags.fold(text.to_owned(), |text, tag| {
            text.replace(tag, &tag.replacen('<', "&lt;", 1).replacen('[', "&#91;", 1))
        });
        self.markup.break_up(&text, Writer::User, escaping)
    }

    pub(super) fn escaped_tool(&self, tool: &Tool, escaping: Escaping) -> Value {
        changed_texts(&tool.definition(), &|text| self.escaped_from_tool(text, |_| true, escaping))
    }

    pub(super) fn escaped_value(&self, value: &Value, escaping: Escaping) -> Value {
        changed_texts(value, &|text| self.markup.break_up(text, Writer::User, escaping))
    }
}

/// With `change` applied to every string in it, names too.
fn changed_texts(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => change(text).into(),
        Value::Array(items) => items.iter().map(|item| changed_texts(item, change)).collect(),
        Value::Object(members) => changed_members(members, change).into(),
        plain => plain.clone(),
    }
}

fn changed_members(members: &Variables, change: &dyn Fn(&str) -> String) -> Variables {
    members.iter().map(|(name, member)| (change(name), changed_texts(member, change))).collect()
}
