//! The scheduler on a fake backend, driven one pass at a time.

mod property;
mod reading;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::sync::mpsc::Receiver;

use super::*;
use crate::limits::{BATCH_EXTRA_OUTPUTS, BATCH_TOKENS, EVENT_BACKLOG, SHARED_PROMPT_TOKENS};
use crate::sequence::{Generator, Origin};
use crate::text::vocabulary::Kind;
use crate::{Event, Logits, NamedStage, Request, Stage, Summary, Token, Vocabulary, Work};

const VOCABULARY_SIZE: usize = 16;
const WINDOW: usize = 2000;

/// Logits are a hash of a slot's tokens, so a cache that is wrong in any way changes them.
#[derive(Default)]
struct FakeBackend {
    caches: [Vec<Token>; 8],
    rows: Vec<Vec<f32>>,
    /// Of any layer: the logits again, for every token.
    states: Vec<f32>,
    broken: bool,
    /// Starts over on a long cut, as a model with a sliding window does.
    forgets: bool,
    evaluated: usize,
}

fn logits_after(tokens: &[Token]) -> Vec<f32> {
    let mut hasher = DefaultHasher::new();
    tokens.hash(&mut hasher);
    let mut random = ChaCha8Rng::seed_from_u64(hasher.finish());
    (0..VOCABULARY_SIZE).map(|_| random.random_range(0.0..60.0)).collect()
}

impl Backend for FakeBackend {
    fn evaluate(&mut self, batch: &[BatchEntry], layers: &[usize]) -> Result<(), String> {
        assert!(layers.is_empty() || batch.iter().all(|entry| entry.slot == batch[0].slot));
        assert!(batch.len() <= BATCH_TOKENS);
        let outputs = batch.iter().filter(|entry| entry.wants_logits).count();
        assert!(outputs <= self.caches.len() + BATCH_EXTRA_OUTPUTS);
        self.evaluated += batch.len();
        self.rows.clear();
        self.states.clear();
        for entry in batch {
            let cache = &mut self.caches[entry.slot];
            assert_eq!(entry.position, cache.len());
            cache.push(entry.token);
            self.states.extend(layers.iter().take(1).flat_map(|_| logits_after(cache)));
            let logits = entry.wants_logits.then(|| logits_after(cache));
            self.rows.push(logits.unwrap_or_default());
        }
        if self.broken { Err("broken".into()) } else { Ok(()) }
    }

    fn logits(&self, row: usize) -> &[f32] {
        &self.rows[row]
    }

    fn states(&self, _: usize) -> &[f32] {
        &self.states
    }

    fn truncate(&mut self, slot: usize, keep: usize) -> usize {
        let keep = if self.forgets && self.caches[slot].len() > keep + 20 { 0 } else { keep };
        self.caches[slot].truncate(keep);
        keep
    }

    fn can_truncate(&self) -> bool {
        true
    }

    fn copy(&mut self, from: usize, to: usize) {
        self.caches[to] = self.caches[from].clone();
    }

    fn window(&self) -> usize {
        WINDOW
    }
}

struct Rig {
    scheduler: Scheduler<FakeBackend>,
    arrivals: mpsc::Sender<Arrival>,
    /// The number of the request that the next sequence belongs to.
    request: u64,
    /// Who asks for the next sequence.
    owner: Option<&'static str>,
    vocabulary: Arc<Vocabulary>,
}

