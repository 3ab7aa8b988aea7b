use logitbox_sdk::prelude::*;

/// Samples as the model would if it knew of the request's constraints. A mask alone can't see that
/// a likely first token has only unlikely endings.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Smc {
    /// How many texts are drawn side by side. More come closer to the exact distribution.
    #[schemars(range(min = 1, max = 64))]
    particles: usize,
}

impl Default for Smc {
    fn default() -> Self {
        Self { particles: 8 }
    }
}

impl Plugin for Smc {}

/// A branch, and the logarithm of its weight.
type Particle = (Branch, f64);

impl Search for Smc {
    fn search(&mut self, root: Branch) -> Result<()> {
        Branch::advance([&root]);
        let (mut open, mut ended) = (resample(vec![(root, 0.0)], self.particles), Vec::new());
        while !open.is_empty() {
            open = step(open, &mut ended);
            // Among the open ones alone: one that has ended has paid for its end token, and they haven't.
            let count = self.particles - ended.len();
            let effective_size = 1.0 / shares(&open).0.iter().map(|own| own * own).sum::<f64>();
            if !open.is_empty() && effective_size < count as f64 / 2.0 {
                open = resample(open, count);
            }
            Branch::commit_shared();
        }
        let result = resample(ended, 1).pop();
        result.map(|(branch, _)| branch.commit()).ok_or("the other stages allow no text".into())
    }
}

/// Each draws a token, and its weight gains the mass that the other stages allowed. Returns those
/// that are still open.
fn step(particles: Vec<Particle>, ended: &mut Vec<Particle>) -> Vec<Particle> {
    Branch::advance(particles.iter().map(|(branch, _)| branch));
    let (mut valid, mut invalid) = (Vec::new(), Vec::new());
    for (mut branch, weight) in particles {
        let Some(drawn) = branch.draw_with(host::random()) else { continue };
        let weight = weight + branch.allowed_mass();
        let is_valid = branch.extend(drawn.token) && !branch.state().is_cut_short;
        if is_valid { &mut valid } else { &mut invalid }.push((branch, weight));
    }
    // One that was turned back or cut short has no weight, unless such are all that is left.
    let mut open = if valid.is_empty() && ended.is_empty() { invalid } else { valid };
    ended.extend(open.extract_if(.., |(branch, _)| branch.has_ended()));
    open
}

/// Each one's share of all weight, and the logarithm of that sum.
fn shares(particles: &[Particle]) -> (Vec<f64>, f64) {
    let highest = particles.iter().map(|(_, weight)| *weight).fold(f64::MIN, f64::max);
    let weights = particles.iter().map(|(_, weight)| (weight - highest).exp());
    let total: f64 = weights.clone().sum();
    (weights.map(|weight| weight / total).collect(), highest + total.ln())
}

/// Systematic resampling: `count` evenly spaced points fall on the weights, laid end to end.
fn resample(particles: Vec<Particle>, count: usize) -> Vec<Particle> {
    let (offset, (weights, total), last) = (host::random(), shares(&particles), particles.len());
    let (mut survivors, mut end, mut taken) = (Vec::new(), 0.0, 0);
    for (number, ((branch, _), weight)) in (1..).zip(particles.into_iter().zip(weights)) {
        end += weight * count as f64;
        let due = if number == last { count } else { ((end - offset).ceil() as usize).min(count) };
        survivors.extend((due > taken).then(|| (branch, due - taken)));
        taken = due;
    }
    // Only now that the others are gone, since each branch has a copy of every plugin.
    let copies = survivors.into_iter().flat_map(|(branch, times)| {
        Vec::from_iter((1..times).map(|_| branch.fork())).into_iter().chain([branch])
    });
    copies.map(|branch| (branch, total - (count as f64).ln())).collect()
}

export_search!(Smc);

#[test]
fn a_particle_at_a_dead_end_gives_way() -> Result<()> {
    use logitbox_sdk::testing::{search, use_model, use_random};

    use_model(|_, tokens| if tokens == [0, 0] { vec![BANNED; 2] } else { vec![0.0; 2] });
    use_random([0.5, 0.1, 0.9, 0.5, 0.1, 0.5]);
    assert_eq!(search::<Smc>(&json!({"particles": 2}), &[0], 2)?, [1, 0]);
    Ok(())
}
