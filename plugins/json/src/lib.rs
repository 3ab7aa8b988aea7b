mod logic;
mod rewrite;
mod schema;

use logitbox_constraint::Constraint;
use logitbox_constraint::llguidance::JsonCompileOptions;
use logitbox_constraint::llguidance::api::TopLevelGrammar;
use logitbox_sdk::prelude::*;

/// Allows only JSON that fits a schema, and then only an end token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Json {
    /// A JSON Schema. Absent: any object.
    #[serde(default = "any_object")]
    #[schemars(extend("type" = ["object", "boolean"]))]
    schema: Value,
    #[serde(skip)]
    constraint: Option<Constraint>,
}

fn any_object() -> Value {
    json!({"type": "object"})
}

fn compile(mut schema: Value) -> Result<Constraint> {
    schema::make_enforceable(&mut schema)?;
    // One fixed layout: with free whitespace a model can stall in it forever.
    let layout = JsonCompileOptions {
        whitespace_flexible: false,
        item_separator: ", ".into(),
        key_separator: ": ".into(),
        // With `\u`, a property's name would have a second spelling, which escapes its rules.
        json_allowed_escapes: Some("nrbtf\\\"".into()),
        ..JsonCompileOptions::default()
    };
    layout.apply_to(&mut schema);
    Constraint::new(TopLevelGrammar::from_json_schema(schema))
}

impl Json {
    fn constraint(&mut self) -> &mut Constraint {
        self.constraint.as_mut().expect("`start` made it")
    }
}

impl Plugin for Json {
    fn prepare() -> Result<()> {
        logitbox_constraint::prepare()
    }

    fn start(&mut self, _: &Sequence) -> Result<()> {
        let schema = match self.schema.take() {
            Value::Bool(true) => json!({}),
            Value::Object(members) => Value::Object(members),
            _ => return Err("no value fits this schema".into()),
        };
        // A rewrite moves what a `$ref` may point to, so it is only the second choice.
        let constraint =
            compile(schema.clone()).or_else(|refusal| match rewrite::rewritten(&schema) {
                same if same == schema => Err(refusal),
                other => compile(other),
            });
        self.constraint = Some(constraint?);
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

export_plugin!(Json);

#[cfg(test)]
mod tests {
    use logitbox_sdk::testing::{END, Harness};

    use super::*;

    fn allowed(plugin: &mut Harness<Json>) -> Result<Vec<Token>> {
        Ok(plugin.step()?.candidates().map(|(token, _)| token).collect())
    }

    #[test]
    fn a_rewind_from_past_the_end_reopens_the_value() -> Result<()> {
        let mut plugin = Harness::<Json>::start(&json!({"schema": {"type": "boolean"}}), &[])?;
        let at_start = allowed(&mut plugin)?;
        assert_eq!(at_start, vocab::tokenize("ft")?);
        for token in vocab::tokenize("true")? {
            plugin.accept(token)?;
        }
        assert_eq!(allowed(&mut plugin)?, [END]);
        plugin.accept(END)?;
        plugin.rewind(1)?;
        assert_eq!(allowed(&mut plugin)?, [END]);
        plugin.rewind(4)?;
        assert_eq!(allowed(&mut plugin)?, at_start);
        Ok(())
    }
}
