//! Lets added stages start a few at a time, in fair order, for all models of the process.
//!
//! A start can take a core for seconds, and there can be as many as the queues have places.

use std::sync::LazyLock;

use parking_lot::{Condvar, Mutex};

use crate::engine::usable_cores;
use crate::queue::{Queue, Waiting};
use crate::sequence::Origin;

/// Half of the cores are left to the models.
pub(crate) static STARTS: LazyLock<Starts> =
    LazyLock::new(|| Starts::new((usable_cores() / 2).max(2)));

pub(crate) struct Starts {
    at_once: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: Queue<Ticket>,
    running: Vec<Ticket>,
    issued: u64,
}

struct Ticket {
    number: u64,
    origin: Origin,
}

/// The start is over when this is dropped.
pub(crate) struct Permit<'a> {
    starts: &'a Starts,
    number: u64,
}

impl Starts {
    fn new(at_once: usize) -> Self {
        Self { at_once, state: Mutex::default(), changed: Condvar::new() }
    }

    pub fn running(&self) -> usize {
        self.state.lock().running.len()
    }

    /// This blocks.
    pub fn wait_for_turn(&self, origin: &Origin) -> Permit<'_> {
        let mut state = self.state.lock();
        let number = state.issued;
        state.issued += 1;
        state.waiting.push(Ticket { number, origin: origin.clone() });
        loop {
            if let Some(place) =
                self.next(&state).filter(|&p| state.waiting.get(p).number == number)
            {
                let ticket = state.waiting.take(place);
                state.running.push(ticket);
                self.changed.notify_all();
                return Permit { starts: self, number };
            }
            self.changed.wait(&mut state);
        }
    }

    /// No line gets the last place, so that its slow starts don't hold up another's quick one.
    fn next(&self, State { waiting, running, .. }: &State) -> Option<usize> {
        let own = |ticket: &Ticket| {
            let count = running.iter().filter(|own| own.origin.shares_line(&ticket.origin)).count();
            (count + 1 < self.at_once).then_some(count)
        };
        waiting.next_by(own).filter(|_| running.len() < self.at_once)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.starts.state.lock().running.retain(|ticket| ticket.number != self.number);
        self.starts.changed.notify_all();
    }
}

impl Waiting for Ticket {
    fn origin(&self) -> &Origin {
        &self.origin
    }

    fn is_cancelled(&self) -> bool {
        false
    }
}

#[test]
fn one_owners_starts_leave_a_place_for_another() {
    let starts = Starts::new(2);
    let origin = |owner: &str| Origin { owner: Some(owner.into()), request: 0 };
    let issued = |count| {
        while starts.state.lock().issued < count {
            std::thread::yield_now();
        }
    };
    std::thread::scope(|scope| {
        let slow = starts.wait_for_turn(&origin("greedy"));
        let behind =
            [(); 3].map(|()| scope.spawn(|| drop(starts.wait_for_turn(&origin("greedy")))));
        issued(4);
        assert_eq!(starts.running(), 1);
        let quick = starts.wait_for_turn(&origin("modest"));
        let third = scope.spawn(|| drop(starts.wait_for_turn(&origin("late"))));
        issued(6);
        assert!(starts.running() == 2 && !third.is_finished());
        drop(quick);
        third.join().unwrap();
        assert!(behind.iter().all(|thread| !thread.is_finished()));
        drop(slow);
    });
    assert_eq!(starts.running(), 0);
}
