//! Writes other kinds of grammar as Lark, which llguidance reads.

use std::collections::BTreeMap;

use logitbox_sdk::prelude::*;

use crate::gbnf::{Item, Rules};

/// Rules that refer to each other in a longer chain count as recursive, which bounds the stack.
const LONGEST_CHAIN: usize = 32;

/// llguidance takes this attribute, and leaves it to its caller to act on.
pub fn checked(lark: &str) -> Result<String> {
    let sets_it = |line: &str| {
        let line: String = line.split_whitespace().collect();
        let after_name =
            line.trim_start_matches(|c: char| c.is_alphanumeric() || "?!_-".contains(c));
        after_name.starts_with('[') && after_name.contains("temperature=")
    };
    match lark.lines().any(sets_it) {
        true => Err("a rule can't set the `temperature`".into()),
        false => Ok(lark.into()),
    }
}

pub fn of_choice(texts: &[String]) -> String {
    let quoted: Vec<_> = texts
        .iter()
        .map(|text| format!("/{}/", text.chars().map(code).collect::<String>()))
        .collect();
    format!("start: CHOICE\nCHOICE: {}", quoted.join(" | ").replace("//", "\"\""))
}

/// As one lexeme, since Lark's lexer is greedy and GBNF has none. `None` if it can't be one.
pub fn of_gbnf(rules: &Rules) -> Option<String> {
    let mut regular = BTreeMap::new();
    is_regular(&Item::Rule("root"), rules, 0, &mut regular).then(|| {
        let numbers: BTreeMap<_, _> = regular.keys().copied().zip(0..).collect();
        let lexemes = regular
            .keys()
            .map(|name| format!("R{}: {}\n", numbers[name], write(&rules[name], &numbers)));
        format!("start: R{}\n{}", numbers["root"], String::from_iter(lexemes))
    })
}

/// Whether a regular expression can stand for `item`. A rule in `known` is false while it is looked at.
fn is_regular<'a>(
    item: &Item<'a>,
    rules: &Rules<'a>,
    chain: usize,
    known: &mut BTreeMap<&'a str, bool>,
) -> bool {
    match item {
        Item::Class { .. } => true,
        Item::Token { .. } => false,
        Item::Sequence(items) | Item::Either(items) => {
            items.iter().all(|item| is_regular(item, rules, chain, known))
        }
        Item::Repeat(item, ..) => is_regular(item, rules, chain, known),
        Item::Rule(name) => known.get(name).copied().unwrap_or_else(|| {
            known.insert(name, false);
            let body = rules.get(name).filter(|_| chain < LONGEST_CHAIN);
            let verdict = body.is_some_and(|body| is_regular(body, rules, chain + 1, known));
            known.insert(name, verdict);
            verdict
        }),
    }
}

fn write(item: &Item, numbers: &BTreeMap<&str, usize>) -> String {
    let join = |items: &[Item], separator| {
        Vec::from_iter(items.iter().map(|item| write(item, numbers))).join(separator)
    };
    match item {
        Item::Class { negated, ranges } => {
            let ranges =
                ranges.iter().map(|&(first, last)| format!("{}-{}", code(first), code(last)));
            format!("/[{}{}]/", if *negated { "^" } else { "" }, ranges.collect::<String>())
        }
        Item::Token { .. } => unreachable!("no regular expression has one"),
        Item::Rule(name) => format!("R{}", numbers[name]),
        Item::Sequence(items) if items.is_empty() => "\"\"".into(),
        Item::Sequence(items) => join(items, " "),
        Item::Either(items) if items.len() == 1 => write(&items[0], numbers),
        Item::Either(items) => format!("({})", join(items, " | ")),
        Item::Repeat(_, _, Some(0)) => "\"\"".into(),
        Item::Repeat(item, least, most) => {
            let most = most.map(|most| most.to_string()).unwrap_or_default();
            format!("({}){{{least},{most}}}", write(item, numbers))
        }
    }
}

/// A character in a form that means nothing else to Lark or to a regex.
fn code(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}
