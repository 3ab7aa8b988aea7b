//! Searches, companions and steering, with few lanes and cells, among other requests.

use std::sync::atomic::Ordering::Relaxed;

use super::*;
use crate::limits::SHARED_STRANDS;
use crate::{BranchId, Companion, Distribution, Move, NamedSearch, Reply, Search, Sights, Start};

/// Forks, cuts and discards at random, and checks each branch's logits against its tokens.
struct Wanderer {
    random: ChaCha8Rng,
    /// As the model keeps it.
    prompt: Vec<Token>,
    is_steered: bool,
    width: usize,
    rounds: usize,
    branches: Vec<(BranchId, Vec<Token>)>,
    next_id: BranchId,
    /// In reverse, each with the tokens whose best successor it must be told.
    plan: Vec<(Move, Option<Vec<Token>>)>,
    expected: Option<Vec<Token>>,
}

impl Wanderer {
    fn request(
        seed: u64,
        width: usize,
        rounds: usize,
        is_steered: bool,
    ) -> impl FnOnce(&mut Request) {
        move |request| {
            let search = Box::new(Self {
                random: ChaCha8Rng::seed_from_u64(seed),
                prompt: Vec::new(),
                is_steered,
                width,
                rounds,
                branches: vec![(0, Vec::new())],
                next_id: 1,
                plan: Vec::new(),
                expected: None,
            });
            request.search = Some(NamedSearch { name: "wanderer".into(), search });
            if is_steered {
                with_stage(Needy::steering(1.0))(request);
            }
        }
    }

    fn plan_round(&mut self) {
        let (mut plan, mut next) = (Vec::new(), Vec::new());
        plan.push((Move::Advance(self.branches.iter().map(|(id, _)| *id).collect()), None));
        for (id, tokens) in &self.branches {
            plan.push((Move::Best(*id, 1), Some(tokens.clone())));
        }
        for _ in 0..self.width {
            let (parent, tokens) = &self.branches[self.random.random_range(0..self.branches.len())];
            let (id, token) = (self.next_id, self.random.random_range(0..16));
            let mut tokens = [&tokens[..], &[token]].concat();
            plan.extend([(Move::Fork(*parent), None), (Move::Extend(id, token), None)]);
            if self.random.random_ratio(1, 10) {
                tokens.truncate(self.random.random_range(0..tokens.len()));
                plan.push((Move::Cut(id, tokens.len()), None));
            }
            next.push((id, tokens));
            self.next_id += 1;
        }
        plan.extend(self.branches.iter().map(|(id, _)| (Move::Discard(*id), None)));
        self.rounds -= 1;
        plan.extend((self.rounds == 0).then_some((Move::Commit(next[0].0), None)));
        plan.reverse();
        (self.plan, self.branches) = (plan, next);
    }
}

impl Search for Wanderer {
    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        self.prompt = start.prompt.to_vec();
        Work::done(())
    }

    fn resume(&mut self, reply: Reply) -> Work<'_, Option<Move>> {
        if let (Some(tokens), Reply::Choices(best)) = (self.expected.take(), reply) {
            let all = self.prompt.iter().chain(&tokens);
            let kept = all.map(|&token| if self.is_steered { steered(token) } else { token });
            let logits = logits_after(&Vec::from_iter(kept));
            assert_eq!(best[0].token, Distribution::new(&logits).top(1)[0].token);
        }
        if self.plan.is_empty() && self.rounds > 0 {
            self.plan_round();
        }
        let next = self.plan.pop();
        self.expected = next.as_ref().and_then(|(_, expected)| expected.clone());
        Work::done(next.map(|(next, _)| next))
    }
}

/// Checks that its companion has followed it.
#[derive(Clone)]
struct Accompanied(Vec<Token>);

impl Stage for Accompanied {
    fn take_needs(&mut self) -> Needs {
        let companions = vec![Companion { model: None, prompt: self.0.clone() }];
        Needs { companions, ..Needs::default() }
    }

    fn show(&mut self, sights: Sights) {
        assert_eq!(*sights.companions[0], logits_after(&self.0));
    }

    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(self.clone()))
    }

    fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
        Work::done(())
    }

    fn accept(&mut self, token: Token) -> Work<'_, crate::Verdict> {
        self.0.push(token);
        Work::done(crate::Verdict::Proceed { hold: 0 })
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.0.truncate(self.0.len() - count);
        Work::done(())
    }
}

#[test]
fn every_strand_gets_what_it_would_alone_and_all_finish() {
    for seed in 0..60 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut rig = Rig::random(&mut random);
        let stem: Vec<Token> = (0..700).map(|_| random.random_range(0..16)).collect();
        let mut all = Vec::new();
        for _ in 0..8 {
            let mut some = || {
                let longest = [3, 40, 700][random.random_range(0..3)];
                stem[random.random_range(0..2)..][..random.random_range(1..longest)].to_vec()
            };
            let (prompt, other) = (some(), some());
            rig.owner = [None, Some("a"), Some("b")][random.random_range(0..3)];
            all.push(rig.submit(prompt, |request| {
                (request.max_tokens, request.cache) = (40, random.random_ratio(4, 5));
                if random.random() {
                    let stage = Box::new(Accompanied(other));
                    request.stages.push(NamedStage { name: "accompanied".into(), stage });
                }
                if random.random_ratio(2, 3) {
                    let width = random.random_range(1..20);
                    Wanderer::request(seed, width, 8, random.random_ratio(1, 4))(request);
                }
            }));
            (0..random.random_range(0..9)).for_each(|_| drop(rig.pass()));
        }
        for passes in 0.. {
            assert!(passes < 50_000, "seed {seed} is stuck");
            rig.pass();
            all.retain_mut(|events| match events.try_recv() {
                Ok(Event::Failed(error)) => panic!("seed {seed}: {error}"),
                event => !matches!(event, Ok(Event::Finished(_))),
            });
            if all.is_empty() {
                break;
            }
        }
        rig.pass();
        assert!(rig.scheduler.slots.iter().all(|slot| slot.lanes.is_empty()));
    }
}

#[test]
fn forks_share_their_cells_and_their_passes() {
    let mut rig = Rig::new(4);
    let events = rig.submit(vec![1; 1500], Wanderer::request(1, 8, 20, false));
    let usage = rig.usage(events);
    assert_eq!((usage.branch_tokens, usage.most_branches), (1 + 19 * 8, 16));
    assert_eq!(usage.forward_passes, 1500usize.div_ceil(BATCH_TOKENS) + 19);
    rig.pass();
    let backend = rig.backend();
    assert!(backend.evaluated < 1500 + 20 * 10 && backend.restored == 0, "{}", backend.evaluated);
    assert!(backend.bytes_taken() < 1600 * TOKEN_BYTES);
    // Nothing was copied to the store either.
    assert_eq!(rig.scheduler.cache.bytes().load(Relaxed), rig.backend().bytes_taken());
}

#[test]
fn a_stream_gets_a_token_in_every_pass_of_wide_searches_which_stay_short() {
    let mut rig = Rig::new(3);
    let _wide = [1, 2].map(|seed| rig.submit(vec![1], Wanderer::request(seed, 60, 30, false)));
    let mut stream = rig.submit(vec![2], |_| {});
    for _ in 0..40 {
        assert!(rig.pass().contains(&2) && stream.try_recv().is_ok());
        assert!(rig.scheduler.batch.entries.len() <= 3 + SHARED_STRANDS + SHARED_PROMPT_TOKENS);
    }
}
