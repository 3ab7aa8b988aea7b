mod guides;
mod spelling;
mod watch;

use logitbox_calls::{Choice, Format, Reasoning, Setup, Tool};
use logitbox_sdk::prelude::*;
use watch::Watch;

/// Once a tool call begins, allows only a listed name and arguments that fit its schema.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Tools {
    /// Each has a `name`, and may have `parameters` and `strict`.
    tools: Vec<Tool>,
    /// How the model's family writes a call.
    #[serde(default = "default_format")]
    format: String,
    /// Whether the model may call a tool, must not, or must.
    #[serde(default)]
    choice: Choice,
    /// Whether another call may follow the first.
    #[serde(default = "yes")]
    parallel: bool,
    /// The tags `open` and `close`, and whether the reasoning `is_open`. Absent: the model doesn't reason.
    reasoning: Option<Reasoning>,
    /// Whether the answer is held to a schema. It may then begin like a call or quote one, and no call follows it.
    #[serde(default)]
    json_answer: bool,
    /// The most tokens to hold while a value is undecided. It must be within the operator's `held_tokens`.
    #[serde(default = "default_held_tokens")]
    max_hold: usize,
    #[serde(skip)]
    watch: Option<Watch>,
}

fn default_format() -> String {
    Format::DEFAULT.name.into()
}

fn yes() -> bool {
    true
}

fn default_held_tokens() -> usize {
    256
}

impl Tools {
    fn watch(&mut self) -> &mut Watch {
        self.watch.as_mut().expect("`start` made it")
    }
}

impl Plugin for Tools {
    fn prepare() -> Result<()> {
        logitbox_schema::prepare()
    }

    fn start(&mut self, _: &Sequence) -> Result<()> {
        let setup = Setup {
            tools: std::mem::take(&mut self.tools),
            format: self.format.clone(),
            choice: self.choice,
            parallel: self.parallel,
            reasoning: self.reasoning.take(),
            json_answer: self.json_answer,
        };
        self.watch = Some(Watch::new(setup, self.max_hold)?);
        Ok(())
    }

    fn draft(&mut self, sequence: &Sequence) -> Vec<Token> {
        self.watch().draft(sequence.generated())
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        self.watch().step(sequence.generated(), logits)
    }

    fn accept(&mut self, sequence: &Sequence, token: Token) -> Result<Verdict> {
        self.watch().accept(sequence.generated(), token)
    }

    fn rewind(&mut self, sequence: &Sequence, removed: &[Token]) -> Result<()> {
        self.watch().rewind(sequence.generated(), removed)
    }
}

export_plugin!(Tools);
