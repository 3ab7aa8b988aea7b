//! The scheduler on a fake backend, driven one pass at a time.

mod caching;
mod fairness;
mod fake;
mod property;
mod reading;
mod strands;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::sync::mpsc::Receiver;

use self::fake::{ALL_SLOTS, FakeBackend, TOKEN_BYTES, logits_after, steered};
use super::*;
use crate::backend::Memory;
use crate::limits::{BATCH_EXTRA_OUTPUTS, BATCH_TOKENS, EVENT_BACKLOG, SHARED_PROMPT_TOKENS};
use crate::sequence::{Origin, Started};
use crate::text::vocabulary::Kind;
use crate::{
    Event, Logits, NamedStage, Needs, Request, Shape, Stage, Summary, Token, Vocabulary, Work,
};

const VOCABULARY_SIZE: usize = 16;
const WINDOW: usize = 2000;

/// A budget, in tokens, that no test fills.
const ROOMY: usize = 1 << 20;

struct Rig {
    scheduler: Scheduler<FakeBackend>,
    arrivals: mpsc::Sender<Arrival>,
    /// The number of the request that the next sequence belongs to.
    request: u64,
    /// Who asks for the next sequence.
    owner: Option<&'static str>,
    vocabulary: Arc<Vocabulary>,
    /// On a busy machine any turn can leave the thread, and its sequence would miss the next pass.
    awaits_turns: bool,
}

impl Rig {
    fn new(slots: usize) -> Self {
        Self::with(slots, Memory::Whole, slots * WINDOW, ROOMY)
    }

    /// With few or many slots and cells, any kind of memory, and a store of any size.
    fn random(random: &mut ChaCha8Rng) -> Self {
        let memory = [Memory::SlidingWindow, Memory::Recurrent, Memory::Whole, Memory::Whole];
        let memory = memory[random.random_range(0..4)];
        let cells = [1000, 1300, 8 * WINDOW][random.random_range(0..3)];
        let budget = [0, 1500, 3000, ROOMY][random.random_range(0..4)];
        Self::with(random.random_range(1..=8), memory, cells, budget)
    }

    /// The `budget` is in tokens.
    fn with(slots: usize, memory: Memory, cells: usize, budget: usize) -> Self {
        let all_slots = if memory == Memory::Whole { ALL_SLOTS } else { slots };
        let backend = FakeBackend::new(memory, cells);
        let cache = Cache::new(backend, slots, all_slots, budget * TOKEN_BYTES);
        let (arrivals, inbox) = mpsc::channel();
        let letters = (b'a'..).take(VOCABULARY_SIZE).map(|letter| (vec![letter], Kind::Text));
        Self {
            scheduler: Scheduler::new(cache, BATCH_TOKENS, inbox),
            arrivals,
            request: 0,
            owner: None,
            vocabulary: Arc::new(Vocabulary::new(letters, Vec::new())),
            awaits_turns: true,
        }
    }

    fn submit(&mut self, prompt: Vec<Token>, change: impl FnOnce(&mut Request)) -> Receiver<Event> {
        self.request += 1;
        self.submit_sample(prompt, change)
    }

    /// One more sample of the last request.
    fn submit_sample(
        &self,
        prompt: Vec<Token>,
        change: impl FnOnce(&mut Request),
    ) -> Receiver<Event> {
        let mut request = Request::new(prompt, 1);
        change(&mut request);
        request.draft &= self.scheduler.cache.backend.memory() != Memory::Recurrent;
        let origin = Origin { owner: self.owner.map(str::to_owned), request: self.request };
        let started = Started::new(request, origin, &self.vocabulary, Shape::MADE_UP, WINDOW);
        let (sequence, events) = started.unwrap().into_sequence(|_, _| Ok(None)).unwrap();
        self.arrivals.send(vec![sequence]).unwrap();
        events
    }

