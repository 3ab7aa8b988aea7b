//! What a request for a model does next, given who is loaded and who waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Refusal, Terms};

pub(super) struct State<T> {
    pub places: Vec<Tenancy<T>>,
    most_loaded: usize,
    /// Tickets with the model that each waits for, the oldest first.
    pub waiting: Vec<(u64, usize)>,
    /// Tickets with a model that each keeps in use as it waits.
    pub held_by_waiting: Vec<(u64, usize)>,
    pub next_ticket: u64,
    pub is_closed: bool,
}

pub(super) struct Tenancy<T> {
    pub terms: Terms,
    /// Set while it takes up room but can't be used.
    pub motion: Option<Motion>,
    pub value: Option<Arc<T>>,
    pub users: usize,
    pub last_used: Instant,
    /// The terms' own, or what a request asked for since the load.
    pub keep_alive: Duration,
    /// The tickets below this were waiting when the last load ended, and share its outcome.
    pub served_below: u64,
    pub failure: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Motion {
    Loading,
    Unloading,
}

pub(super) enum Step<T> {
    Take(Arc<T>),
    Fail(String),
    Load,
    Evict(usize),
    WaitForLoad,
    WaitForRoom,
}

impl<T> State<T> {
    pub fn new(most_loaded: usize) -> Self {
        let (places, waiting, held_by_waiting) = Default::default();
        Self { places, most_loaded, waiting, held_by_waiting, next_ticket: 0, is_closed: false }
    }

    pub fn join(&mut self, index: usize) -> Result<u64, Refusal> {
        let others = self.waiting.iter().filter(|(_, wanted)| *wanted == index).count();
        if others >= self.places[index].terms.most_waiting {
            return Err(Refusal::TooManyWaiting);
        }
        self.waiting.push((self.next_ticket, index));
        self.next_ticket += 1;
        Ok(self.next_ticket - 1)
    }

    pub fn next_step(&self, ticket: u64, index: usize) -> Step<T> {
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
            _ if place.motion.is_some() => Step::WaitForLoad,
            _ if first_without_room.is_some_and(|&(_, other)| other != index) => Step::WaitForRoom,
            _ if self.has_room() => Step::Load,
            _ if self.room_is_coming() => Step::WaitForRoom,
            _ => self.to_evict().map_or(Step::WaitForRoom, Step::Evict),
        }
    }

    /// Whether all of the room is kept by requests that wait for more.
    pub fn is_jammed(&self) -> bool {
        let is_kept = |index| self.held_by_waiting.iter().any(|&(_, held)| held == index);
        let mut loaded = (0..self.places.len()).filter(|&index| self.places[index].takes_room());
        !self.has_room() && loaded.all(is_kept)
    }

    fn has_room(&self) -> bool {
        self.places.iter().filter(|place| place.takes_room()).count() < self.most_loaded
    }

    fn room_is_coming(&self) -> bool {
        self.places.iter().any(|place| place.motion == Some(Motion::Unloading))
    }

    /// Loaded, and neither in use nor about to be by those that waited for the load.
    pub fn is_idle(&self, index: usize) -> bool {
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

impl<T> Tenancy<T> {
    pub fn new(terms: Terms) -> Self {
        Self {
            keep_alive: terms.keep_alive,
            terms,
            motion: None,
            value: None,
            users: 0,
            last_used: Instant::now(),
            served_below: 0,
            failure: None,
        }
    }

    fn takes_room(&self) -> bool {
        self.motion.is_some() || self.value.is_some()
    }

    pub fn time_left(&self) -> Duration {
        let idle = if self.users == 0 { self.last_used.elapsed() } else { Duration::ZERO };
        self.keep_alive.saturating_sub(idle)
    }
}
