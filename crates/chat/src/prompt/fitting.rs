//! Makes room for every message. A template may refuse a role or an order of roles, or drop a
//! message without a word, so each conversation is first tried with a mark in place of each text.

use std::collections::HashSet;

use serde_json::Map;

use crate::{Message, Role};

/// Each loses no text. Those that are needed apply in this order.
const REMEDIES: [fn(Vec<Message>) -> Vec<Message>; 6] =
    [drop_empty, gather_systems, tools_as_user, system_as_user, join_neighbours, begin_with_user];

/// The messages with as few changes as it takes for `render` to show all of them. No text holds
/// two `seam`s in a row.
pub(super) fn fit(
    messages: Vec<Message>,
    seam: char,
    render: impl Fn(&[Message]) -> Result<String, String>,
) -> Result<Vec<Message>, String> {
    let mark = String::from_iter([seam; 2]);
    let (mut outline, mut numbers) = (Vec::new(), Vec::new());
    for (index, message) in messages.iter().enumerate() {
        let number = (!message.content.is_empty()).then(|| index.to_string());
        let content = number.as_ref().map(|number| format!("{mark}{number}{mark}"));
        let reasoning = if message.reasoning.is_empty() { "" } else { "." };
        numbers.extend(number);
        let mut calls = message.calls.clone();
        for (place, call) in calls.iter_mut().enumerate() {
            let number = format!("{index}].tool_calls[{place}");
            call.arguments = Map::from_iter([("a".into(), format!("{mark}{number}{mark}").into())]);
            numbers.push(number);
        }
        let (call_id, tool_name) = (message.call_id.clone(), message.tool_name.clone());
        let texts =
            Message::new(message.role, content.unwrap_or_default()).with_reasoning(reasoning);
        outline.push(Message { calls, call_id, tool_name, ..texts });
    }
    let check = |outline: &[Message]| {
        let text = render(outline)?;
        let shown: HashSet<_> = text.split(&mark).collect();
        match numbers.iter().find(|number| !shown.contains(number.as_str())) {
            Some(number) => {
                Err(format!("the model's template has no place for messages[{number}]"))
            }
            None => Ok(()),
        }
    };
    let Err(refusal) = check(&outline) else {
        return Ok(messages);
    };
    // A bit for each remedy.
    let mut choices = Vec::from_iter(1..1_u32 << REMEDIES.len());
    choices.sort_by_key(|choice| choice.count_ones());
    let helps = |&choice: &u32| {
        apply(choice, outline.clone()).is_some_and(|changed| check(&changed).is_ok())
    };
    let choice = choices.into_iter().find(helps);
    choice.and_then(|choice| apply(choice, messages)).ok_or(refusal)
}

/// `None` if one of the remedies changes nothing, since the choice without it has been tried.
fn apply(choice: u32, messages: Vec<Message>) -> Option<Vec<Message>> {
    let mut chosen = (0..).zip(REMEDIES).filter(|(bit, _)| choice >> bit & 1 == 1);
    chosen.try_fold(messages, |before, (_, remedy)| {
        Some(remedy(before.clone())).filter(|after| !after.is_empty() && *after != before)
    })
}

fn drop_empty(mut messages: Vec<Message>) -> Vec<Message> {
    messages.retain(|message| !message.is_empty());
    messages
}

/// Into one, at the start.
fn gather_systems(mut messages: Vec<Message>) -> Vec<Message> {
    messages.sort_by_key(|message| message.role != Role::System);
    merge(messages, |_, next| (next.role == Role::System).then_some("\n\n"))
}

fn tools_as_user(messages: Vec<Message>) -> Vec<Message> {
    as_user(messages, Role::Tool)
}

/// At the start of the user's message that follows it.
fn system_as_user(messages: Vec<Message>) -> Vec<Message> {
    let is_pair =
        |last: &Message, next: &Message| (last.role, next.role) == (Role::System, Role::User);
    as_user(merge(messages, |last, next| is_pair(last, next).then_some("\n")), Role::System)
}

fn join_neighbours(messages: Vec<Message>) -> Vec<Message> {
    merge(messages, |last, next| (last.role == next.role).then_some("\n\n"))
}

/// With an empty message, where the assistant speaks first.
fn begin_with_user(mut messages: Vec<Message>) -> Vec<Message> {
    let first = messages.iter().take_while(|message| message.role == Role::System).count();
    if messages.get(first).is_none_or(|message| message.role != Role::User) {
        messages.insert(first, Message::new(Role::User, ""));
    }
    messages
}

fn as_user(mut messages: Vec<Message>, role: Role) -> Vec<Message> {
    messages.iter_mut().filter(|m| m.role == role).for_each(|m| m.role = Role::User);
    messages
}

/// Joins each two for which `separator` has one. The result has the later one's role.
fn merge(
    messages: Vec<Message>,
    separator: impl Fn(&Message, &Message) -> Option<&'static str>,
) -> Vec<Message> {
    let mut merged: Vec<Message> = Vec::new();
    for next in messages {
        let Some((between, last)) =
            merged.last_mut().and_then(|last| Some((separator(last, &next)?, last)))
        else {
            merged.push(next);
            continue;
        };
        last.role = next.role;
        last.calls.extend(next.calls);
        append(&mut last.content, between, &next.content);
        append(&mut last.reasoning, between, &next.reasoning);
    }
    merged
}

pub(super) fn append(text: &mut String, between: &str, more: &str) {
    text.extend((!text.is_empty() && !more.is_empty()).then_some(between));
    text.push_str(more);
}
