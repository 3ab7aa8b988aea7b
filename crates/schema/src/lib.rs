//! Holds a generation to a JSON Schema. A plugin passes its calls on to a [`Guide`].
//!
//! A schema is read into a `document` of nodes. Its keywords narrow `shape`s, which become
//! `layout`s and then a `grammar` for the mask. What a grammar can't say is left to the `review`.

mod document;
mod grammar;
mod layout;
mod number;
mod prebuilt;
mod regex;
mod review;
mod shape;
mod text;

use document::{Document, Term, Terms};
use grammar::Writer;
use layout::Layouts;
use logitbox_constraint::Constraint;
use logitbox_sdk::prelude::*;
use prebuilt::PREBUILT;
use review::{Judge, Review, Validator};
use shape::{MOST_WEIGHT, Shapes};

pub struct Options {
    /// Whether an object that lists properties has no others, unless its schema speaks of them.
    pub closes_objects: bool,
    /// The most tokens to keep from the client while a value is undecided.
    pub most_held: usize,
}

pub struct Guide {
    constraint: Constraint,
    /// `None` where the mask is exact.
    review: Option<Review>,
}

/// Fills the tables that every request would need, for the snapshot.
pub fn prepare() -> Result<()> {
    logitbox_constraint::prepare()?;
    std::sync::LazyLock::force(&PREBUILT);
    Validator::new(&Document::read(json!({"pattern": "a(?=b)"}))?).map(drop)
}

impl Guide {
    pub fn new(schema: Value, options: &Options) -> Result<Self> {
        let mut document = Document::read(schema)?;
        let root = document.simplified(&[Term::fitting(document.root)]);
        // If the exact grammar is too large, the second one leaves every overlap to the validator.
        for most_weight in [MOST_WEIGHT, 0] {
            let mut layouts =
                Layouts::new(Shapes::new(document, most_weight), options.closes_objects);
            let mut writer = Writer::new(&mut layouts);
            let Some(start) = writer.write(&root) else {
                document = layouts.shapes.document;
                continue;
            };
            if !writer.rules.productive()[start] {
                let impossible = writer.impossible_part(&root);
                return Err(nothing_fits(&impossible, layouts.document()));
            }
            let needs_review = writer.needs_review;
            let grammar = writer.rules.finish(start, PREBUILT.builder.clone())?;
            let constraint = Constraint::new(grammar.expect("it is productive"))?;
            let validator = needs_review.then(|| Validator::new(layouts.document())).transpose()?;
            let review = validator.map(|validator| {
                Review::new(Judge { layouts, validator, root }, options.most_held)
            });
            return Ok(Self { constraint, review });
        }
        let most = logitbox_constraint::Rules::MOST_SYMBOLS;
        Err(format!("the schema at # is too large: its grammar has over {most} symbols").into())
    }

    pub fn draft(&mut self, generated: &[Token]) -> Vec<Token> {
        self.constraint.draft(generated)
    }

    pub fn step(&mut self, generated: &[Token], logits: &mut Logits) -> Result<()> {
        self.constraint.step(generated, logits)?;
        self.review.iter_mut().for_each(|review| review.step(generated, logits));
        Ok(())
    }

    /// `generated` ends with `token`.
    pub fn accept(&mut self, generated: &[Token], token: Token) -> Result<Verdict> {
        self.review.as_mut().map_or(Ok(Verdict::Proceed), |review| review.accept(generated, token))
    }

    pub fn rewind(&mut self, generated: &[Token], removed: &[Token]) -> Result<()> {
        self.review.iter_mut().for_each(|review| review.rewind(generated, removed));
        self.constraint.rewind(generated)
    }
}

fn nothing_fits(terms: &Terms, document: &Document) -> Error {
    const ANNOTATIONS: [&str; 7] =
        ["$schema", "$defs", "definitions", "title", "description", "default", "examples"];
    let place = terms.iter().find_map(|term| document.place(term.node));
    let (place, schema) = place.unwrap_or(("#".into(), &Value::Null));
    let keywords = schema.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let keywords =
        keywords.filter(|name| !ANNOTATIONS.contains(name)).map(|name| format!("`{name}`"));
    match Vec::from_iter(keywords).join(", ") {
        none if none.is_empty() => format!("no value fits the schema at {place}").into(),
        keywords => format!("no value fits the schema at {place}, with its {keywords}").into(),
    }
}
