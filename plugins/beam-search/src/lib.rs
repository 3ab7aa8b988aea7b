use logitbox_sdk::prelude::*;

/// Follows the best few continuations at once, and returns the one with the highest mean logprob.
/// With `n`, the samples are the best ones in order.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct BeamSearch {
    /// How many continuations are followed.
    #[schemars(range(min = 1, max = 32))]
    width: usize,
    /// The sum of logprobs is divided by the length to this power. More favours longer texts.
    #[schemars(range(min = -10, max = 10))]
    length_penalty: f64,
    /// End once `width` texts are complete, even if a better one could still come.
    early_stopping: bool,
}

impl Default for BeamSearch {
    fn default() -> Self {
        Self { width: 4, length_penalty: 1.0, early_stopping: false }
    }
}

impl Plugin for BeamSearch {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        if host::sample() < self.width { Ok(()) } else { Err("`n` is more than `width`".into()) }
    }
}

impl Search for BeamSearch {
    fn search(&mut self, root: Branch) -> Result<()> {
        Branch::advance([&root]);
        // Under a constraint, all beams can fall into a loop that the greedy text would have left.
        let mut greedy = (!root.may_end()).then(|| root.fork());
        let (mut beams, mut ended) = (vec![root], Vec::new());
        while beams.first().is_some_and(|best| self.could_join(best, &ended)) {
            Branch::advance(beams.iter().chain(&greedy));
            beams = self.next_beams(beams, &mut ended);
            greedy = greedy.filter(|_| ended.is_empty()).and_then(take_best);
            ended.extend(greedy.take_if(|own| own.has_ended()));
            ended.sort_by(|a, b| {
                self.merit(b).partial_cmp(&self.merit(a)).expect("no score is NaN")
            });
            ended.truncate(self.width);
            Branch::commit_shared();
        }
        // A tight constraint can leave fewer texts than samples.
        ended.truncate(host::sample() + 1);
        ended.pop().map(Branch::commit).ok_or("the other stages allow no text".into())
    }
}

impl BeamSearch {
    /// The best comes first.
    fn next_beams(&self, beams: Vec<Branch>, ended: &mut Vec<Branch>) -> Vec<Branch> {
        let mut candidates = Vec::new();
        for beam in &beams {
            // Twice the width, so that texts which end don't starve the rest.
            let (so_far, best) = (beam.state().score, beam.best(2 * self.width));
            candidates
                .extend(best.iter().map(|own| (so_far + f64::from(own.score), beam, own.token)));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut next, mut turned_back) = (Vec::new(), None);
        for (rank, &(_, beam, token)) in candidates.iter().take(2 * self.width).enumerate() {
            if next.len() == self.width {
                break;
            }
            let mut branch = beam.fork();
            match (branch.extend(token), branch.has_ended()) {
                (false, _) => turned_back = turned_back.or(Some(branch)),
                (true, true) => ended.extend((rank < self.width).then_some(branch)),
                (true, false) => next.push(branch),
            }
        }
        // The stage that turned it back now knows that dead end, and will find another way.
        next.extend(turned_back.filter(|_| next.is_empty() && ended.is_empty()));
        next
    }

    fn could_join(&self, beam: &Branch, ended: &[Branch]) -> bool {
        let worst = ended.get(self.width - 1);
        worst.is_none_or(|worst| !self.early_stopping && self.merit(beam) > self.merit(worst))
    }

    /// Half of a JSON value loses to any whole one.
    fn merit(&self, branch: &Branch) -> (bool, f64) {
        let BranchState { score, length, is_cut_short, .. } = branch.state();
        (!is_cut_short, score / (length.max(1) as f64).powf(self.length_penalty))
    }
}

fn take_best(mut branch: Branch) -> Option<Branch> {
    branch.extend(branch.best(1).pop()?.token);
    Some(branch)
}

export_search!(BeamSearch);

#[test]
fn a_wider_beam_finds_what_a_greedy_first_token_hides() -> Result<()> {
    use logitbox_sdk::testing::{END, search, use_model};

    use_model(|_, tokens| {
        let next: &[(Token, f32)] = match tokens {
            [0] => &[(1, 0.6), (2, 0.4)],
            [0, 1] => &[(3, 0.4), (4, 0.3), (5, 0.3)],
            [0, 2] => &[(6, 1.0)],
            _ => &[(END, 1.0)],
        };
        let mut logits = vec![BANNED; vocab::size()];
        next.iter().for_each(|&(token, probability)| logits[token as usize] = probability.ln());
        logits
    });
    assert_eq!(search::<BeamSearch>(&json!({"width": 1}), &[0], 9)?, [1, 3, END]);
    assert_eq!(search::<BeamSearch>(&json!({"width": 2}), &[0], 9)?, [2, 6, END]);
    Ok(())
}