    /// Returns the prompts' first tokens of the sequences that the pass evaluated.
    fn pass(&mut self) -> Vec<Token> {
        self.scheduler.receive();
        self.scheduler.pass();
        while self.awaits_turns && self.scheduler.slots.iter().any(Slot::is_away) {
            thread::park();
            self.scheduler.receive();
        }
        let Scheduler { batch, cache, .. } = &self.scheduler;
        let lanes = batch.members.iter().map(|member| member.runner.lane);
        lanes.filter_map(|lane| cache.backend.tokens(lane).first().copied()).collect()
    }

    fn backend(&mut self) -> &mut FakeBackend {
        &mut self.scheduler.cache.backend
    }

    fn usage(&mut self, events: Receiver<Event>) -> crate::Usage {
        match self.last_event(events) {
            Event::Finished(summary) => summary.usage,
            other => panic!("{other:?}"),
        }
    }

    fn last_event(&mut self, mut events: Receiver<Event>) -> Event {
        loop {
            self.pass();
            match events.try_recv() {
                Ok(Event::Piece(_)) | Err(_) => {}
                Ok(last) => return last,
            }
        }
    }
}

/// Has these needs, and does nothing with them.
struct Needy(Needs);

impl Needy {
    fn steering(push: f32) -> Self {
        let mut needs = Needs::default();
        needs.steering.add(0, &[push; Shape::MADE_UP.width], &Shape::MADE_UP).unwrap();
        Self(needs)
    }
}

impl Stage for Needy {
    fn take_needs(&mut self) -> Needs {
        std::mem::take(&mut self.0)
    }

    fn fork(&mut self) -> Work<'_, Box<dyn Stage>> {
        Work::done(Box::new(Self(Needs::default())))
    }

    fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
        Work::done(())
    }
}

fn with_stage(stage: impl Stage + 'static) -> impl FnOnce(&mut Request) {
    |request| {
        let (name, stage) = ("test".into(), Box::new(stage));
        request.stages.push(NamedStage { name, stage });
    }
}

#[test]
fn a_client_that_leaves_frees_its_slot_in_the_next_pass() {
    // While queued, during the prompt, and during output.
    for passes in [0, 1, 5] {
        let mut rig = Rig::new(1);
        let leaving = rig.submit(vec![1; 1500], |_| {});
        let _waiting = rig.submit(vec![2], |_| {});
        for _ in 0..passes {
            assert_eq!(rig.pass(), [1]);
        }
        drop(leaving);
        assert_eq!(rig.pass(), [2]);
    }
}

#[test]
fn a_client_that_stops_reading_pauses_only_its_own_sequence() {
    let mut rig = Rig::new(2);
    let (mut stalled, mut reading) = (rig.submit(vec![1], |_| {}), rig.submit(vec![2], |_| {}));
    for _ in 0..=EVENT_BACKLOG {
        assert_eq!(rig.pass(), [1, 2]);
        reading.try_recv().unwrap();
    }
    assert_eq!(rig.pass(), [2]);
    stalled.try_recv().unwrap();
    assert_eq!(rig.pass(), [1, 2]);
}

#[test]
fn a_client_that_stops_reading_gives_its_slot_up_and_loses_nothing() {
    let tokens = |interrupted: bool| {
        let mut rig = Rig::new(1);
        let mut stalled = rig.submit(vec![1], |_| {});
        if interrupted {
            let other = rig.submit(vec![2], |_| {});
            assert_eq!(rig.usage(other).generated_tokens, 256);
        }
        let mut tokens = Vec::new();
        while tokens.len() < 256 {
            rig.pass();
            if let Ok(Event::Piece(piece)) = stalled.try_recv() {
                tokens.extend(piece.tokens);
            }
        }
        tokens
    };
    assert_eq!(tokens(true), tokens(false));
}

#[test]
fn good_guesses_earn_their_place_among_many_streams() {
    struct Certain;
    impl Stage for Certain {
        fn draft(&mut self) -> Work<'_, Vec<Token>> {
            Work::done(vec![5; 16])
        }

        fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
            Work::Now(logits.keep_only([(5, 0.0)]).map_err(Into::into))
        }
    }
    let mut rig = Rig::new(8);
    let _others: Vec<_> = (0..7).map(|_| rig.submit(vec![1], |_| {})).collect();
    let guessing = rig.submit(vec![2], with_stage(Certain));
    assert!(rig.usage(guessing).forward_passes < 32);
}

