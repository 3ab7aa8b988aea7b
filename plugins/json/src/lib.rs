use logitbox_schema::{Guide, Options};
use logitbox_sdk::prelude::*;

/// Allows only JSON that fits a schema, and then only an end token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Json {
    /// A JSON Schema. Absent: any object.
    #[serde(default = "any_object")]
    #[schemars(extend("type" = ["object", "boolean"]))]
    schema: Value,
    /// Whether an object that lists properties has no others, unless its schema speaks of them.
    #[serde(default)]
    close_objects: bool,
    /// The most tokens to hold while a value is undecided. It must be within the operator's `held_tokens`.
    #[serde(default = "default_held_tokens")]
    max_hold: usize,
    #[serde(skip)]
    guide: Option<Guide>,
}

fn any_object() -> Value {
    json!({"type": "object"})
}

fn default_held_tokens() -> usize {
    256
}

impl Json {
    fn guide(&mut self) -> &mut Guide {
        self.guide.as_mut().expect("`start` made it")
    }
}

impl Plugin for Json {
    fn prepare() -> Result<()> {
        logitbox_schema::prepare()
    }

    fn start(&mut self, _: &Sequence) -> Result<()> {
        let options = Options {
            closes_objects: self.close_objects,
            most_held: self.max_hold,
            call: None,
            is_lenient: false,
        };
        self.guide = Some(Guide::new(self.schema.take(), &options)?);
        Ok(())
    }

    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        self.guide().draft(sequence.generated())
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        self.guide().step(sequence.generated(), logits)
    }

    fn accept(&mut self, sequence: &Sequence, token: Token) -> Result<Verdict> {
        self.guide().accept(sequence.generated(), token)
    }

    fn rewind(&mut self, sequence: &Sequence, removed: &[Token]) -> Result<()> {
        self.guide().rewind(sequence.generated(), removed)
    }
}

export_plugin!(Json);
