//! Sequences that read given tokens, among those that generate.

use super::*;
use crate::sequence::{Answer, Reader};
use crate::{Distribution, LayerStates, Positions, Reading};

type Awaited = tokio::sync::oneshot::Receiver<Result<Reading<Answer>, Error>>;

fn scores(continuation: &[Token]) -> Answer {
    Answer::Scores { continuation: continuation.to_vec(), alternatives: 2, scored: Vec::new() }
}

fn states(positions: Positions) -> Answer {
    let states = vec![LayerStates { layer: 0, width: VOCABULARY_SIZE, values: Vec::new() }];
    Answer::States { positions, states }
}

/// Computes every position's logits from its tokens.
fn reference(context: &[Token], mut answer: Answer) -> Answer {
    match &mut answer {
        Answer::Embedding { .. } => unreachable!("no test here asks for one"),
        Answer::Logits { values, .. } => *values = logits_after(context),
        Answer::Scores { continuation, scored, .. } => {
            for (index, &token) in continuation.iter().enumerate() {
                let logits = logits_after(&[context, &continuation[..index]].concat());
                scored.push(Distribution::new(&logits).score(token, 2));
            }
        }
        Answer::States { positions, states, .. } => {
            let first = if *positions == Positions::All { 1 } else { context.len() };
            let ends = first..=context.len();
            states[0].values = ends.flat_map(|end| logits_after(&context[..end])).collect();
        }
    }
    answer
}

impl Rig {
    /// As a part of the last request.
    fn ask(&self, context: &[Token], answer: Answer, cache: bool) -> Awaited {
        let origin = Origin { owner: None, request: self.request };
        let (sequence, answer) =
            Reader::start(answer, context.to_vec(), origin, cache, WINDOW).unwrap();
        self.arrivals.send(vec![sequence]).unwrap();
        answer
    }

    fn answer(&mut self, mut awaited: Awaited) -> Reading<Answer> {
        let answered = (0..10_000).find_map(|_| {
            self.pass();
            awaited.try_recv().ok()
        });
        answered.expect("the scheduler is stuck").unwrap()
    }
}

#[test]
fn every_question_gets_what_it_would_alone() {
    for seed in 0..40 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut rig = Rig::random(&mut random);
        let stem: Vec<Token> = (0..900).map(|_| random.random_range(0..16)).collect();
        let (mut asked, mut streams) = (Vec::new(), Vec::new());
        for _ in 0..16 {
            rig.request += random.random_range(0..2);
            let longest = [1, 5, 600][random.random_range(0..3)];
            let (context, rest) = stem.split_at(random.random_range(1..=longest));
            let answer = match random.random_range(0..6) {
                0 => Answer::Logits {
                    layer: random.random::<bool>().then_some(0),
                    values: Vec::new(),
                },
                1 => states(Positions::All),
                2 => states(Positions::Last),
                3 => scores(&rest[..random.random_range(1..300)]),
                4 => scores(&rest[1..random.random_range(2..4)]),
                _ => {
                    streams.push(rig.submit(context.to_vec(), |request| request.max_tokens = 30));
                    continue;
                }
            };
            let awaited = rig.ask(context, answer.clone(), random.random_ratio(3, 4));
            // One client in eight leaves.
            asked.extend(random.random_ratio(7, 8).then(|| (awaited, reference(context, answer))));
            (0..random.random_range(0..3)).for_each(|_| drop(rig.pass()));
        }
        for (awaited, expected) in asked {
            assert!(rig.answer(awaited).value == expected, "seed {seed}");
        }
    }
}

#[test]
fn continuations_share_one_evaluation_of_the_context() {
    let mut rig = Rig::new(3);
    let asked: Vec<_> =
        (0..7).map(|token| rig.ask(&[9; 700], scores(&[token; 5]), false)).collect();
    asked.into_iter().for_each(|awaited| drop(rig.answer(awaited)));
    // Each evaluates the context's last token, and all of its own but the last.
    assert_eq!(rig.backend().evaluated, 699 + 7 * 5);
}

#[test]
fn a_stream_keeps_flowing_beside_a_long_question() {
    let all = || states(Positions::All);
    for (answer, memory) in
        [(scores(&[2; 600]), Memory::Whole), (all(), Memory::Whole), (all(), Memory::Recurrent)]
    {
        let mut rig = Rig::with(2, memory, 2 * WINDOW, ROOMY);
        let _stream = rig.submit(vec![1], |_| {});
        rig.pass();
        let _awaited = rig.ask(&[2; 1300], answer, true);
        for _ in 0..10 {
            let before = rig.backend().evaluated;
            let passes = [rig.pass(), rig.pass()].concat();
            assert!(passes.contains(&1) && passes.contains(&2));
            assert!(rig.backend().evaluated - before <= 2 * (1 + SHARED_PROMPT_TOKENS));
        }
    }
}

#[test]
fn a_short_question_about_states_is_answered_beside_a_long_one() {
    let mut rig = Rig::new(2);
    let mut long = rig.ask(&[1; 1900], states(Positions::Last), true);
    rig.pass();
    rig.request += 1;
    let short = rig.ask(&[2; 3], states(Positions::Last), true);
    rig.answer(short);
    assert!(long.try_recv().is_err());
}
