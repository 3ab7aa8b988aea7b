use std::sync::OnceLock;

use logitbox_sdk::prelude::*;

/// The tokens that have text, in the order of that text.
static BY_TEXT: OnceLock<Vec<(Vec<u8>, Token)>> = OnceLock::new();

/// Token healing: lets the model choose the prompt's last token again, among those that begin with
/// its text. A prompt that ends in a space or in half a word then goes on as the model knows it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Heal {
    /// For the first step. Empty if there is nothing to heal.
    #[serde(skip)]
    allowed: Vec<Token>,
}

impl Plugin for Heal {
    fn prepare() -> Result<()> {
        let mut all = Vec::from_iter(vocab::tokens().map(|token| (vocab::text(token), token)));
        all.sort();
        BY_TEXT.get_or_init(|| all);
        Ok(())
    }

    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        // The model needs one token to begin with, and a control token has no text to go on from.
        let [_, .., last] = sequence.prompt() else { return Ok(()) };
        let (stem, all) = (vocab::text(*last), BY_TEXT.get().expect("`prepare` filled it"));
        if !stem.is_empty() {
            let later = &all[all.partition_point(|(text, _)| *text < stem)..];
            let longer = later.iter().take_while(|(text, _)| text.starts_with(&stem));
            self.allowed = longer.map(|&(_, token)| token).collect();
            model::take_back(1);
        }
        Ok(())
    }

    fn step(&mut self, sequence: &Sequence, logits: &mut Logits) -> Result<()> {
        if sequence.generated().is_empty() && !self.allowed.is_empty() {
            logits.keep_only(&self.allowed);
        }
        Ok(())
    }
}

export_plugin!(Heal);

#[test]
fn the_first_token_begins_with_the_prompts_last() -> Result<()> {
    use logitbox_sdk::testing::{END, Harness, declared, use_words};

    let [scheme, _] = use_words(["://", "x:"]);
    let mut plugin = Harness::<Heal>::start(&json!({}), &vocab::tokenize("http:")?)?;
    assert_eq!(declared().taken_back, 1);
    assert_eq!(plugin.step()?.tokens_where(|_| true), [b':'.into(), scheme]);
    plugin.accept(scheme)?;
    assert_eq!(plugin.step()?.count(), vocab::size());
    Harness::<Heal>::start(&json!({}), &[7, END])?;
    assert_eq!(declared().taken_back, 0);
    Ok(())
}
