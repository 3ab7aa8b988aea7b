//! Random arrivals, cancels, stalls, drafts and rewinds, with shared prefixes, eviction and pre-emption,
//! against a plain loop that runs one request.

use super::*;
use crate::sampling::distribution::Distribution;
use crate::{RandomStream, Start, Verdict};

/// Holds and rewinds at random, and guesses well, badly, or not at all.
#[derive(Clone)]
struct Restless {
    /// Two streams, because the engine may skip `draft`.
    verdicts: ChaCha8Rng,
    guesses: ChaCha8Rng,
    tokens: Vec<Token>,
    holds: Vec<usize>,
}

impl Restless {
    fn new(seed: u64) -> Self {
        let random = ChaCha8Rng::seed_from_u64(seed);
        Self { verdicts: random.clone(), guesses: random, tokens: Vec::new(), holds: vec![0] }
    }

    fn judge(&mut self, token: Token) -> Verdict {
        let held = *self.holds.last().unwrap();
        let hold = self.verdicts.random_range(0..4);
        self.tokens.push(token);
        self.holds.push(hold);
        match self.verdicts.random_ratio(1, 8) {
            true => Verdict::Rewind(self.verdicts.random_range(1..=held + 1)),
            false => Verdict::Proceed { hold },
        }
    }

    fn take_back(&mut self, count: usize) {
        self.tokens.truncate(self.tokens.len() - count);
        self.holds.truncate(self.holds.len() - count);
    }
}

impl Stage for Restless {
    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        self.tokens = start.prompt.to_vec();
        Work::done(())
    }

    fn draft(&mut self) -> Work<'_, Vec<Token>> {
        let mut tokens = self.tokens.clone();
        for _ in 0..self.guesses.random_range(0..24) {
            let likeliest = Distribution::new(&logits_after(&tokens)).logprobs(0, 1).top[0].0;
            tokens.push(if self.guesses.random_ratio(1, 10) { 0 } else { likeliest });
        }
        Work::done(tokens.split_off(self.tokens.len()))
    }

    fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
        // Now and then a turn moves to another thread.
        let yields = self.guesses.random_ratio(1, 20);
        Work::later(async move {
            if yields {
                future::yield_now().await;
            }
            Ok(())
        })
    }

    fn accept(&mut self, token: Token) -> Work<'_, Verdict> {
        Work::done(self.judge(token))
    }

    fn rewind(&mut self, count: usize) -> Work<'_, ()> {
        self.take_back(count);
        Work::done(())
    }
}

/// No cache, batch or draft: every position's logits are computed from its tokens.
fn reference(prompt: &[Token], seed: u64, max_tokens: usize) -> Vec<(Token, f32)> {
    let mut stage = Restless { tokens: prompt.to_vec(), ..Restless::new(seed) };
    let (mut draws, mut output, mut released) = (RandomStream::new(seed, ""), Vec::new(), 0);
    while output.len() < max_tokens {
        let logits = logits_after(&stage.tokens);
        let distribution = Distribution::new(&logits);
        let token = distribution.draw(draws.next_unit());
        output.push((token, distribution.logprobs(token, 0).logprob));
        if let Verdict::Rewind(count) = stage.judge(token) {
            let count = count.min(output.len() - released);
            output.truncate(output.len() - count);
            stage.take_back(count);
            continue;
        }
        let held_from = |position: usize| position.saturating_sub(stage.holds[position]);
        let within_hold = held_from(output.len())..=output.len();
        released = within_hold.map(held_from).min().unwrap().max(released);
    }
    output
}

struct Client {
    events: Receiver<Event>,
    expected: Vec<(Token, f32)>,
    received: usize,
    /// It leaves once it has this many tokens.
    patience: usize,
}

#[test]
fn every_request_gets_what_it_would_alone() {
    let (mut finished, mut saved_passes, mut cached_tokens) = (0, 0, 0);
    let (mut preempted, mut restored) = (0, 0);
    for seed in 0..60 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut rig = Rig { awaits_turns: false, ..Rig::random(&mut random) };
        let stem: Vec<Token> = (0..700).map(|_| random.random_range(0..16)).collect();
        let (mut clients, mut arrivals) = (Vec::new(), 20);
        for round in 0.. {
            assert!(round < 1_000_000, "seed {seed} is stuck");
            if arrivals > 0 && random.random_ratio(1, 6) {
                arrivals -= 1;
                let length = [1, 5, 40, 700][random.random_range(0..4)];
                let mut prompt = stem[..random.random_range(1..=length)].to_vec();
                prompt.extend((0..random.random_range(0..3)).map(|_| random.random_range(0..16)));
                let (seed, max_tokens) = (random.random(), random.random_range(1..100));
                let expected = reference(&prompt, seed, max_tokens);
                rig.owner = [None, Some("a"), Some("b")][random.random_range(0..3)];
                let events = rig.submit(prompt, |request| {
                    with_stage(Restless::new(seed))(request);
                    (request.seed, request.max_tokens, request.logprobs) =
                        (seed, max_tokens, Some(0));
                    (request.cache, request.draft) =
                        (random.random_ratio(4, 5), random.random_ratio(4, 5));
                });
                clients.push(Client {
                    events,
                    expected,
                    received: 0,
                    patience: random.random_range(0..300),
                });
            }
            if rig.pass().is_empty() {
                std::thread::yield_now();
            }
            clients.retain_mut(|client| {
                // Most rounds it doesn't read, so that backlogs fill up.
                match random.random_ratio(1, 4).then(|| client.events.try_recv().ok()).flatten() {
                    Some(Event::Piece(piece)) => {
                        let found = piece.logprobs.iter().map(|entry| (entry.token, entry.logprob));
                        let expected = &client.expected[client.received..][..piece.tokens.len()];
                        assert!(found.eq(expected.iter().copied()), "seed {seed}");
                        client.received += piece.tokens.len();
                    }
                    Some(Event::Finished(Summary { usage, .. })) => {
                        assert_eq!(client.received, client.expected.len(), "seed {seed}");
                        finished += 1;
                        saved_passes += usage.generated_tokens.saturating_sub(usage.forward_passes);
                        cached_tokens += usage.cached_tokens;
                        return false;
                    }
                    Some(Event::Failed(error)) => panic!("seed {seed}: {error}"),
                    None => {}
                }
                client.received < client.patience
            });
            if arrivals == 0 && clients.is_empty() {
                preempted += rig.scheduler.seatings.saturating_sub(20);
                restored += rig.backend().restored;
                break;
            }
        }
    }
    let counts = [finished, saved_passes, cached_tokens, preempted as usize, restored];
    let is_enough =
        counts.iter().zip([600, 500, 5000, 100, 5000]).all(|(&count, least)| count > least);
    assert!(is_enough, "too little was exercised: {counts:?}");
}
