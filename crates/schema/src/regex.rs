//! Short ways to put derivre's regular expressions together. Each matches a whole text.

use logitbox_constraint::llguidance::derivre::JsonQuoteOptions;
pub use logitbox_constraint::llguidance::derivre::RegexAst;

use crate::prebuilt::PREBUILT;

/// Work for one test of emptiness. Real patterns take a few thousand at most.
const FUEL: u64 = 30_000;

pub fn regex(source: &str) -> RegexAst {
    RegexAst::Regex(source.into())
}

pub fn literal(text: impl Into<String>) -> RegexAst {
    RegexAst::Literal(text.into())
}

const ANY_TEXT: &str = "(?s:.*)";

pub fn any_text() -> RegexAst {
    regex(ANY_TEXT)
}

pub fn is_any_text(regex: &RegexAst) -> bool {
    matches!(regex, RegexAst::Regex(source) if source == ANY_TEXT)
}

pub fn concat(parts: impl IntoIterator<Item = RegexAst>) -> RegexAst {
    let parts = Vec::from_iter(parts);
    if parts.iter().any(is_nothing) { RegexAst::NoMatch } else { RegexAst::Concat(parts) }
}

pub fn either(choices: impl IntoIterator<Item = RegexAst>) -> RegexAst {
    let mut choices = Vec::from_iter(choices.into_iter().filter(|choice| !is_nothing(choice)));
    match choices.len() {
        0 | 1 => choices.pop().unwrap_or(RegexAst::NoMatch),
        _ => RegexAst::Or(choices),
    }
}

pub fn all(parts: impl IntoIterator<Item = RegexAst>) -> RegexAst {
    let mut parts = Vec::from_iter(parts);
    if parts.len() == 1 { parts.remove(0) } else { RegexAst::And(parts) }
}

/// It also matches bytes that are no text, so it belongs in an `all`.
pub fn not(regex: RegexAst) -> RegexAst {
    RegexAst::Not(regex.into())
}

pub fn repeat(item: RegexAst, least: u32, most: Option<u32>) -> RegexAst {
    RegexAst::Repeat(item.into(), least, most.unwrap_or(u32::MAX))
}

/// The same texts as JSON strings. `\u` is only for control characters.
pub fn quoted(regex: RegexAst) -> RegexAst {
    RegexAst::JsonQuote(regex.into(), JsonQuoteOptions::regular())
}

/// The JSON strings of `wanted` that aren't those of `banned`. The opening quote stands alone, so
/// that llguidance's search for first bytes stops there.
pub fn quoted_except(wanted: RegexAst, banned: RegexAst) -> RegexAst {
    let rest = |regex: RegexAst| {
        let options = JsonQuoteOptions { raw_mode: true, ..JsonQuoteOptions::regular() };
        concat([RegexAst::JsonQuote(regex.into(), options), literal("\"")])
    };
    match is_nothing(&banned) {
        true => quoted(wanted),
        false => concat([literal("\""), all([rest(wanted), not(rest(banned))])]),
    }
}

/// As `concat` and `either` write it. Other forms of nothing take `matches_something`.
pub fn is_nothing(regex: &RegexAst) -> bool {
    matches!(regex, RegexAst::NoMatch)
}

/// `None` if that is too hard to tell.
pub fn matches_something(regex: &RegexAst) -> Option<bool> {
    let mut builder = PREBUILT.builder.clone();
    let expression = builder.mk(regex).ok()?;
    if builder.exprset().is_positive(expression) {
        return Some(true);
    }
    Some(!builder.into_regex_limited(expression, FUEL).ok()?.always_empty())
}
