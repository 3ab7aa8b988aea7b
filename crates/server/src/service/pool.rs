//! Which models are in memory: each loads on first use, and leaves when idle or when another needs
//! its room, but never while in use.

mod state;
#[cfg(test)]
mod tests;

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use state::{Motion, State, Step, Tenancy};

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

impl<T: Send + Sync + 'static> Pool<T> {
    pub fn new(most_loaded: usize) -> std::io::Result<Self> {
        let state = State::new(most_loaded);
        let shared = Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() });
        let for_reaper = Arc::clone(&shared);
        let reaper = std::thread::Builder::new().name("idle-models".into());
        Ok(Self { shared, reaper: Some(reaper.spawn(move || for_reaper.reap())?) })
    }

    /// Returns the new model's index, which no other will ever have.
    pub fn add(&self, terms: Terms) -> usize {
        let places = &mut self.shared.state.lock().places;
        places.push(Tenancy::new(terms));
        places.len() - 1
    }

    /// Blocks until the model is loaded, by this call's `load` or by another's. A request that
    /// has `held` others is refused where its wait could never end.
    pub fn lease(
        &self,
        index: usize,
        held: &[&Lease<T>],
        is_wanted: impl Fn() -> bool,
        load: impl Fn() -> Result<T, String>,
    ) -> Result<Lease<T>, Refusal> {
        let shared = &self.shared;
        let mut state = shared.state.lock();
        let ticket = state.join(index)?;
        state.held_by_waiting.extend(held.iter().map(|lease| (ticket, lease.usage.index)));
        let deadline = Instant::now() + PATIENCE;
        let outcome = loop {
            state = match state.next_step(ticket, index) {
                Step::Take(value) => break Ok(value),
                Step::Fail(reason) => break Err(Refusal::Failed(reason)),
                _ if !is_wanted() => break Err(Refusal::CallerLeft),
                Step::Load => shared.load(state, index, &load),
                Step::Evict(victim) => shared.unload(state, victim),
                Step::WaitForRoom if !held.is_empty() && state.is_jammed() => {
                    break Err(Refusal::NoRoom);
                }
                Step::WaitForRoom if Instant::now() > deadline => break Err(Refusal::NoRoom),
                Step::WaitForRoom | Step::WaitForLoad => shared.wait(state, POLL),
            };
        };
        state.waiting.retain(|&(other, _)| other != ticket);
        state.held_by_waiting.retain(|&(other, _)| other != ticket);
        shared.changed.notify_all();
        let value = outcome?;
        state.places[index].users += 1;
        Ok(Lease { value, usage: Arc::new(Usage { shared: Arc::clone(shared), index }) })
    }

    /// Unloads the model now, or once it is no longer in use.
    pub fn dismiss(&self, index: usize) {
        let mut state = self.shared.state.lock();
        state.places[index].keep_alive = Duration::ZERO;
        if state.is_idle(index) {
            drop(self.shared.unload(state, index));
        }
    }

    /// This doesn't block: a model that has now had its time is unloaded on another thread.
    pub fn set_terms(&self, index: usize, terms: Terms) {
        let place = &mut self.shared.state.lock().places[index];
        if terms.keep_alive != place.terms.keep_alive || terms.keep_alive.is_zero() {
            place.keep_alive = terms.keep_alive;
        }
        place.terms = terms;
        self.shared.changed.notify_all();
    }

    /// Takes a quick look at a loaded model, which doesn't count as a use.
    pub fn peek<R>(&self, index: usize, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.shared.state.lock().places[index].value.as_deref().map(look)
    }

    /// For a loaded model, how long it stays if no other request comes.
    pub fn time_left(&self, index: usize) -> Option<Duration> {
        let place = &self.shared.state.lock().places[index];
        place.value.is_some().then(|| place.time_left())
    }
}

impl<T> Drop for Pool<T> {
    fn drop(&mut self) {
        self.shared.state.lock().is_closed = true;
        self.shared.changed.notify_all();
        // A panic there was already reported.
        let _ = self.reaper.take().map(JoinHandle::join);
    }
}

impl<T> Shared<T> {
    fn wait<'a>(&self, mut state: Guard<'a, T>, most: Duration) -> Guard<'a, T> {
        self.changed.wait_for(&mut state, most);
        state
    }

    /// Runs `work` without the lock, while the model keeps its room.
    fn moving<'a, R>(
        &'a self,
        mut state: Guard<'a, T>,
        index: usize,
        motion: Motion,
        work: impl FnOnce() -> R,
    ) -> (Guard<'a, T>, std::thread::Result<R>) {
        state.places[index].motion = Some(motion);
        drop(state);
        let result = catch_unwind(AssertUnwindSafe(work));
        let mut state = self.state.lock();
        state.places[index].motion = None;
        self.changed.notify_all();
        (state, result)
    }

    fn load<'a>(
        &'a self,
        state: Guard<'a, T>,
        index: usize,
        load: impl FnOnce() -> Result<T, String>,
    ) -> Guard<'a, T> {
        let (mut state, loaded) = self.moving(state, index, Motion::Loading, load);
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
        self.moving(state, index, Motion::Unloading, || drop(value)).0
    }

    fn reap(&self) {
        let mut state = self.state.lock();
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

impl<T> Lease<T> {
    /// Replaces the model's idle time until it next loads. A model that no new request can have keeps none.
    pub fn keep_alive(&self, time: Duration) {
        let place = &mut self.usage.shared.state.lock().places[self.usage.index];
        if place.terms.most_waiting > 0 {
            place.keep_alive = time;
        }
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
        let place = &mut self.shared.state.lock().places[self.index];
        (place.users, place.last_used) = (place.users - 1, Instant::now());
        self.shared.changed.notify_all();
    }
}