#[test]
fn a_stream_gets_a_token_in_every_pass_of_a_long_prompt() {
    let mut rig = Rig::new(2);
    let mut stream = rig.submit(vec![1], |_| {});
    let _long = rig.submit(vec![2; 1000], |_| {});
    for _ in 0..10 {
        assert_eq!(rig.pass(), [1, 2]);
        assert!(rig.scheduler.batch.entries.len() <= 1 + SHARED_PROMPT_TOKENS);
        stream.try_recv().unwrap();
    }
}

#[test]
fn many_quick_stages_that_add_up_leave_the_thread() {
    struct Busy(mpsc::Sender<thread::ThreadId>);
    impl Stage for Busy {
        fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
            thread::sleep(Duration::from_millis(1));
            self.0.send(thread::current().id()).unwrap();
            Work::done(())
        }
    }
    let (sender, threads) = mpsc::channel();
    let mut rig = Rig::new(1);
    let events = rig.submit(vec![1], |request| {
        request.max_tokens = 1;
        let busy = |index| NamedStage {
            name: format!("busy-{index}"),
            stage: Box::new(Busy(sender.clone())),
        };
        request.stages = (0..16).map(busy).collect();
    });
    assert!(matches!(rig.last_event(events), Event::Finished(_)));
    let elsewhere = threads.try_iter().filter(|&id| id != thread::current().id()).count();
    assert!(elsewhere >= 11, "{elsewhere} of 16 ran elsewhere");
}

#[test]
fn a_stage_that_waits_misses_batches_and_holds_up_nobody() {
    struct Gated(Arc<tokio::sync::Semaphore>);
    impl Stage for Gated {
        fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
            Work::later(async {
                self.0.acquire().await.unwrap().forget();
                Ok(())
            })
        }
    }
    let gate = Arc::new(tokio::sync::Semaphore::new(0));
    let mut rig = Rig { awaits_turns: false, ..Rig::new(2) };
    let slow = rig.submit(vec![1], with_stage(Gated(Arc::clone(&gate))));
    let quick = rig.submit(vec![2], |_| {});
    assert!(matches!(rig.last_event(quick), Event::Finished(_)));
    assert!(slow.is_empty());
    let _long = rig.submit(vec![3; 1000], |_| {});
    rig.pass();
    assert_eq!(rig.scheduler.batch.entries.len(), SHARED_PROMPT_TOKENS);
    gate.add_permits(1000);
    assert!(matches!(rig.last_event(slow), Event::Finished(_)));
}

#[test]
fn a_panic_in_a_stage_or_a_failed_pass_fails_only_its_requests() {
    struct Panics;
    impl Stage for Panics {
        fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
            panic!("on purpose")
        }
    }
    let mut rig = Rig::new(1);
    let events = rig.submit(vec![1], with_stage(Panics));
    assert!(matches!(rig.last_event(events), Event::Failed(Error::Internal(_))));
    rig.backend().broken = true;
    let events = rig.submit(vec![1, 2], |_| {});
    assert!(matches!(rig.last_event(events), Event::Failed(Error::Internal(_))));
    rig.backend().broken = false;
    let events = rig.submit(vec![1, 2], |_| {});
    assert!(matches!(rig.last_event(events), Event::Finished(_)));
}

#[test]
fn a_stage_whose_guesses_miss_is_asked_less_often() {
    struct Wrong;
    impl Stage for Wrong {
        fn draft(&mut self) -> Work<'_, Vec<Token>> {
            Work::done(vec![0; 1000])
        }

        fn step<'a>(&'a mut self, logits: &'a mut Logits) -> Work<'a, ()> {
            Work::Now(logits.set(0, f32::NEG_INFINITY).map_err(Into::into))
        }
    }
    let mut rig = Rig::new(1);
    let events = rig.submit(vec![1], with_stage(Wrong));
    assert_eq!(rig.usage(events).generated_tokens, 256);
    assert!((257..256 + 32).contains(&rig.backend().evaluated));
}
