//! A companion on another model. Its leader sends it orders, and it runs as a sequence of that
//! model's scheduler. The two take turns, so each has all of the cores.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::{self, Thread};

use super::{Origin, Progress, Sequence, Strand, StrandId, Task};
use crate::sampling::distribution::Distribution;
use crate::sampling::logits::{BANNED, check_model_output};
use crate::sampling::ranking::best;
use crate::{Error, Token, Usage, Vocabulary};

/// How far to go on by the model's own best tokens.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    pub most: usize,
    pub min_probability: f32,
}

struct Order {
    strands: Vec<Strand>,
    ahead: Option<Ahead>,
    leader: Option<Thread>,
}

#[derive(Default)]
struct Answer {
    logits: Vec<(StrandId, Vec<f32>)>,
    guess: Vec<Token>,
    /// Spent on this order.
    tokens: usize,
    passes: usize,
}

/// The leader's end.
pub(crate) struct Peer {
    pub window: usize,
    // Dropped before the thread is woken to notice that.
    orders: Sender<Order>,
    scheduler: WakesOnDrop,
    answers: Receiver<Result<Answer, Error>>,
    unsent: Option<Order>,
    is_awaited: bool,
    logits: Vec<(StrandId, Vec<f32>)>,
}

struct WakesOnDrop(Thread);

/// The other end.
pub(crate) struct Server {
    orders: Receiver<Order>,
    answers: Sender<Result<Answer, Error>>,
    vocabulary: Arc<Vocabulary>,
    /// Vocabularies can differ in the unused tokens at their ends.
    leaders_size: usize,
    /// What is left of the order that it works on.
    ahead: Option<Ahead>,
    due: Vec<StrandId>,
    answer: Answer,
    unsent: Option<Result<Answer, Error>>,
    leader: Option<Thread>,
}

impl Peer {
    /// The sequence is for the `scheduler` of a model with this `vocabulary` and `window`.
    pub fn new(
        origin: Origin,
        scheduler: Thread,
        vocabulary: &Arc<Vocabulary>,
        window: usize,
        leaders_size: usize,
    ) -> (Self, Box<Sequence>) {
        let ((orders, inbox), (outbox, answers)) = (channel(), channel());
        let server = Server {
            orders: inbox,
            answers: outbox,
            vocabulary: Arc::clone(vocabulary),
            leaders_size,
            ahead: None,
            due: Vec::new(),
            answer: Answer::default(),
            unsent: None,
            leader: None,
        };
        let peer = Self {
            window,
            orders,
            scheduler: WakesOnDrop(scheduler),
            answers,
            unsent: None,
            is_awaited: false,
            logits: Vec::new(),
        };
        let task = Task::Serve(Box::new(server));
        (peer, Box::new(Sequence { progress: Progress::new(origin, 0), task }))
    }

    /// Adds a strand to the next order.
    pub(super) fn order(&mut self, strand: Strand, ahead: Option<Ahead>) {
        let order = self.unsent.get_or_insert(Order { strands: Vec::new(), ahead, leader: None });
        order.strands.push(strand);
        self.is_awaited = true;
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    pub(super) fn has_mail(&self) -> bool {
        self.unsent.is_some()
    }

    /// On the leader's scheduler thread, which the answer is to wake.
    pub(super) fn send(&mut self) {
        if let Some(order) = self.unsent.take() {
            // If the other end is gone, `receive` says so.
            let _ = self.orders.send(Order { leader: Some(thread::current()), ..order });
            self.scheduler.0.unpark();
        }
    }

    /// Returns the guess of an answer that has come.
    pub(super) fn receive(&mut self, usage: &mut Usage) -> Result<Option<Vec<Token>>, Error> {
        let answer = match self.answers.try_recv() {
            Ok(answer) => answer?,
            Err(TryRecvError::Empty) => return Ok(None),
            Err(TryRecvError::Disconnected) => return Err(Error::dropped()),
        };
        usage.companion_tokens += answer.tokens;
        usage.companion_passes += answer.passes;
        (self.logits, self.is_awaited) = (answer.logits, false);
        Ok(Some(answer.guess))
    }

    pub(super) fn logits(&self, id: StrandId) -> Option<&[f32]> {
        self.logits.iter().find(|(own, _)| *own == id).map(|(_, logits)| &logits[..])
    }
}

impl Drop for WakesOnDrop {
    fn drop(&mut self) {
        self.0.unpark();
    }
}

impl Server {
    pub(super) fn is_waiting(&self) -> bool {
        self.due.is_empty()
    }

    pub(super) fn has_mail(&self) -> bool {
        self.unsent.is_some()
    }

    pub(super) fn send_mail(&mut self) {
        if let Some(answer) = self.unsent.take() {
            // Fails only if the leader has ended.
            let _ = self.answers.send(answer);
            self.leader.iter().for_each(Thread::unpark);
        }
    }

    pub(super) fn fetch_mail(&mut self, progress: &mut Progress) {
        let Order { mut strands, ahead, leader } = match self.orders.try_recv() {
            Ok(order) => order,
            Err(TryRecvError::Empty) => return,
            Err(TryRecvError::Disconnected) => return progress.end(),
        };
        let last = self.vocabulary.size() as Token - 1;
        for strand in &mut strands {
            strand.claim.request = progress.origin.request;
            strand.tokens.iter_mut().for_each(|token| *token = last.min(*token));
        }
        self.due = strands.iter().filter(|own| own.is_due()).map(|own| own.id).collect();
        (self.ahead, self.leader) = (ahead, leader);
        progress.replace_strands(strands);
    }

    pub(super) fn fail(&mut self, progress: &mut Progress, error: Error) {
        self.unsent = Some(Err(error));
        self.send_mail();
        progress.end();
    }

    pub(super) fn take_turn(&mut self, progress: &mut Progress) {
        for strand in progress.strands.iter_mut().filter(|own| self.due.contains(&own.id)) {
            let logits = &mut strand.output.logits[0];
            if let Err(error) = check_model_output(logits) {
                return self.fail(progress, error);
            }
            let Some(Ahead { most, min_probability }) = self.ahead else {
                let usable = logits.iter().copied().filter(|&logit| logit != BANNED);
                logits.resize(self.leaders_size, usable.fold(0.0, f32::min));
                self.answer.logits.push((strand.id, std::mem::take(logits)));
                continue;
            };
            let best = best(logits);
            // Nothing follows an end token, so evaluating it would gain nothing.
            if (best.token as usize) < self.leaders_size && !self.vocabulary.is_end(best.token) {
                // Even an unlikely one, since its pass is paid for. Only the next is then not worth another.
                self.answer.guess.push(best.token);
                let probability = Distribution::new(logits).probability(best.logit);
                if self.answer.guess.len() < most && probability >= f64::from(min_probability) {
                    return strand.tokens.push(best.token);
                }
            }
        }
        self.due.clear();
        let Usage { forward_passes, .. } = std::mem::take(&mut progress.usage);
        self.answer.passes = forward_passes;
        self.answer.tokens = std::mem::take(&mut progress.evaluated);
        self.unsent = Some(Ok(std::mem::take(&mut self.answer)));
    }
}
