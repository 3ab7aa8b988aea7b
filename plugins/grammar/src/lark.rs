//! Writes other kinds of grammar as Lark, which llguidance reads.
//!
//! Lark has a greedy lexer, and GBNF has none: `("a" | "ab") "bc"` would lose `abc`. So a grammar
//! becomes either one lexeme as a whole, or else one for each character.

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

pub fn of_gbnf(rules: &Rules) -> Result<String> {
    let is_regular = is_regular(&Item::Rule("root"), rules, 0, &mut BTreeMap::new());
    let numbers = rules.keys().copied().zip(0..).collect();
    let mut writer =
        Writer { prefix: if is_regular { 'R' } else { 'r' }, numbers, used: Vec::new() };
    let mut lark = format!("start: {}\n", writer.write(&Item::Rule("root"))?);
    let mut written = vec![false; rules.len()];
    while let Some((name, number)) = writer.used.pop() {
        if !std::mem::replace(&mut written[number], true) {
            let body = writer.write(&rules[name])?;
            lark += &format!("{}{number}: {body}\n", writer.prefix);
        }
    }
    Ok(lark)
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

struct Writer<'a> {
    /// In Lark, a name in capitals is a lexeme's.
    prefix: char,
    numbers: BTreeMap<&'a str, usize>,
    used: Vec<(&'a str, usize)>,
}

impl<'a> Writer<'a> {
    fn write(&mut self, item: &Item<'a>) -> Result<String> {
        Ok(match item {
            Item::Class { negated, ranges } => {
                let ranges =
                    ranges.iter().map(|&(first, last)| format!("{}-{}", code(first), code(last)));
                format!("/[{}{}]/", if *negated { "^" } else { "" }, ranges.collect::<String>())
            }
            Item::Token { negated, name } => {
                format!("<[{}{}]>", if *negated { "^" } else { "" }, token(name)?)
            }
            Item::Rule(name) => {
                let number =
                    *self.numbers.get(name).ok_or(format!("gbnf: there is no rule `{name}`"))?;
                self.used.push((name, number));
                format!("{}{number}", self.prefix)
            }
            Item::Sequence(items) if items.is_empty() => "\"\"".into(),
            Item::Sequence(items) => self.join(items, " ")?,
            Item::Either(items) if items.len() == 1 => self.write(&items[0])?,
            Item::Either(items) => format!("({})", self.join(items, " | ")?),
            Item::Repeat(_, _, Some(0)) => "\"\"".into(),
            Item::Repeat(item, least, most) => {
                let most = most.map(|most| most.to_string()).unwrap_or_default();
                format!("({}){{{least},{most}}}", self.write(item)?)
            }
        })
    }

    fn join(&mut self, items: &[Item<'a>], separator: &str) -> Result<String> {
        Ok(items.iter().map(|item| self.write(item)).collect::<Result<Vec<_>>>()?.join(separator))
    }
}

/// A character in a form that means nothing else to Lark or to a regex.
fn code(character: char) -> String {
    format!("\\x{{{:x}}}", u32::from(character))
}

fn token(name: &str) -> Result<Token> {
    let id = name.strip_prefix("<[").and_then(|rest| rest.strip_suffix("]>")?.parse().ok());
    let found = id
        .or_else(|| logitbox_constraint::token_spelled(name))
        .filter(|id| vocab::tokens().contains(id));
    Ok(found.ok_or(format!("gbnf: {name} is not one token of this model"))?)
}
