use logitbox_sdk::prelude::*;

/// Keeps the model from ending before it has said something.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MinTokens {
    /// How many tokens must come first.
    #[serde(default = "one")]
    count: usize,
    /// Tokens that would end it too, beside the model's end tokens.
    #[serde(default)]
    stop_tokens: Vec<Token>,
}

fn one() -> usize {
    1
}

impl Plugin for MinTokens {
    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        if sequence.generated().len() < self.count {
            logits.ban(vocab::end_tokens());
            logits.ban(self.stop_tokens.iter().filter(|token| vocab::tokens().contains(token)));
        }
        Ok(())
    }
}

export_plugin!(MinTokens);

#[test]
fn a_rewind_brings_the_ban_back() -> Result<()> {
    use logitbox_sdk::testing::{END, Harness};

    let mut plugin = Harness::<MinTokens>::start(&json!({}), &[7])?;
    assert!(plugin.step()?.is_banned(END));
    plugin.accept(8)?;
    assert!(!plugin.step()?.is_banned(END));
    plugin.rewind(1)?;
    assert!(plugin.step()?.is_banned(END));
    Ok(())
}
