//! The loop of the thread that owns a model: seat sequences, run one batch, give each its turn.

mod backend;
mod slot;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::{self, Thread};
use std::time::Duration;

use futures_lite::future;

pub(crate) use backend::{Backend, BatchEntry};
use slot::{Occupant, Slot};

use crate::Error;
use crate::limits::{BATCH_TOKENS, SHARED_PROMPT_TOKENS};
use crate::sequence::Sequence;

/// A sequence whose last turn took longer takes its next one on another thread from the start.
const QUICK_TURN: Duration = Duration::from_millis(2);

/// A sequence back from a turn on another thread, and the index of its slot.
type Returned = (usize, Box<Sequence>);

pub(crate) struct Scheduler<B> {
    backend: B,
    slots: Vec<Slot>,
    queue: VecDeque<Box<Sequence>>,
    arrivals: Receiver<Box<Sequence>>,
    returns: (Sender<Returned>, Receiver<Returned>),
    batch: Vec<BatchEntry>,
    /// Counts the sequences seated, to tell which slot was filled longest ago.
    seatings: u64,
}

impl<B: Backend> Scheduler<B> {
    pub fn new(backend: B, slots: usize, arrivals: Receiver<Box<Sequence>>) -> Self {
        Self {
            backend,
            slots: (0..slots).map(Slot::new).collect(),
            queue: VecDeque::new(),
            arrivals,
            returns: channel(),
            batch: Vec::with_capacity(BATCH_TOKENS),
            seatings: 0,
        }
    }

    /// Runs until the sender of arrivals is dropped. Whoever gives it work unparks this thread.
    pub fn run(mut self) {
        while self.receive() {
            if !self.pass() {
                thread::park();
            }
        }
    }

    /// Returns whether more can arrive.
    fn receive(&mut self) -> bool {
        for (index, sequence) in self.returns.1.try_iter() {
            self.slots[index].occupant = Occupant::Here(sequence);
        }
        loop {
            match self.arrivals.try_recv() {
                Ok(sequence) => self.queue.push_back(sequence),
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }

    /// Returns whether there was anything to evaluate.
    fn pass(&mut self) -> bool {
        self.queue.retain(|sequence| !sequence.is_over());
        self.slots.iter_mut().for_each(Slot::vacate_if_over);
        self.seat_waiting();
        self.fill_batch();
        if self.batch.is_empty() {
            return false;
        }
        match self.backend.evaluate(&self.batch) {
            Ok(()) => self.give_turns(),
            Err(reason) => self.fail_batch(&reason),
        }
        true
    }

    fn seat_waiting(&mut self) {
        while let Some(sequence) = self.queue.front() {
            let free = self.slots.iter_mut().filter(|slot| slot.is_free());
            let Some(slot) = free.max_by_key(|slot| slot.fitness(sequence)) else {
                return;
            };
            self.seatings += 1;
            if let Some(sequence) = self.queue.pop_front() {
                slot.seat(sequence, self.seatings, &mut self.backend);
            }
        }
    }

    /// Every sequence that is one token from its logits goes first. Prompts share what is left,
    /// the oldest first, and get little of it while others stream.
    fn fill_batch(&mut self) {
        self.batch.clear();
        let mut behind = Vec::new();
        let mut streaming = false;
        for slot in &mut self.slots {
            match slot.catch_up(&mut self.backend) {
                0 => {}
                1 => {
                    streaming = true;
                    slot.add_to(&mut self.batch, 1);
                }
                _ => behind.push(slot),
            }
        }
        let limit = match streaming {
            true => self.batch.len() + SHARED_PROMPT_TOKENS,
            false => BATCH_TOKENS,
        };
        behind.sort_by_key(|slot| slot.seating);
        for slot in behind {
            let room = limit - self.batch.len();
            slot.add_to(&mut self.batch, room);
        }
        // llama.cpp runs sequences together only when their ids ascend one by one.
        self.batch.sort_by_key(|entry| entry.slot);
    }

    fn give_turns(&mut self) {
        for (row, entry) in self.batch.iter().enumerate() {
            if !entry.wants_logits {
                continue;
            }
            let slot = &mut self.slots[entry.slot];
            let Some(mut sequence) = slot.lend() else {
                continue;
            };
            self.backend.logits(row).clone_into(&mut sequence.logits);
            let quick = sequence.last_turn <= QUICK_TURN;
            let mut turn = Box::pin(sequence.take_turn());
            let finished = quick.then(|| future::block_on(future::poll_once(&mut turn)));
            match finished.flatten() {
                Some(sequence) => slot.occupant = Occupant::Here(sequence),
                None => finish_elsewhere(turn, slot, self.returns.0.clone(), thread::current()),
            }
        }
    }

    fn fail_batch(&mut self, reason: &str) {
        tracing::error!(reason, "a forward pass failed");
        let error = Error::Internal(format!("the model failed: {reason}"));
        for entries in self.batch.chunk_by(|a, b| a.slot == b.slot) {
            self.slots[entries[0].slot].fail(error.clone(), &mut self.backend);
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
