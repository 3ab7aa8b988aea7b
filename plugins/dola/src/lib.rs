use logitbox_sdk::prelude::*;

/// A token is plausible if it has this share of the best one's probability.
const PLAUSIBLE: f32 = 0.1;

/// DoLa: of the plausible tokens, prefers those that the model comes to believe only in its later layers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Dola {
    /// The early layers to choose from at each step: a list, or every other one of the model's
    /// `low` or `high` half.
    #[serde(default = "high")]
    layers: Layers,
    #[serde(skip)]
    early: Vec<LayerLogits>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Layers {
    Half(Half),
    List(#[schemars(length(min = 1, max = 64))] Vec<i32>),
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Half {
    Low,
    High,
}

fn high() -> Layers {
    Layers::Half(Half::High)
}

impl Plugin for Dola {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        let last = model::layer_count() - 1;
        let layers: Vec<_> = match &self.layers {
            Layers::Half(Half::Low) => (0..=last / 2).step_by(2).collect(),
            Layers::Half(Half::High) => (last / 2..last).step_by(2).collect(),
            Layers::List(list) => {
                list.iter().map(|&own| model::layer(own)).collect::<Result<_>>()?
            }
        };
        if layers.is_empty() || layers.contains(&last) {
            return Err(format!("it needs layers before the last one, {last}").into());
        }
        self.early = layers.into_iter().map(LayerLogits::watch).collect();
        Ok(())
    }

    fn step(&mut self, _: &Sequence, logits: &mut Logits) -> Result<()> {
        let early = self.early.iter().map(LayerLogits::read);
        let early = early.map(|early| (divergence(logits, &early), early));
        let (_, farthest) = early.max_by(|a, b| a.0.total_cmp(&b.0)).expect("`start` checked");
        logits.keep_from(logits.highest() + PLAUSIBLE.ln(), 1);
        // Logits differ from logprobs by a constant, which changes no probability.
        logits.combine(&farthest, |logit, early| logit - early);
        Ok(())
    }
}

/// Jensen and Shannon's: the entropy of the mean of two distributions, less the mean of their entropies.
fn divergence(one: &Logits, other: &Logits) -> f64 {
    let (first, second) = (one.softmax(), other.softmax());
    let mean = one
        .iter()
        .zip(other.iter())
        .map(|(&a, &b)| (first.probability(a) + second.probability(b)) / 2.0);
    let entropy: f64 = mean.filter(|&p| p > 1e-12).map(|p| f64::from(-p * p.ln())).sum();
    entropy - (first.entropy() + second.entropy()) / 2.0
}

export_plugin!(Dola);

#[test]
fn it_contrasts_with_the_layer_that_differs_most() -> Result<()> {
    use logitbox_sdk::testing::{Ask, Harness, use_model};

    use_model(
        |ask, _| if ask == Ask::LayerLogits(3) { vec![0.0, 1.0, 5.0] } else { vec![4.0, 2.0, 0.0] },
    );
    let mut plugin = Harness::<Dola>::start(&json!({"layers": [1, 3, -2]}), &[7])?;
    assert_eq!(*plugin.step_on(vec![4.0, 3.0, 0.0])?, [4.0, 2.0, BANNED]);
    assert!(Harness::<Dola>::start(&json!({"layers": [-1]}), &[7]).is_err());
    Ok(())
}
