use logitbox_sdk::prelude::*;

/// Contrastive decoding: of the plausible tokens, prefers those that a smaller model expects less.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Contrast {
    /// A smaller model with the same vocabulary.
    model: String,
    /// A token is plausible if it has this share of the best one's probability.
    #[serde(default = "a_tenth")]
    #[schemars(range(min = 0, max = 1))]
    alpha: f32,
    #[serde(skip)]
    amateur: Companion,
}

fn a_tenth() -> f32 {
    0.1
}

impl Plugin for Contrast {
    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        self.amateur = Companion::after_tokens(Some(&self.model), sequence.prompt());
        Ok(())
    }

    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        logits.keep_from(logits.highest() + self.alpha.ln(), 1);
        // Logits differ from logprobs by a constant, which changes no probability.
        logits.combine(&self.amateur.logits(), |logit, amateur| logit - amateur);
        Ok(())
    }
}

export_plugin!(Contrast);

#[test]
fn an_implausible_token_is_banned_however_little_the_small_model_expects_it() -> Result<()> {
    use logitbox_sdk::testing::{Harness, use_model};

    use_model(|_, _| vec![5.0, 1.0, -50.0]);
    let mut plugin = Harness::<Contrast>::start(&json!({"model": "small"}), &[7])?;
    assert_eq!(*plugin.step_on(vec![4.0, 3.0, 1.0])?, [-1.0, 2.0, BANNED]);
    Ok(())
}
