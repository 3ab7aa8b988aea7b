use logitbox_sdk::prelude::*;

/// A search that misbehaves on request.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RogueSearch {
    fault: Fault,
    /// For `takes`.
    #[serde(default)]
    tokens: Vec<Token>,
}

#[derive(Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Fault {
    /// Wanders off and back, and commits the greedy text.
    None,
    /// Extends by `tokens`, allowed or not, and commits what is left.
    Takes,
    ForksForever,
    ForksAndDropsForever,
    AdvancesForever,
    KeepsADroppedBranch,
    NeverCommits,
    CutsWhatWasSent,
    SkipsThePass,
    Loops,
    Steers,
}

impl Plugin for RogueSearch {
    fn start(&mut self, _: &Sequence) -> Result<()> {
        if self.fault == Fault::Steers {
            model::steer(0, &vec![1.0; model::state_width()]);
        }
        Ok(())
    }
}

fn take(branch: &mut Branch, rank: usize) {
    Branch::advance([&*branch]);
    branch.extend(branch.best(rank + 1)[rank].token);
}

impl Search for RogueSearch {
    fn search(&mut self, mut root: Branch) -> Result<()> {
        match self.fault {
            Fault::None => {
                while !root.has_ended() {
                    let (length, mut detour) = (root.state().length, root.fork());
                    take(&mut detour, 1);
                    if !detour.has_ended() {
                        detour.cut(length);
                        root = detour;
                    }
                    take(&mut root, 0);
                    Branch::commit_shared();
                }
                host::emit(&json!({"tokens": root.tokens(), "logprob": root.state().logprob}))?;
            }
            Fault::Takes => {
                for &token in &self.tokens {
                    Branch::advance([&root]);
                    root.extend(token);
                    Branch::commit_shared();
                }
            }
            Fault::ForksForever => loop {
                std::mem::forget(root.fork());
            },
            Fault::ForksAndDropsForever => loop {
                root = root.fork();
            },
            Fault::AdvancesForever => loop {
                take(&mut root, 0);
                root.cut(0);
            },
            // SAFETY: a branch is only a number.
            Fault::KeepsADroppedBranch => drop(unsafe { std::ptr::read(&root) }),
            Fault::NeverCommits => return Ok(()),
            Fault::CutsWhatWasSent => {
                take(&mut root, 0);
                Branch::commit_shared();
                root.cut(0);
            }
            Fault::SkipsThePass => _ = root.extend(0),
            Fault::Loops => loop {
                std::hint::black_box(0);
            },
            Fault::Steers => {}
        }
        root.commit();
        Ok(())
    }
}

export_search!(RogueSearch);
