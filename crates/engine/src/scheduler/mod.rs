//! The loop of the thread that owns a model: seat sequences, run one batch, give each its turn.

mod backend;
mod batch;
mod prefix;
mod slot;
#[cfg(test)]
mod tests;

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::{self, Thread};
use std::time::Instant;

use futures_lite::future;

pub(crate) use backend::{Backend, BatchEntry, FINAL_LAYER};
use batch::Batch;
use slot::{Occupant, Slot};

use crate::Error;
use crate::limits::REST_AFTER;
use crate::queue::Queue;
use crate::sequence::{Sequence, Task};

/// The samples of one request.
pub(crate) type Arrival = Vec<Box<Sequence>>;

/// A sequence back from a turn on another thread, and the index of its slot.
type Returned = (usize, Box<Sequence>);

pub(crate) struct Scheduler<B> {
    backend: B,
    slots: Vec<Slot>,
    queue: Queue<Box<Sequence>>,
    arrivals: Receiver<Arrival>,
    returns: (Sender<Returned>, Receiver<Returned>),
    batch: Batch,
    /// Counts the sequences seated, to tell which slot was filled longest ago.
    seatings: u64,
}

impl<B: Backend> Scheduler<B> {
    pub fn new(backend: B, slots: usize, arrivals: Receiver<Arrival>) -> Self {
        Self {
            backend,
            slots: (0..slots).map(Slot::new).collect(),
            queue: Queue::default(),
            arrivals,
            returns: channel(),
            batch: Batch::default(),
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
            let patience = REST_AFTER.saturating_sub(last_pass.elapsed());
            if !patience.is_zero() {
                thread::park_timeout(patience);
                continue;
            }
            self.backend.rest();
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
        self.queue.drop_cancelled();
        self.slots.iter_mut().for_each(Slot::vacate_if_over);
        self.seat_waiting();
        self.batch.fill(&mut self.slots, &mut self.backend);
        if self.batch.entries.is_empty() {
            return false;
        }
        let away = self.slots.iter().filter(|slot| slot.is_away());
        self.backend.leave_cores(away.count());
        let evaluated = self.backend.evaluate(&self.batch.entries, &self.batch.layers);
        self.batch.drop_fillers(&mut self.slots, &mut self.backend);
        match evaluated {
            Ok(()) => self.give_turns(),
            Err(reason) => self.fail_batch(&reason),
        }
        true
    }

    fn seat_waiting(&mut self) {
        loop {
            // Before each seating, which may overwrite a prefix that another sequence waits for.
            prefix::copy_prefixes(&mut self.slots, &mut self.backend);
            let has_room = self.slots.iter().any(Slot::is_free) || self.unseat_paused();
            let Some(sequence) = has_room.then(|| self.queue.pop()).flatten() else {
                return;
            };
            self.seatings += 1;
            let slot = prefix::choose_slot(&mut self.slots, &sequence).expect("one is free");
            slot.seat(sequence, self.seatings, &mut self.backend);
        }
    }

    /// If another sequence waits, sends one whose client isn't reading back to the queue. It loses
    /// only its cache. Returns whether that freed a slot.
    fn unseat_paused(&mut self) -> bool {
        let is_paused = |slot: &&mut Slot| slot.sequence().is_some_and(|s| !s.can_send());
        let Some(slot) = self.slots.iter_mut().find(is_paused).filter(|_| self.queue.has_next())
        else {
            return false;
        };
        if let Occupant::Here(sequence) = std::mem::replace(&mut slot.occupant, Occupant::Nobody) {
            self.queue.push(sequence);
        }
        true
    }

    fn give_turns(&mut self) {
        for (index, rows) in self.batch.members() {
            let (slot, mut rows) = (&mut self.slots[index], rows.peekable());
            let Some(mut sequence) = rows.peek().and_then(|_| slot.lend()) else {
                continue;
            };
            match &mut sequence.task {
                Task::Generate(generator) => {
                    generator.receive(rows.map(|row| self.backend.logits(row)));
                }
                Task::Read(reader) => {
                    reader.read(&mut sequence.progress, &rows.collect::<Vec<_>>(), &self.backend);
                }
            }
            let is_quick = sequence.generator().is_none_or(|generator| !generator.is_slow);
            let mut turn = Box::pin(sequence.take_turn());
            let finished = is_quick.then(|| future::block_on(future::poll_once(&mut turn)));
            match finished.flatten() {
                Some(sequence) => slot.occupant = Occupant::Here(sequence),
                None => finish_elsewhere(turn, slot, self.returns.0.clone(), thread::current()),
            }
        }
    }

    fn fail_batch(&mut self, reason: &str) {
        tracing::error!(reason, "a forward pass failed");
        let error = Error::Internal(format!("the model failed: {reason}"));
        for (index, _) in self.batch.members() {
            self.slots[index].fail(error.clone(), &mut self.backend);
        }
    }
}

/// The sequence misses batches until its turn is done. A thread costs little beside a slow turn,
/// and there is at most one per slot.
fn finish_elsewhere(
    turn: impl Future<Output = Box<Sequence>> + Send + 'static,
    slot: &mut Slot,
    returns: Sender<Returned>,
    scheduler: Thread,
) {
    let index = slot.index;
    let thread = thread::Builder::new().name("slow-turn".into());
    let spawned = thread.spawn(move || {
        // Fails only if the engine has shut down.
        let _ = returns.send((index, future::block_on(turn)));
        scheduler.unpark();
    });
    if let Err(error) = spawned {
        tracing::error!(%error, "no thread for a slow plugin; its request is dropped");
        slot.occupant = Occupant::Nobody;
    }
}
