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
        let mut particles = resample(vec![(root, 0.0)], self.particles);
        while !particles.iter().all(|(branch, _)| branch.has_ended()) {
            particles = step(particles);
            let weights = weights(&particles);
            let effective_size = 1.0 / weights.iter().map(|weight| weight * weight).sum::<f64>();
            if effective_size < self.particles as f64 / 2.0 {
                particles = resample(particles, self.particles);
            }
            Branch::commit_shared();
        }
        let result = resample(particles, 1).pop();
        result.map(|(branch, _)| branch.commit()).ok_or("the other stages allow no text".into())
    }
}

/// Each draws a token, and its weight gains the mass that the other stages allowed.
fn step(particles: Vec<Particle>) -> Vec<Particle> {
    Branch::advance(particles.iter().map(|(branch, _)| branch));
    let (mut valid, mut invalid) = (Vec::new(), Vec::new());
    for (mut branch, mut weight) in particles {
        let mut stands = true;
        if !branch.has_ended() {
            let Some(drawn) = branch.draw_with(host::random()) else { continue };
            weight += branch.allowed_mass();
            stands = branch.extend(drawn.token);
        }
        let is_valid = stands && !branch.state().is_cut_short;
        if is_valid { &mut valid } else { &mut invalid }.push((branch, weight));
    }
    // These have no weight, unless they are all that is left.
    if valid.is_empty() { invalid } else { valid }
}

/// They add up to 1.
fn weights(particles: &[Particle]) -> Vec<f64> {
    let highest = particles.iter().map(|(_, weight)| *weight).fold(f64::MIN, f64::max);
    let weights = particles.iter().map(|(_, weight)| (weight - highest).exp());
    let total: f64 = weights.clone().sum();
    weights.map(|weight| weight / total).collect()
}

/// Systematic resampling: `count` evenly spaced points fall on the weights, laid end to end.
fn resample(particles: Vec<Particle>, count: usize) -> Vec<Particle> {
    let (offset, weights, last) = (host::random(), weights(&particles), particles.len());
    let (mut copies, mut end) = (Vec::new(), 0.0);
    for (number, ((branch, _), weight)) in (1..).zip(particles.into_iter().zip(weights)) {
        end += weight * count as f64;
        let due = if number == last { count } else { ((end - offset).ceil() as usize).min(count) };
        copies.extend((copies.len() + 1..due).map(|_| (branch.fork(), 0.0)));
        copies.extend((copies.len() < due).then_some((branch, 0.0)));
    }
    copies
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