impl Rig {
    fn new(slots: usize) -> Self {
        let (arrivals, inbox) = mpsc::channel();
        let letters = (b'a'..).take(VOCABULARY_SIZE).map(|letter| (vec![letter], Kind::Text));
        Self {
            scheduler: Scheduler::new(FakeBackend::default(), slots, inbox),
            arrivals,
            request: 0,
            owner: None,
            vocabulary: Arc::new(Vocabulary::new(letters, Vec::new())),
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
        let origin = Origin { owner: self.owner.map(str::to_owned), request: self.request };
        let started = Generator::start(request, origin, &self.vocabulary, WINDOW);
        let (sequence, events) = started.unwrap();
        self.arrivals.send(vec![sequence]).unwrap();
        events
    }

    /// Returns the prompts' first tokens of the sequences that the pass evaluated.
    fn pass(&mut self) -> Vec<Token> {
        self.scheduler.receive();
        self.scheduler.pass();
        let caches = &self.scheduler.backend.caches;
        self.scheduler
            .batch
            .members()
            .filter_map(|(slot, _)| caches[slot].first().copied())
            .collect()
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
    let mut rig = Rig::new(2);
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
    rig.scheduler.backend.broken = true;
    let events = rig.submit(vec![1, 2], |_| {});
    assert!(matches!(rig.last_event(events), Event::Failed(Error::Internal(_))));
    rig.scheduler.backend.broken = false;
    let events = rig.submit(vec![1, 2], |_| {});
    assert!(matches!(rig.last_event(events), Event::Finished(_)));
}

#[test]
fn a_prefix_is_reused_by_its_owner_only() {
    let mut rig = Rig::new(2);
    let mut cached = |owner, cache: bool| {
        rig.owner = Some(owner);
        let events = rig.submit(vec![1; 10], |request| {
            (request.cache, request.max_tokens) = (cache, 1);
        });
        rig.usage(events).cached_tokens
    };
    let found = [cached("a", true), cached("b", true), cached("a", true), cached("a", false)];
    assert_eq!(found, [0, 0, 9, 0]);
}

#[test]
fn samples_share_one_evaluation_of_their_prompt_even_without_the_cache() {
    for (slots, first_slot) in [(1, 0), (2, 0), (3, 1), (3, 2), (8, 5)] {
        let mut rig = Rig::new(slots);
        rig.scheduler.seatings = 1;
        rig.scheduler.slots[..first_slot].iter_mut().for_each(|slot| slot.seating = 1);
        let sample = |request: &mut Request| (request.cache, request.max_tokens) = (false, 1);
        let samples: Vec<_> = (0..5).map(|_| rig.submit_sample(vec![1; 900], sample)).collect();
        let cached: usize = samples.into_iter().map(|events| rig.usage(events).cached_tokens).sum();
        assert_eq!((cached, rig.scheduler.backend.evaluated), (4 * 899, 900 + 4));
    }
}

#[test]
fn a_new_conversation_copies_a_short_prefix_and_spares_the_long_one() {
    let mut rig = Rig::new(2);
    let mut cached = |parts: &[&[Token]]| {
        let events = rig.submit(parts.concat(), |request| request.max_tokens = 1);
        rig.usage(events).cached_tokens
    };
    let (system, first, second) = (&[1; 30][..], &[2; 500][..], &[3; 500][..]);
    assert_eq!(cached(&[system, first]), 0);
    assert_eq!(cached(&[system, second]), 30);
    assert_eq!(cached(&[system, first, &[4]]), 530);
}

#[test]
fn a_next_turn_reuses_its_prompt_however_long_the_reply_that_it_drops() {
    let mut rig = Rig::new(2);
    let events = rig.submit(vec![1; 10], |request| request.max_tokens = 1500);
    rig.usage(events);
    let events = rig.submit([&[1; 9][..], &[2; 5]].concat(), |request| request.max_tokens = 1);
    assert_eq!(rig.usage(events).cached_tokens, 9);
}

#[test]
fn owners_and_requests_take_turns_in_the_queue() {
    let mut rig = Rig::new(1);
    let (greedy, modest) = (Some("greedy"), Some("modest"));
    let mut clients = Vec::new();
    // Each request's owner, its prompt, and how many samples it has.
    for (owner, token, samples) in
        [(greedy, 1, 1), (greedy, 1, 1), (greedy, 1, 1), (None, 2, 2), (None, 3, 1), (modest, 4, 1)]
    {
        (rig.owner, rig.request) = (owner, rig.request + 1);
        let sample = |_| rig.submit_sample(vec![token], |request| request.max_tokens = 1);
        clients.extend((0..samples).map(sample));
    }
    assert_eq!(Vec::from_iter((0..7).flat_map(|_| rig.pass())), [1, 2, 3, 4, 1, 2, 1]);
}

#[test]
fn a_slot_between_two_streams_joins_the_pass_and_keeps_its_cache() {
    let mut rig = Rig::new(3);
    let _first = rig.submit(vec![1], |_| {});
    let between = rig.submit(vec![2; 9], |request| request.max_tokens = 1);
    let _last = rig.submit(vec![3], |_| {});
    rig.usage(between);
    assert_eq!(rig.pass(), [1, 3]);
    assert!(rig.scheduler.batch.entries.iter().map(|entry| entry.slot).eq(0..3));
    assert_eq!(rig.scheduler.backend.caches[1], [2; 9]);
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
    assert!((257..256 + 32).contains(&rig.scheduler.backend.evaluated));
}
