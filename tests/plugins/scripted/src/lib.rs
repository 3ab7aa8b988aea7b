use logitbox_sdk::prelude::*;

/// Steers the real model through a known sequence, and then to an end token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Scripted {
    /// For each position, the tokens allowed there, in order of preference.
    steps: Vec<Vec<Token>>,
    /// The answer to each call of `accept`, in order. Then it proceeds.
    #[serde(default)]
    verdicts: Vec<Scripting>,
    /// Emit every call.
    #[serde(default)]
    trace: bool,
    /// Emit a random number in each step.
    #[serde(default)]
    random: bool,
    /// Emit what the host says of this text's tokens.
    spell: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Scripting {
    Hold(usize),
    Rewind(usize),
    Stop,
}

impl Scripted {
    fn report(&self, call: Value) -> Result<()> {
        if self.trace { host::emit(&call) } else { Ok(()) }
    }
}

impl Plugin for Scripted {
    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        self.verdicts.reverse();
        if let Some(text) = &self.spell {
            let tokens = vocab::tokenize(text)?;
            host::emit(&json!({
                "bytes": tokens.iter().flat_map(|&token| vocab::bytes(token)).collect::<Vec<_>>(),
                "control": tokens.iter().any(|&token| vocab::is_control(token)),
                "ends": vocab::end_tokens(),
                "size": vocab::size(),
            }))?;
        }
        self.report(json!({"start": sequence.prompt(), "max_tokens": sequence.max_tokens()}))
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        let ends = vocab::end_tokens();
        let allowed = self.steps.get(sequence.generated().len()).unwrap_or(&ends);
        logits.keep_only(allowed);
        for (rank, &token) in allowed.iter().enumerate() {
            logits.set(token, -1000.0 * rank as f32);
        }
        if self.random { host::emit(&host::random()) } else { Ok(()) }
    }

    fn accept(&mut self, _: &Sequence, token: Token) -> Result<Verdict> {
        self.report(json!({"accept": token}))?;
        Ok(match self.verdicts.pop() {
            Some(Scripting::Hold(count)) => Verdict::Hold(count),
            Some(Scripting::Rewind(count)) => Verdict::Rewind(count),
            Some(Scripting::Stop) => Verdict::Stop,
            None => Verdict::Proceed,
        })
    }

    fn rewind(&mut self, _: &Sequence, removed: &[Token]) -> Result<()> {
        self.report(json!({"rewind": removed}))
    }

    fn finish(&mut self, _: &Sequence, reason: FinishReason) {
        let reported = self.report(json!({"finish": format!("{reason:?}")}));
        reported.expect("a string is JSON");
    }
}

export_plugin!(Scripted);
