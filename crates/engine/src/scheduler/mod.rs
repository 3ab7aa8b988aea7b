//! The loop of the thread that owns a model: seat sequences, run one batch, give each its turn.

mod batch;
mod lanes;
mod seating;
mod slot;
#[cfg(test)]
mod tests;

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread;
use std::time::Instant;

use futures_lite::future;

use batch::Batch;
use lanes::Cells;
use slot::{Occupant, Slot};

use crate::Error;
use crate::backend::Backend;
use crate::cache::Cache;
use crate::limits::{PEER_PATIENCE, REST_AFTER};
use crate::queue::Queue;
use crate::sequence::Sequence;
use crate::starts::STARTS;

/// The samples of one request.
pub(crate) type Arrival = Vec<Box<Sequence>>;

/// A sequence back from a turn on another thread, and the index of its slot.
type Returned = (usize, Box<Sequence>);

pub(crate) struct Scheduler<B> {
    cache: Cache<B>,
    slots: Vec<Slot>,
    queue: Queue<Box<Sequence>>,
    arrivals: Receiver<Arrival>,
    returns: (Sender<Returned>, Receiver<Returned>),
    batch: Batch,
    /// Counts the sequences seated, to tell which slot was filled longest ago.
    seatings: u64,
}

impl<B: Backend> Scheduler<B> {
    /// A pass has `prompt_tokens` of prompts at most.
    pub fn new(cache: Cache<B>, prompt_tokens: usize, arrivals: Receiver<Arrival>) -> Self {
        Self {
            slots: (0..cache.seats()).map(|index| Slot { index, ..Slot::default() }).collect(),
            cache,
            queue: Queue::default(),
            arrivals,
            returns: channel(),
            batch: Batch::new(prompt_tokens),
            seatings: 0,
        }
    }

    /// Runs until the sender of arrivals is dropped. Whoever gives it work unparks this thread.
    pub fn run(mut self) {
        let mut last_pass = Instant::now();
        while self.receive() {
            if self.pass() {
                last_pass = Instant::now();
                continue;
            }
            let mut seated = self.slots.iter().filter_map(Slot::sequence);
            if seated.any(Sequence::is_waiting) || self.queue.iter_mut().any(|own| own.is_waiting())
            {
                self.cache.backend.rest();
                thread::park_timeout(PEER_PATIENCE);
                continue;
            }
            let patience = REST_AFTER.saturating_sub(last_pass.elapsed());
            if !patience.is_zero() {
                thread::park_timeout(patience);
                continue;
            }
            self.cache.backend.rest();
            thread::park();
        }
    }

    /// Returns whether more can arrive.
    fn receive(&mut self) -> bool {
        for (index, sequence) in self.returns.1.try_iter() {
            self.slots[index].occupant = Occupant::Here(sequence);
        }
        loop {
            match self.arrivals.try_recv() {
                Ok(samples) => samples.into_iter().for_each(|sample| self.queue.push(sample)),
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }

    /// Returns whether there was anything to evaluate.
    fn pass(&mut self) -> bool {
        self.exchange_mail();
        self.queue.drop_cancelled();
        self.update_slots();
        self.assign_lanes(Cells::ToBeFound);
        self.make_room();
        self.seat_waiting();
        self.assign_lanes(Cells::AsTheyAre);
        let spare_cells = self.cache.backend.free_cells().saturating_sub(self.cells_due());
        self.batch.fill(&mut self.slots, &self.cache, spare_cells);
        if self.batch.entries.is_empty() {
            return false;
        }
        let away = self.slots.iter().filter(|slot| slot.is_away());
        self.cache.backend.leave_cores(away.count() + STARTS.running());
        match self.cache.evaluate(&self.batch.entries, &self.batch.taps) {
            Ok(()) => self.give_turns(),
            Err(reason) => self.fail_batch(&reason),
        }
        true
    }

    fn exchange_mail(&mut self) {
        let seated = || self.slots.iter().filter_map(Slot::sequence);
        // Before the other model begins, or it would share the cores with this one for a whole pass.
        if seated().any(Sequence::has_mail) && seated().all(Sequence::is_waiting) {
            self.cache.backend.rest();
        }
        self.slots.iter_mut().filter_map(Slot::sequence_mut).for_each(Sequence::exchange_mail);
        self.queue.iter_mut().for_each(|sequence| sequence.exchange_mail());
    }

    fn give_turns(&mut self) {
        for member in &self.batch.members {
            let (runner, rows) = (member.runner, self.batch.output_rows(member));
            let sequence = self.slots[runner.slot].sequence_mut().filter(|_| !rows.is_empty());
            sequence
                .into_iter()
                .for_each(|own| own.receive(runner.strand, &rows, &self.cache.backend));
        }
        for slot in self.slots.iter_mut().filter(|slot| self.batch.has(slot.index)) {
            let is_due = slot.sequence().is_some_and(Sequence::is_due_a_turn);
            let Some(sequence) = is_due.then(|| slot.replace(Occupant::Away)).flatten() else {
                continue;
            };
            let is_quick = sequence.generator().is_none_or(|generator| !generator.is_slow);
            let mut turn = Box::pin(sequence.take_turn());
            let finished = is_quick.then(|| future::block_on(future::poll_once(&mut turn)));
            if let Some(sequence) = finished.flatten() {
                slot.occupant = Occupant::Here(sequence);
            } else if let Err(error) = finish_elsewhere(turn, slot.index, self.returns.0.clone()) {
                tracing::error!(%error, "no thread for a slow plugin; its request is dropped");
                slot.occupant = Occupant::Nobody;
                slot.lanes.drain(..).for_each(|lane| self.cache.close(lane.index, &[], false));
            }
        }
    }

    fn fail_batch(&mut self, reason: &str) {
        tracing::error!(reason, "a forward pass failed");
        let error = Error::Internal(format!("the model failed: {reason}"));
        let members = self.slots.iter_mut().filter(|slot| self.batch.has(slot.index));
        members.filter_map(Slot::sequence_mut).for_each(|sequence| sequence.fail(error.clone()));
    }
}

/// The sequence misses batches until its turn is done. A thread costs little beside a slow turn,
/// and there is at most one per slot.
fn finish_elsewhere(
    turn: impl Future<Output = Box<Sequence>> + Send + 'static,
    index: usize,
    returns: Sender<Returned>,
) -> std::io::Result<()> {
    let (scheduler, thread) = (thread::current(), thread::Builder::new().name("slow-turn".into()));
    let finish = move || {
        // Fails only if the engine has shut down.
        let _ = returns.send((index, future::block_on(turn)));
        scheduler.unpark();
    };
    thread.spawn(finish).map(drop)
}
