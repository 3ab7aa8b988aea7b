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

use document::{Document, NOTHING, Term, Terms};
pub use grammar::Call;
use grammar::Writer;
use layout::Layouts;
use logitbox_constraint::Constraint;
use logitbox_constraint::llguidance::api::GrammarInit;
use logitbox_sdk::prelude::*;
use prebuilt::PREBUILT;
use review::{Judge, Review, Validator};
use shape::{FUEL_IN_A_STEP, MOST_WEIGHT, Shapes};

/// How many values that nothing fits may be freed of their schemas.
const MOST_FREED: usize = 8;

pub struct Options<'a> {
    /// Whether an object that lists properties has no others, unless its schema speaks of them.
    pub closes_objects: bool,
    /// The most tokens to keep from the client while a value is undecided.
    pub most_held: usize,
    /// The text is then this call from its name on, and the schema is that of its arguments.
    pub call: Option<Call<'a>>,
    /// Whether to leave out what can't be enforced, and to work no longer than a step may take.
    pub is_lenient: bool,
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
    Validator::new(&Document::read(json!({"pattern": "a(?=b)"}), false)?).map(drop)
}

impl Guide {
    pub fn new(schema: Value, options: &Options) -> Result<Self> {
        let mut document = Document::read(schema, options.is_lenient)?;
        let (mut most_weight, mut freed) = (MOST_WEIGHT, 0);
        loop {
            let root = document.simplified(&[Term::fitting(document.root)]);
            let mut layouts =
                Layouts::new(Shapes::new(document, most_weight), options.closes_objects);
            if options.is_lenient {
                layouts.shapes.fuel = FUEL_IN_A_STEP;
            }
            let mut writer = Writer::new(&mut layouts, options.call);
            let Some(start) = writer.write(&root) else {
                if most_weight == 0 {
                    let most = logitbox_constraint::Rules::MOST_SYMBOLS;
                    return Err(format!(
                        "the schema at # is too large: its grammar has over {most} symbols"
                    )
                    .into());
                }
                // The next grammar leaves every overlap to the validator.
                (document, most_weight) = (layouts.shapes.document, 0);
                continue;
            };
            if writer.rules.productive()[start] {
                let needs_review = writer.needs_review;
                let grammar = writer.rules.finish(start, PREBUILT.builder.clone())?;
                let judged = needs_review.then_some((layouts, root));
                return Self::of(grammar.expect("it is productive"), judged, options);
            }
            let impossible = writer.impossible_part(&root);
            (document, freed) = (layouts.shapes.document, freed + 1);
            let is_fixed = impossible == root || impossible.iter().any(|term| term.node <= NOTHING);
            if !options.is_lenient || is_fixed || freed > MOST_FREED {
                return Err(nothing_fits(&impossible, &document));
            }
            impossible.iter().for_each(|term| document.nodes[term.node].keywords = [].into());
        }
    }

    fn of(
        grammar: GrammarInit,
        judged: Option<(Layouts, Terms)>,
        options: &Options,
    ) -> Result<Self> {
        let constraint = match options.call {
            Some(_) => Constraint::in_any_tokens(grammar)?,
            None => Constraint::new(grammar)?,
        };
        let is_json = options.call.is_none_or(|call| call.strings().is_none());
        let review = judged.map(|(layouts, root)| -> Result<_> {
            let validator = Validator::new(layouts.document())?;
            Ok(Review::new(Judge { layouts, validator, root }, options.most_held, is_json))
        });
        let review = match review.transpose() {
            Err(_) if options.is_lenient => None,
            built => built?,
        };
        Ok(Self { constraint, review })
    }

    /// For another text with the same schema.
    pub fn restart(&mut self) {
        self.constraint.restart();
        self.review = self.review.take().map(Review::restarted);
    }

    /// From here on only the mask holds.
    pub fn end_review(&mut self) {
        self.review = None;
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
        let Some(review) = &mut self.review else {
            return Ok(Verdict::Proceed);
        };
        let text = vocab::text(token);
        review.accept(generated, token, (!text.is_empty()).then_some(&text))
    }

    /// The same for a call, where the token adds this `json` to the arguments.
    pub fn accept_as(&mut self, generated: &[Token], token: Token, json: &[u8]) -> Result<Verdict> {
        let review = self.review.as_mut();
        review.map_or(Ok(Verdict::Proceed), |review| review.accept(generated, token, Some(json)))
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
