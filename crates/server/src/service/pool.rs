//! Which models are in memory: each loads on first use, and leaves when idle or when another needs
//! its room, but never while in use.

#[cfg(test)]
mod tests;

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a request waits for a model in use to give up its room.
const PATIENCE: Duration = Duration::from_secs(120);

/// How often a waiting request looks whether its caller has left.
const POLL: Duration = Duration::from_millis(50);

pub struct Pool<T> {
    shared: Arc<Shared<T>>,
    reaper: Option<JoinHandle<()>>,
}

/// One model's settings.
pub struct Terms {
    /// The idle time after which it leaves.
    pub keep_alive: Duration,
    /// Requests that may wait for it to load.
    pub most_waiting: usize,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    TooManyWaiting,
    NoRoom,
    CallerLeft,
    Failed(String),
}

/// Keeps a model loaded.
pub struct Lease<T> {
    // Dropped in this order, so that the pool is the one that frees the model.
    value: Arc<T>,
    usage: Arc<Usage<T>>,
}

struct Usage<T> {
    shared: Arc<Shared<T>>,
    index: usize,
}

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
}

type Guard<'a, T> = MutexGuard<'a, State<T>>;

struct State<T> {
    places: Vec<Place<T>>,
    most_loaded: usize,
    /// Tickets with the model that each waits for, the oldest first.
    waiting: Vec<(u64, usize)>,
    next_ticket: u64,
    is_closed: bool,
}

struct Place<T> {
    terms: Terms,
    /// Set while it takes up room but can't be used: it is loading or unloading.
    is_moving: bool,
    value: Option<Arc<T>>,
    users: usize,
    last_used: Instant,
    /// The terms' own, or what a request asked for since the load.
    keep_alive: Duration,
    /// The tickets below this were waiting when the last load ended, and share its outcome.
    served_below: u64,
    failure: Option<String>,
}

enum Step<T> {
    Take(Arc<T>),
    Fail(String),
    Load,
    Evict(usize),
    WaitForLoad,
    WaitForRoom,
}

impl<T: Send + Sync + 'static> Pool<T> {
    pub fn new(terms: impl Iterator<Item = Terms>, most_loaded: usize) -> std::io::Result<Self> {
        let places = terms.map(Place::new).collect();
        let state =
            State { places, most_loaded, waiting: Vec::new(), next_ticket: 0, is_closed: false };
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let for_reaper = Arc::clone(&shared);
        let reaper = std::thread::Builder::new().name("idle-models".into());
        Ok(Self { shared, reaper: Some(reaper.spawn(move || for_reaper.reap())?) })
    }

    /// Blocks until the model is loaded, by this call's `load` or by another's.
    pub fn lease(
        &self,
        index: usize,
        is_wanted: impl Fn() -> bool,
        load: impl Fn() -> Result<T, String>,
    ) -> Result<Lease<T>, Refusal> {
        let shared = &self.shared;
        let mut state = shared.lock();
        let ticket = state.join(index)?;
        let deadline = Instant::now() + PATIENCE;
        let outcome = loop {
            state = match state.next_step(ticket, index) {
                Step::Take(value) => break Ok(value),
                Step::Fail(reason) => break Err(Refusal::Failed(reason)),
                _ if !is_wanted() => break Err(Refusal::CallerLeft),
                Step::Load => shared.load(state, index, &load),
                Step::Evict(victim) => shared.unload(state, victim),
                Step::WaitForRoom if Instant::now() > deadline => break Err(Refusal::NoRoom),
                Step::WaitForRoom | Step::WaitForLoad => shared.wait(state, POLL),
            };
        };
        state.waiting.retain(|&(other, _)| other != ticket);
        shared.changed.notify_all();
        let value = outcome?;
        state.places[index].users += 1;
        Ok(Lease { value, usage: Arc::new(Usage { shared: Arc::clone(shared), index }) })
    }

    /// Unloads the model now, or once it is no longer in use.
    pub fn dismiss(&self, index: usize) {
        let mut state = self.shared.lock();
        state.places[index].keep_alive = Duration::ZERO;
        if state.is_idle(index) {
            drop(self.shared.unload(state, index));
        }
    }

    pub fn set_most_waiting(&self, index: usize, most: usize) {
        self.shared.lock().places[index].terms.most_waiting = most;
    }

    /// Takes a quick look at a loaded model, which doesn't count as a use.
    pub fn peek<R>(&self, index: usize, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.shared.lock().places[index].value.as_deref().map(look)
    }

    /// For a loaded model, how long it stays if no other request comes.
    pub fn time_left(&self, index: usize) -> Option<Duration> {
        let place = &self.shared.lock().places[index];
        place.value.is_some().then(|| place.time_left())
    }
}

impl<T> Drop for Pool<T> {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.shared.changed.notify_all();
        // A panic there was already reported.
        let _ = self.reaper.take().map(JoinHandle::join);
    }
}

impl<T> Shared<T> {
    fn lock(&self) -> Guard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, state: Guard<'a, T>, most: Duration) -> Guard<'a, T> {
        self.changed.wait_timeout(state, most).unwrap_or_else(PoisonError::into_inner).0
    }

