use logitbox_sdk::prelude::*;

/// Draws several samples, and returns the one with the highest mean logprob. With the request's own
/// `n`, its samples are the best ones in order.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct BestOf {
    /// How many samples are drawn. They are those of the same request with this `n`.
    #[schemars(range(min = 1, max = 64))]
    n: usize,
}

impl Default for BestOf {
    fn default() -> Self {
        Self { n: 4 }
    }
}

impl Plugin for BestOf {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        if host::sample() < self.n {
            Ok(())
        } else {
            Err("the request's `n` is more than its own".into())
        }
    }
}

impl Search for BestOf {
    fn search(&mut self, root: Branch) -> Result<()> {
        let mut samples = Vec::from_iter((1..self.n).map(|_| root.fork()));
        samples.insert(0, root);
        samples.iter_mut().enumerate().for_each(|(number, sample)| sample.reseed(number));
        while !samples.iter().all(Branch::has_ended) {
            Branch::advance(&samples);
            // One that the other stages leave no token is lost. One that they turn back goes on from there.
            samples.retain_mut(|sample| {
                sample.has_ended()
                    || sample.draw().map(|drawn| sample.extend(drawn.token)).is_some()
            });
            Branch::commit_shared();
        }
        // Half of a JSON value loses to any whole one.
        let merit = |sample: &Branch| {
            let BranchState { logprob, length, is_cut_short, .. } = sample.state();
            (!is_cut_short, logprob / length as f64)
        };
        samples.sort_by(|a, b| merit(b).partial_cmp(&merit(a)).expect("no logprob is NaN"));
        samples.truncate(host::sample() + 1);
        samples.pop().map(Branch::commit).ok_or("the other stages allow no text".into())
    }
}

export_search!(BestOf);

#[test]
fn the_samples_come_in_order_of_their_logprobs() -> Result<()> {
    use logitbox_sdk::testing::{search, use_model, use_random, use_sample};

    use_model(|_, _| [0.2f32, 0.5, 0.3].map(f32::ln).into());
    for (sample, token) in [1, 2, 0].into_iter().enumerate() {
        use_sample(sample);
        use_random([0.1, 0.5, 0.9]);
        assert_eq!(search::<BestOf>(&json!({"n": 3}), &[0], 1)?, [token]);
    }
    Ok(())
}
