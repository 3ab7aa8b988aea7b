//! A `pattern` or a `format`, as a regular expression that a mask can follow.

use std::cell::{OnceCell, RefCell};

use fancy_regex::{Assertion, Expr, LookAround};
use logitbox_constraint::llguidance::derivre::{Regex, RegexBuilder};
use logitbox_sdk::prelude::*;

use super::formats;
use crate::regex::*;
use crate::shape::Check;

/// What follows a choice is written out once for each branch with an assertion, which multiplies.
const MOST_COPIES: usize = 64;

pub struct Pattern {
    /// The keyword, for the validator.
    pub source: Value,
    /// The texts that fit, and more of them unless `check` is `None`.
    pub texts: RegexAst,
    pub check: Check,
    /// True only if it is plain to see that `texts` matches something.
    pub has_texts: bool,
    matcher: OnceCell<Option<RefCell<Regex>>>,
}

impl Pattern {
    pub fn of_format(name: &str) -> Option<Self> {
        let (texts, check) = formats::lookup(name)?;
        let source = json!({"format": name});
        Some(Self { source, texts, check, has_texts: true, matcher: OnceCell::new() })
    }

    pub fn of_regex(source: &str) -> Result<Self, String> {
        let start = format!("{source:.80}");
        let refusal = |why| format!("has {start:?}, which is not a regular expression: {why}");
        let translated = jsonschema_regex::to_rust_regex(source);
        let tree = Expr::parse_tree(translated.as_deref().unwrap_or(source));
        let tree = tree.map_err(|why| refusal(why.to_string()))?.expr;
        let mut writer = Writer { is_exact: true, copies: 0, groups: groups(&tree) };
        let texts = writer.search(&tree);
        // The parser leaves what is inside a class to this one.
        let mut builder = RegexBuilder::new();
        let built = builder.mk(&texts).map_err(|why| refusal(why.to_string()))?;
        let (source, has_texts) =
            (json!({"pattern": source}), builder.exprset().is_positive(built));
        let check = if writer.is_exact { Check::None } else { Check::Whole };
        Ok(Self { source, texts, check, has_texts, matcher: OnceCell::new() })
    }

    /// `None` if only the validator can tell.
    pub fn matches(&self, text: &str) -> Option<bool> {
        let matcher = self.matcher.get_or_init(|| {
            let mut builder = RegexBuilder::new();
            let expression = builder.mk(&self.texts).ok()?;
            builder.into_regex_limited(expression, 1_000_000).ok().map(RefCell::new)
        });
        let may_match = matcher.as_ref()?.borrow_mut().is_match(text);
        (!may_match || !self.check.applies_to(text.as_bytes())).then_some(may_match)
    }
}

/// Whether any of the text lies before a point in a match.
#[derive(Clone, Copy, PartialEq)]
enum Before {
    Nothing,
    Something,
    Unknown,
}

/// A look-ahead is a second demand on the rest of the text, so each part is written with that rest.
/// What has no such form is left out, which lets more texts through.
struct Writer<'a> {
    is_exact: bool,
    copies: usize,
    groups: Vec<&'a Expr>,
}

