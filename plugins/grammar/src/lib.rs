mod gbnf;
mod lark;

use logitbox_constraint::Constraint;
use logitbox_constraint::llguidance::api::TopLevelGrammar;
use logitbox_sdk::prelude::*;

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
    constraint: Option<Constraint>,
}

impl Grammar {
    fn constraint(&mut self) -> &mut Constraint {
        self.constraint.as_mut().expect("`start` made it")
    }
}

impl Plugin for Grammar {
    fn prepare() -> Result<()> {
        logitbox_constraint::prepare()
    }

    fn start(&mut self, _: &Sequence) -> Result<()> {
        let grammar = match (&self.regex, &self.choice, &self.lark, &self.gbnf) {
            (Some(regex), None, None, None) => TopLevelGrammar::from_regex(regex),
            (None, Some(texts), None, None) => TopLevelGrammar::from_lark(lark::of_choice(texts)),
            (None, None, Some(text), None) => {
                TopLevelGrammar::from_lark(lark::checked(without_bom(text))?)
            }
            (None, None, None, Some(text)) => {
                TopLevelGrammar::from_lark(lark::of_gbnf(&gbnf::parse(without_bom(text))?)?)
            }
            _ => return Err("give exactly one of `regex`, `choice`, `lark` and `gbnf`".into()),
        };
        self.constraint = Some(Constraint::new(grammar)?);
        Ok(())
    }

    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        self.constraint().draft(sequence)
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        self.constraint().step(sequence, logits)
    }

    fn rewind(&mut self, sequence: &Sequence, _: &[Token]) -> Result<()> {
        self.constraint().rewind(sequence)
    }
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

export_plugin!(Grammar);
