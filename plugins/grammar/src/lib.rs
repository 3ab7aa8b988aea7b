mod gbnf;
mod lark;
mod recursive;

use logitbox_constraint::Constraint;
use logitbox_constraint::llguidance::api::{GrammarInit, TopLevelGrammar};
use logitbox_constraint::llguidance::regex_to_lark;
use logitbox_sdk::prelude::*;
use recursive::Recursive;

/// Allows only text that matches a grammar, and an end token once it does. Give one of the params.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Grammar {
    /// A regular expression that the whole text must match, with no look-around or backreferences.
    regex: Option<String>,
    /// The texts to choose from.
    #[schemars(length(min = 1))]
    choice: Option<Vec<String>>,
    /// A grammar in llguidance's dialect of Lark, from its rule `start`.
    lark: Option<String>,
    /// A grammar in llama.cpp's GBNF, from its rule `root`.
    gbnf: Option<String>,
    #[serde(skip)]
    matcher: Option<Matcher>,
}

enum Matcher {
    Llguidance(Box<Constraint>),
    Recursive(Box<Recursive>),
}

impl Grammar {
    fn matcher(&mut self) -> &mut Matcher {
        self.matcher.as_mut().expect("`start` made it")
    }
}

impl Plugin for Grammar {
    fn prepare() -> Result<()> {
        logitbox_constraint::prepare()
    }

    fn start(&mut self, _: &Sequence) -> Result<()> {
        let grammar = match (&self.regex, &self.choice, &self.lark, &self.gbnf) {
            (Some(regex), None, None, None) => {
                TopLevelGrammar::from_regex(&with_ascii_digits(regex)?)
            }
            (None, Some(texts), None, None) => TopLevelGrammar::from_lark(lark::of_choice(texts)),
            (None, None, Some(text), None) => {
                TopLevelGrammar::from_lark(lark::checked(without_bom(text))?)
            }
            (None, None, None, Some(text)) => {
                let rules = gbnf::parse(without_bom(text))?;
                let Some(lark) = lark::of_gbnf(&rules) else {
                    self.matcher = Some(Matcher::Recursive(Recursive::new(&rules)?.into()));
                    return Ok(());
                };
                TopLevelGrammar::from_lark(lark)
            }
            _ => return Err("give exactly one of `regex`, `choice`, `lark` and `gbnf`".into()),
        };
        self.matcher =
            Some(Matcher::Llguidance(Constraint::new(GrammarInit::Serialized(grammar))?.into()));
        Ok(())
    }

    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        match self.matcher() {
            Matcher::Llguidance(constraint) => constraint.draft(sequence.generated()),
            Matcher::Recursive(recursive) => recursive.draft(sequence.generated()),
        }
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        match self.matcher() {
            Matcher::Llguidance(constraint) => constraint.step(sequence.generated(), logits),
            Matcher::Recursive(recursive) => recursive.step(sequence.generated(), logits),
        }
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        match self.matcher() {
            Matcher::Llguidance(constraint) => constraint.rewind(sequence.generated())?,
            Matcher::Recursive(recursive) => recursive.rewind(sequence.generated()),
        }
        Ok(())
    }
}

/// As in a JSON Schema's pattern. Rust's `\d` has every script's digits.
fn with_ascii_digits(regex: &str) -> Result<String> {
    // The rewrite would give a mistake such as `[+-\d]` a meaning.
    regex_syntax::ast::parse::Parser::new().parse(regex).map_err(|why| why.to_string())?;
    Ok(regex_to_lark(regex, "d"))
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

export_plugin!(Grammar);
