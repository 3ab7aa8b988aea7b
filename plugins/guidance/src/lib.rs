use logitbox_sdk::prelude::*;

/// Classifier-free guidance: pushes the model away from what it would write after another prompt.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Guidance {
    /// A raw prompt to steer away from. Empty stands for the last token of the request's own.
    negative_prompt: String,
    /// 1 changes nothing, 0 follows the negative prompt alone, and more than 1 pushes away from it.
    #[schemars(range(min = -100, max = 100))]
    scale: f32,
    #[serde(skip)]
    negative: Companion,
}

impl Default for Guidance {
    fn default() -> Self {
        Self { negative_prompt: String::new(), scale: 1.5, negative: Companion::default() }
    }
}

impl Plugin for Guidance {
    fn start(&mut self, sequence: &Sequence) -> Result<()> {
        let prompt = sequence.prompt();
        self.negative = match self.negative_prompt.as_str() {
            "" => Companion::after_tokens(None, &prompt[prompt.len() - 1..]),
            text => Companion::after_text(None, text),
        };
        Ok(())
    }

    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let (negative, scale) = (self.negative.logits(), self.scale);
        // Logits differ from logprobs by a constant, which changes no probability.
        logits.combine(&negative, |logit, negative| negative + scale * (logit - negative));
        Ok(())
    }
}

export_plugin!(Guidance);

#[test]
fn it_moves_away_from_the_negative_context_which_follows_rewinds() -> Result<()> {
    use logitbox_sdk::testing::{Harness, use_model};

    use_model(|_, tokens| vec![tokens.len() as f32, 0.0, 0.0]);
    let params = json!({"negative_prompt": "no", "scale": 3});
    let mut plugin = Harness::<Guidance>::start(&params, &[7])?;
    plugin.accept(1)?;
    assert_eq!(*plugin.step_on(vec![1.0, 1.0, BANNED])?, [-3.0, 3.0, BANNED]);
    plugin.rewind(1)?;
    assert_eq!(*plugin.step_on(vec![1.0, 1.0, BANNED])?, [-1.0, 3.0, BANNED]);
    Ok(())
}
