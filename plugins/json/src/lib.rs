mod factory;
mod schema;

use llguidance::api::TopLevelGrammar;
use llguidance::{JsonCompileOptions, Matcher};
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
    matcher: Option<Matcher>,
}

fn any_object() -> Value {
    json!({"type": "object"})
}

/// llguidance's message, in words that fit this plugin.
fn explain(error: impl std::fmt::Display) -> Error {
    let message = format!("{error:#}");
    match message.split("<non-verbose/>").next().unwrap_or_default().trim() {
        text if text.contains("coerce_one_of") => "the branches of a `oneOf` overlap; use `anyOf`",
        text if text.contains("NoExtensionBias") => "no token can continue a value of this schema",
        text => text,
    }
    .into()
}

impl Json {
    fn matcher(&mut self) -> &mut Matcher {
        self.matcher.as_mut().expect("`start` made it")
    }
}

impl Plugin for Json {
    fn prepare() -> Result<()> {
        factory::prepare()
    }

    fn start(&mut self, _: &Sequence) -> Result<()> {
        let mut schema = match self.schema.take() {
            Value::Bool(true) => json!({}),
            Value::Object(members) => Value::Object(members),
            _ => return Err("no value fits this schema".into()),
        };
        schema::make_enforceable(&mut schema)?;
        // One fixed layout: with free whitespace a model can stall in it forever.
        let layout = JsonCompileOptions {
            whitespace_flexible: false,
            item_separator: ", ".into(),
            key_separator: ": ".into(),
            ..JsonCompileOptions::default()
        };
        layout.apply_to(&mut schema);
        let parser = factory::get()
            .create_parser(TopLevelGrammar::from_json_schema(schema))
            .map_err(explain)?;
        let mut matcher = Matcher::new(Ok(parser));
        // A warning means that a part of the schema would not be enforced.
        if let Some(warning) = matcher.grammar_warnings().first() {
            return Err(warning.into());
        }
        // Some faults show only in the first mask, and the client must hear of them before a stream.
        matcher.compute_mask_or_eos().map_err(explain)?;
        self.matcher = Some(matcher);
        Ok(())
    }

    fn draft(&mut self, _: &Sequence) -> Vec<Token> {
        if self.matcher().is_stopped() {
            return Vec::new();
        }
        let mut guess = self.matcher().compute_ff_tokens();
        // The end of the forced text may join what follows it, so its tokens are only likely.
        let certain = guess.iter().map(|&token| vocab::bytes(token).len()).sum();
        let forced = self.matcher().compute_ff_bytes();
        guess.extend(factory::get().tok_env().tokenize_bytes(forced.get(certain..).unwrap_or(&[])));
        guess
    }

    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        logits.mask(self.matcher().compute_mask_or_eos().map_err(explain)?.as_slice());
        Ok(())
    }

    fn accept(&mut self, _: &Sequence, token: Token) -> Result<Verdict> {
        // A finished matcher takes no more tokens, so it never sees an end token.
        if !vocab::end_tokens().contains(&token) {
            self.matcher().consume_token(token).map_err(explain)?;
        }
        Ok(Verdict::Proceed)
    }

    fn rewind(&mut self, _: &Sequence, removed: &[Token]) -> Result<()> {
        let ends = vocab::end_tokens();
        let consumed = removed.iter().filter(|token| !ends.contains(token));
        self.matcher().rollback(consumed.count())?;
        self.matcher().invalidate_bias_cache();
        Ok(())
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
