//! Reads llama.cpp's GBNF, and the forms that people write although llama.cpp refuses them.

use std::collections::BTreeMap;

use logitbox_sdk::prelude::*;

/// Groups and repetitions within each other. Every pass over a rule recurses that deep.
const MAX_DEPTH: usize = 24;

/// More characters than any window holds.
const MAX_COUNT: u32 = 100_000_000;

pub type Rules<'a> = BTreeMap<&'a str, Item<'a>>;

pub enum Item<'a> {
    /// One character.
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    /// `name` is a token's spelling in angle brackets, or `<[id]>`.
    Token {
        negated: bool,
        name: &'a str,
    },
    Rule(&'a str),
    Sequence(Vec<Item<'a>>),
    Either(Vec<Item<'a>>),
    Repeat(Box<Item<'a>>, u32, Option<u32>),
}

pub fn parse(text: &str) -> Result<Rules<'_>> {
    let mut parser = Parser { rest: text };
    parser.rules().map_err(|problem| {
        let read = &text[..text.len() - parser.rest.len()];
        let column = read.chars().rev().take_while(|&c| c != '\n').count() + 1;
        format!("gbnf, line {}, column {column}: {problem}", read.matches('\n').count() + 1).into()
    })
}

pub fn rule<'a>(rules: &'a Rules<'a>, name: &str) -> Result<&'a Item<'a>> {
    Ok(rules.get(name).ok_or(format!("gbnf: there is no rule `{name}`"))?)
}

pub fn token(name: &str) -> Result<Token> {
    let id = name.strip_prefix("<[").and_then(|rest| rest.strip_suffix("]>")?.parse().ok());
    let found = id
        .or_else(|| logitbox_constraint::token_spelled(name))
        .filter(|id| vocab::tokens().contains(id));
    Ok(found.ok_or(format!("gbnf: {name} is not one token of this model"))?)
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a str,
}

type Parsed<T> = Result<T, String>;

impl<'a> Parser<'a> {
    fn rules(&mut self) -> Parsed<Rules<'a>> {
        let mut rules = Rules::new();
        self.skip_space(true);
        while !self.rest.is_empty() {
            let name = self.name().ok_or("expected a rule's name")?;
            self.skip_space(true);
            self.expect("::=")?;
            if rules.contains_key(name) {
                return Err(format!("`{name}` is defined twice"));
            }
            self.skip_space(true);
            rules.insert(name, self.alternatives(0)?);
            self.eat(";");
            self.skip_space(false);
            if !self.rest.is_empty() && !self.rest.starts_with(['\r', '\n']) {
                return Err("expected the end of the line".into());
            }
            self.skip_space(true);
        }
        Ok(rules)
    }

    fn alternatives(&mut self, depth: usize) -> Parsed<Item<'a>> {
        let mut alternatives = vec![self.sequence(depth)?];
        while self.eat("|") {
            self.skip_space(true);
            alternatives.push(self.sequence(depth)?);
        }
        Ok(Item::Either(alternatives))
    }

    fn sequence(&mut self, depth: usize) -> Parsed<Item<'a>> {
        let (mut items, in_group) = (Vec::new(), depth > 0);
        while let Some(mut item) = self.atom(depth)? {
            self.skip_to_next_item(in_group);
            let mut depth = depth;
            while let Some((least, most)) = self.repetition(in_group)? {
                depth = deeper(depth)?;
                item = Item::Repeat(Box::new(item), least, most);
                self.skip_to_next_item(in_group);
            }
            items.push(item);
        }
        Ok(Item::Sequence(items))
    }

    fn atom(&mut self, depth: usize) -> Parsed<Option<Item<'a>>> {
        let mut items = Vec::new();
        let quote = ["\"", "'"].into_iter().find(|quote| self.eat(quote));
        Ok(Some(if let Some(quote) = quote {
            while !self.eat(quote) {
                let character = self.character()?;
                items.push(Item::Class { negated: false, ranges: vec![(character, character)] });
            }
            Item::Sequence(items)
        } else if self.eat("[") {
            self.class()?
        } else if self.eat(".") {
            Item::Class { negated: false, ranges: vec![('\0', char::MAX)] }
        } else if self.eat("(") {
            self.skip_space(true);
            let group = self.alternatives(deeper(depth)?)?;
            self.expect(")")?;
            group
        } else if self.rest.starts_with('<') || self.rest.starts_with("!<") {
            let negated = self.eat("!");
            let length = self.rest.find('>').ok_or("expected `>`")? + 1;
            Item::Token { negated, name: self.take(length) }
        } else {
            return Ok(self.name().map(Item::Rule));
        }))
    }

    fn class(&mut self) -> Parsed<Item<'a>> {
        let (negated, mut ranges) = (self.eat("^"), Vec::new());
        while !self.eat("]") {
            let first = self.character()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let last = if is_range { self.character()? } else { first };
            if last < first {
                return Err(format!("the range from {first:?} to {last:?} runs backwards"));
            }
            ranges.push((first, last));
        }
        match ranges.is_empty() {
            true => Err("a class needs a character".into()),
            false => Ok(Item::Class { negated, ranges }),
        }
    }

    fn repetition(&mut self, in_group: bool) -> Parsed<Option<(u32, Option<u32>)>> {
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if !self.eat("{") {
            return Ok(signs
                .into_iter()
                .find(|(sign, _)| self.eat(sign))
                .map(|(_, counts)| counts));
        }
        let least = self.count(in_group)?.or(self.rest.starts_with(',').then_some(0));
        let least = least.ok_or("expected a number")?;
        let most = if self.eat(",") { self.count(in_group)? } else { Some(least) };
        self.expect("}")?;
        match most.is_some_and(|most| most < least) {
            true => Err("the least count is above the most".into()),
            false => Ok(Some((least, most))),
        }
    }

    fn count(&mut self, in_group: bool) -> Parsed<Option<u32>> {
        self.skip_space(in_group);
        let digits = self.take_while(|c| c.is_ascii_digit());
        self.skip_space(in_group);
        let within = |digits: &str| digits.parse().ok().filter(|&count| count <= MAX_COUNT);
        digits
            .map(|digits| within(digits).ok_or(format!("a count may be {MAX_COUNT} at most")))
            .transpose()
    }

    fn character(&mut self) -> Parsed<char> {
        let escaped = self.eat("\\");
        let character =
            self.rest.chars().next().ok_or("the grammar ends inside a text or a class")?;
        self.take(character.len_utf8());
        let digits = match character {
            _ if !escaped => return Ok(character),
            _ if character.is_ascii_punctuation() || character == ' ' => return Ok(character),
            'f' => return Ok('\x0c'),
            'v' => return Ok('\x0b'),
            't' => return Ok('\t'),
            'r' => return Ok('\r'),
            'n' => return Ok('\n'),
            'x' => 2,
            'u' => 4,
            'U' => 8,
            _ => return Err(format!("unknown escape \\{character}")),
        };
        let hex = self.rest.get(..digits).filter(|hex| !hex.starts_with('+'));
        let code = hex.and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
        let code = code
            .ok_or(format!("expected {digits} hex digits: a character's code, and no surrogate"))?;
        self.take(digits);
        Ok(code)
    }

    fn name(&mut self) -> Option<&'a str> {
        self.take_while(|c| c.is_alphanumeric() || c == '-' || c == '_')
    }

    /// Outside parentheses a line ends a rule, unless the next goes on with anything but a name
    /// that is unindented or is being defined.
    fn skip_to_next_item(&mut self, in_group: bool) {
        self.skip_space(in_group);
        let mut ahead = *self;
        ahead.skip_space(true);
        let (next_line, skipped) = (ahead, &self.rest[..self.rest.len() - ahead.rest.len()]);
        let has_name = ahead.name().is_some();
        ahead.skip_space(true);
        if !(has_name && (skipped.ends_with(['\r', '\n']) || ahead.rest.starts_with("::="))) {
            *self = next_line;
        }
    }

    fn skip_space(&mut self, newlines: bool) {
        let is_newline = |c| c == '\r' || c == '\n';
        loop {
            self.take_while(|c| c == ' ' || c == '\t' || (newlines && is_newline(c)));
            if !self.eat("#") {
                return;
            }
            self.take_while(|c| !is_newline(c));
        }
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        self.eat(text).then_some(()).ok_or(format!("expected `{text}`"))
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.starts_with(text).then(|| self.take(text.len())).is_some()
    }

    fn take_while(&mut self, test: impl Fn(char) -> bool) -> Option<&'a str> {
        let length = self.rest.find(|c| !test(c)).unwrap_or(self.rest.len());
        (length > 0).then(|| self.take(length))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }
}

fn deeper(depth: usize) -> Parsed<usize> {
    (depth < MAX_DEPTH).then_some(depth + 1).ok_or(format!("it is nested over {MAX_DEPTH} deep"))
}