    /// Runs `work` without the lock, while the model keeps its room.
    fn moving<'a, R>(
        &'a self,
        mut state: Guard<'a, T>,
        index: usize,
        work: impl FnOnce() -> R,
    ) -> (Guard<'a, T>, std::thread::Result<R>) {
        state.places[index].is_moving = true;
        drop(state);
        let result = catch_unwind(AssertUnwindSafe(work));
        let mut state = self.lock();
        state.places[index].is_moving = false;
        self.changed.notify_all();
        (state, result)
    }

    fn load<'a>(
        &'a self,
        state: Guard<'a, T>,
        index: usize,
        load: impl FnOnce() -> Result<T, String>,
    ) -> Guard<'a, T> {
        let (mut state, loaded) = self.moving(state, index, load);
        let served_below = state.next_ticket;
        let place = &mut state.places[index];
        (place.value, place.failure) = match loaded.unwrap_or(Err("the load panicked".into())) {
            Ok(value) => (Some(Arc::new(value)), None),
            Err(reason) => (None, Some(reason)),
        };
        (place.served_below, place.last_used) = (served_below, Instant::now());
        place.keep_alive = place.terms.keep_alive;
        state
    }

    fn unload<'a>(&'a self, mut state: Guard<'a, T>, index: usize) -> Guard<'a, T> {
        let value = state.places[index].value.take();
        self.moving(state, index, || drop(value)).0
    }

    fn reap(&self) {
        let mut state = self.lock();
        while !state.is_closed {
            let idle = (0..state.places.len()).filter(|&index| state.is_idle(index));
            state = match idle.map(|index| (state.places[index].time_left(), index)).min() {
                Some((Duration::ZERO, index)) => self.unload(state, index),
                Some((left, _)) => self.wait(state, left),
                None => self.wait(state, Duration::MAX),
            };
        }
    }
}

impl<T> State<T> {
    fn join(&mut self, index: usize) -> Result<u64, Refusal> {
        let others = self.waiting.iter().filter(|(_, wanted)| *wanted == index).count();
        if others >= self.places[index].terms.most_waiting {
            return Err(Refusal::TooManyWaiting);
        }
        self.waiting.push((self.next_ticket, index));
        self.next_ticket += 1;
        Ok(self.next_ticket - 1)
    }

    fn next_step(&self, ticket: u64, index: usize) -> Step<T> {
        let place = &self.places[index];
        let was_served = ticket < place.served_below;
        let first_without_room = self.waiting.iter().find(|&&(ticket, wanted)| {
            let place = &self.places[wanted];
            !place.takes_room() && ticket >= place.served_below
        });
        if let Some(value) = &place.value {
            // Or a model that always has a request would never give up its room.
            let must_yield = !was_served
                && first_without_room.is_some_and(|&(other, _)| other < ticket)
                && self.to_drain() == Some(index);
            return if must_yield { Step::WaitForRoom } else { Step::Take(Arc::clone(value)) };
        }
        match &place.failure {
            Some(reason) if was_served => Step::Fail(reason.clone()),
            _ if place.is_moving => Step::WaitForLoad,
            _ if first_without_room.is_some_and(|&(_, other)| other != index) => Step::WaitForRoom,
            _ if self.has_room() => Step::Load,
            _ => self.to_evict().map_or(Step::WaitForRoom, Step::Evict),
        }
    }

    fn has_room(&self) -> bool {
        self.places.iter().filter(|place| place.takes_room()).count() < self.most_loaded
    }

    /// Loaded, and neither in use nor about to be by those that waited for the load.
    fn is_idle(&self, index: usize) -> bool {
        let place = &self.places[index];
        let is_owed = |&(ticket, wanted): &(u64, _)| wanted == index && ticket < place.served_below;
        place.value.is_some() && place.users == 0 && !self.waiting.iter().any(is_owed)
    }

    fn to_evict(&self) -> Option<usize> {
        let idle = (0..self.places.len()).filter(|&index| self.is_idle(index));
        idle.min_by_key(|&index| self.places[index].last_used)
    }

    /// The model that takes no new request while another waits for room: one that can leave at
    /// once, or else the one that has been loaded longest.
    fn to_drain(&self) -> Option<usize> {
        let loaded = (0..self.places.len()).filter(|&index| self.places[index].value.is_some());
        let oldest = || loaded.min_by_key(|&index| self.places[index].served_below);
        self.to_evict().or_else(oldest).filter(|_| !self.has_room())
    }
}

impl<T> Place<T> {
    fn new(terms: Terms) -> Self {
        Self {
            keep_alive: terms.keep_alive,
            terms,
            is_moving: false,
            value: None,
            users: 0,
            last_used: Instant::now(),
            served_below: 0,
            failure: None,
        }
    }

    fn takes_room(&self) -> bool {
        self.is_moving || self.value.is_some()
    }

    fn time_left(&self) -> Duration {
        let idle = if self.users == 0 { self.last_used.elapsed() } else { Duration::ZERO };
        self.keep_alive.saturating_sub(idle)
    }
}

impl<T> Lease<T> {
    /// Replaces the model's idle time until it next loads.
    pub fn keep_alive(&self, time: Duration) {
        self.usage.shared.lock().places[self.usage.index].keep_alive = time;
    }
}

impl<T> Clone for Lease<T> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), usage: Arc::clone(&self.usage) }
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Usage<T> {
    fn drop(&mut self) {
        let place = &mut self.shared.lock().places[self.index];
        (place.users, place.last_used) = (place.users - 1, Instant::now());
        self.shared.changed.notify_all();
    }
}
