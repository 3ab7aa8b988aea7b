//! A guide for each tool's arguments. Most are made only when their tool is first called.

use std::sync::Arc;

use logitbox_calls::{Language, Tool};
use logitbox_schema::{Call, Guide, Options};
use logitbox_sdk::prelude::*;

/// What may be spent on tools that aren't strict. Each is well within the default limit of that call,
/// because running past one would fail the request.
const COST_OF_A_STEP: usize = 100_000;
const COST_OF_A_START: usize = 600_000;

const MOST_NAMES: usize = 2000;

pub struct Guides {
    language: Arc<Language>,
    most_held: usize,
    made: Vec<(Option<Guide>, Reach)>,
}

/// How much of a schema is enforced. A tool that isn't strict goes down this list until one works.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    Readable,
    Names,
    Syntax,
}

impl Guides {
    pub fn new(language: Arc<Language>, most_held: usize) -> Result<Self> {
        let mut guides = Self { language: Arc::clone(&language), most_held, made: Vec::new() };
        let mut left = COST_OF_A_START;
        for (index, Tool { parameters, strict, .. }) in language.setup.tools.iter().enumerate() {
            let (reach, is_due) = match cost(parameters) {
                _ if *strict => (Reach::All, true),
                0..=COST_OF_A_STEP => (Reach::Readable, false),
                cost if cost <= left => {
                    left -= cost;
                    (Reach::Readable, true)
                }
                _ => (Reach::Names, false),
            };
            guides.made.push((None, reach));
            if is_due {
                guides.of(index)?;
            }
        }
        Ok(guides)
    }

    pub fn is_strict(&self, tool: usize) -> bool {
        self.made[tool].1 == Reach::All
    }

    pub fn of(&mut self, tool: usize) -> Result<&mut Guide> {
        while self.made[tool].0.is_none() {
            match self.make(tool) {
                Ok(guide) => self.made[tool].0 = Some(guide),
                Err(error) => self.loosen(tool, error)?,
            }
        }
        Ok(self.made[tool].0.as_mut().expect("the loop made it"))
    }

    /// Drops a guide that has failed, for one that asks less. The error stands if there is none.
    pub fn loosen(&mut self, tool: usize, error: Error) -> Result<()> {
        let reach = match self.made[tool].1 {
            Reach::Readable => Reach::Names,
            Reach::Names => Reach::Syntax,
            Reach::All | Reach::Syntax => return Err(self.blame(tool, &error)),
        };
        self.made[tool] = (None, reach);
        Ok(())
    }

    pub fn blame(&self, tool: usize, error: &Error) -> Error {
        format!("the tool `{}`: {}", self.language.setup.tools[tool].name, error.message()).into()
    }

    fn make(&self, tool: usize) -> Result<Guide> {
        let (parameters, reach) = (&self.language.setup.tools[tool].parameters, self.made[tool].1);
        let schema = match reach {
            Reach::All | Reach::Readable => parameters.clone(),
            Reach::Names => {
                let listed =
                    parameters["properties"].as_object().filter(|all| all.len() <= MOST_NAMES);
                let listed = listed.ok_or("its arguments can't be listed")?;
                let names = Value::from_iter(listed.keys().map(|name| (name, true)));
                json!({"properties": names, "required": parameters["required"]})
            }
            Reach::Syntax => json!({"additionalProperties": true}),
        };
        let options = Options {
            closes_objects: true,
            most_held: self.most_held,
            call: Some(Call { language: &self.language, tool }),
            is_lenient: reach != Reach::All,
        };
        Guide::new(schema, &options)
    }
}

/// About the most microseconds that making a guide can take.
fn cost(schema: &Value) -> usize {
    let own = |(keyword, value): (&String, &Value)| match keyword.as_str() {
        "pattern" => 1500,
        "patternProperties" => 1500 * value.as_object().map_or(0, |patterns| patterns.len()),
        "oneOf" => 1000 * value.as_array().map_or(0, Vec::len),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => 100,
        _ => 0,
    };
    5 + match schema {
        Value::Array(items) => items.iter().map(cost).sum(),
        Value::Object(members) => members.iter().map(|member| own(member) + cost(member.1)).sum(),
        _ => 0,
    }
}