impl Writer<'_> {
    /// The texts in which `expression` matches somewhere.
    fn search(&mut self, expression: &Expr) -> RegexAst {
        let at_start = |writer: &mut Self| writer.then(expression, any_text(), Before::Nothing);
        if !contains(expression, &|part| *part == Expr::Assertion(Assertion::StartText)) {
            return concat([any_text(), at_start(self)]);
        }
        let later = self.then(expression, any_text(), Before::Something);
        either([at_start(self), concat([regex("(?s:.+)"), later])])
    }

    /// The texts that begin with a match of `expression`, and go on as `rest`.
    fn then(&mut self, expression: &Expr, rest: RegexAst, before: Before) -> RegexAst {
        match expression {
            _ if is_nothing(&rest) => rest,
            _ if is_plain(expression) => concat([plain(expression), rest]),
            Expr::Group(inner) => self.then(inner, rest, before),
            Expr::Concat(parts) => self.sequence(parts, rest, before),
            Expr::Alt(branches) if self.may_copy(branches.len()) => {
                either(branches.iter().map(|branch| self.then(branch, rest.clone(), before)))
            }
            Expr::Repeat { child, lo: 0, hi: 1, .. } if self.may_copy(2) => {
                either([rest.clone(), self.then(child, rest, before)])
            }
            Expr::Assertion(Assertion::StartText) if before == Before::Nothing => rest,
            Expr::Assertion(Assertion::StartText) if before == Before::Something => {
                RegexAst::NoMatch
            }
            Expr::Assertion(Assertion::EndText) if is_any_text(&rest) => RegexAst::EmptyString,
            Expr::Assertion(Assertion::EndText) => all([rest, RegexAst::EmptyString]),
            Expr::LookAround(inner, LookAround::LookAhead) => {
                all([rest, self.then(inner, any_text(), before)])
            }
            Expr::LookAround(inner, LookAround::LookAheadNeg) => {
                let was_exact = std::mem::replace(&mut self.is_exact, true);
                let banned = self.then(inner, any_text(), before);
                // To ban more than the pattern does would lose texts that fit.
                let texts = if self.is_exact { all([rest, not(banned)]) } else { rest };
                self.is_exact &= was_exact;
                texts
            }
            _ => {
                self.is_exact = false;
                concat([widened(expression, &self.groups), rest])
            }
        }
    }

    fn sequence(&mut self, parts: &[Expr], mut rest: RegexAst, first: Before) -> RegexAst {
        let mut before = first;
        let pieces = parts.chunk_by(|one, next| is_plain(one) && is_plain(next)).map(|piece| {
            let own = before;
            before = piece.iter().fold(before, after);
            (piece, own)
        });
        for (piece, before) in Vec::from_iter(pieces).into_iter().rev() {
            rest = match piece {
                [one] => self.then(one, rest, before),
                _ => concat([plain(&Expr::Concat(piece.to_vec())), rest]),
            };
        }
        rest
    }

    fn may_copy(&mut self, count: usize) -> bool {
        self.copies += count;
        self.copies <= MOST_COPIES
    }
}

fn after(before: Before, part: &Expr) -> Before {
    match part {
        Expr::Assertion(_) | Expr::LookAround(..) | Expr::Empty => before,
        Expr::Literal { .. } | Expr::Any { .. } | Expr::Delegate { .. } => Before::Something,
        _ if before == Before::Something => before,
        _ => Before::Unknown,
    }
}

fn contains(expression: &Expr, test: &impl Fn(&Expr) -> bool) -> bool {
    test(expression) || expression.children_iter().any(|child| contains(child, test))
}

/// Whether it only consumes characters.
fn is_plain(expression: &Expr) -> bool {
    use Expr::{Alt, Any, Concat, Delegate, Empty, Group, Literal, Repeat};
    !contains(expression, &|part| {
        !matches!(
            part,
            Empty
                | Any { .. }
                | Literal { .. }
                | Delegate { .. }
                | Concat(_)
                | Alt(_)
                | Group(_)
                | Repeat { .. }
        )
    })
}

fn plain(expression: &Expr) -> RegexAst {
    let mut source = String::new();
    expression.to_str(&mut source, 0);
    RegexAst::Regex(source)
}

/// In the order of their numbers.
fn groups(expression: &Expr) -> Vec<&Expr> {
    let own = matches!(expression, Expr::Group(_)).then_some(expression);
    own.into_iter().chain(expression.children_iter().flat_map(groups)).collect()
}

/// All that it could consume if every assertion held, and a backreference matched like its group.
fn widened(expression: &Expr, groups: &[&Expr]) -> RegexAst {
    let inside = |part: &Expr| widened(part, groups);
    match expression {
        _ if is_plain(expression) => plain(expression),
        Expr::Assertion(_) | Expr::LookAround(..) => RegexAst::EmptyString,
        Expr::Concat(parts) => concat(parts.iter().map(inside)),
        Expr::Alt(branches) => either(branches.iter().map(inside)),
        Expr::Group(inner) => inside(inner),
        Expr::AtomicGroup(inner) => inside(inner),
        // Without the groups, since one may refer to itself.
        &Expr::Backref { group, casei: false } if (1..=groups.len()).contains(&group) => {
            widened(groups[group - 1], &[])
        }
        Expr::Repeat { child, lo, hi, .. } => {
            repeat(inside(child), u32::try_from(*lo).unwrap_or(0), u32::try_from(*hi).ok())
        }
        _ => any_text(),
    }
}
