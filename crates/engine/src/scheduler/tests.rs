//! The scheduler on a fake backend, driven one pass at a time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, mpsc};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio::sync::mpsc::Receiver;

use super::*;
use crate::limits::EVENT_BACKLOG;
use crate::text::vocabulary::Kind;
use crate::{Context, Event, Logits, NamedStage, Request, Stage, Token, Vocabulary, Work};

const VOCABULARY_SIZE: usize = 16;
const WINDOW: usize = 2000;

/// Logits are a hash of a slot's tokens, so a cache that is wrong in any way changes them.
#[derive(Default)]
struct FakeBackend {
    caches: [Vec<Token>; 8],
    rows: Vec<Vec<f32>>,
    broken: bool,
}

fn logits_after(tokens: &[Token]) -> Vec<f32> {
    let mut hasher = DefaultHasher::new();
    tokens.hash(&mut hasher);
    let mut random = ChaCha8Rng::seed_from_u64(hasher.finish());
    (0..VOCABULARY_SIZE).map(|_| random.random_range(0.0..3.0)).collect()
}

impl Backend for FakeBackend {
    fn evaluate(&mut self, batch: &[BatchEntry]) -> Result<(), String> {
        assert!(batch.len() <= BATCH_TOKENS);
        self.rows.clear();
        for entry in batch {
            let cache = &mut self.caches[entry.slot];
            assert_eq!(entry.position, cache.len());
            cache.push(entry.token);
            let logits = entry.wants_logits.then(|| logits_after(cache));
            self.rows.push(logits.unwrap_or_default());
        }
        if self.broken { Err("broken".into()) } else { Ok(()) }
    }

    fn logits(&self, row: usize) -> &[f32] {
        &self.rows[row]
    }

    fn truncate(&mut self, slot: usize, keep: usize) -> usize {
        self.caches[slot].truncate(keep);
        keep
    }
}

struct Rig {
    scheduler: Scheduler<FakeBackend>,
    arrivals: mpsc::Sender<Box<Sequence>>,
    vocabulary: Arc<Vocabulary>,
}

impl Rig {
    fn new(slots: usize) -> Self {
        let (arrivals, inbox) = mpsc::channel();
        let letters = (b'a'..).take(VOCABULARY_SIZE).map(|letter| (vec![letter], Kind::Text));
        Self {
            scheduler: Scheduler::new(FakeBackend::default(), slots, inbox),
            arrivals,
            vocabulary: Arc::new(Vocabulary::new(letters, Vec::new())),
        }
    }

    fn submit(&self, prompt: Vec<Token>, change: impl FnOnce(&mut Request)) -> Receiver<Event> {
        let mut request = Request::new(Context::text(""), 1);
        change(&mut request);
        let (sequence, events) =
            Sequence::start(request, prompt, &self.vocabulary, WINDOW).unwrap();
        self.arrivals.send(sequence).unwrap();
        events
    }

    /// Returns the prompts' first tokens of the sequences that the pass evaluated.
    fn pass(&mut self) -> Vec<Token> {
        self.scheduler.receive();
        self.scheduler.pass();
        let slots = self.scheduler.batch.chunk_by(|a, b| a.slot == b.slot);
        slots
            .filter_map(|entries| self.scheduler.backend.caches[entries[0].slot].first().copied())
            .collect()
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
fn a_stream_gets_a_token_in_every_pass_of_a_long_prompt() {
    let mut rig = Rig::new(2);
    let mut stream = rig.submit(vec![1], |_| {});
    let _long = rig.submit(vec![2; 1000], |_| {});
    for _ in 0..10 {
        assert_eq!(rig.pass(), [1, 2]);
        assert!(rig.scheduler.batch.len() <= 1 + SHARED_PROMPT_TOKENS);
        stream.try_recv().unwrap();
    }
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
    let mut cached = |owner: &str, cache: bool| {
        let events = rig.submit(vec![1; 10], |request| {
            (request.owner, request.cache, request.max_tokens) = (Some(owner.into()), cache, 1);
        });
        match rig.last_event(events) {
            Event::Finished(summary) => summary.usage.cached_tokens,
            other => panic!("{other:?}"),
        }
    };
    let found = [cached("a", true), cached("b", true), cached("a", true), cached("a", false)];
    assert_eq!(found, [0, 0, 9, 0]);
}
