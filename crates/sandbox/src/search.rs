//! A plugin as the engine's `Search`.
//!
//! The plugin's `run` is one long call on a fiber. Each call that it makes to `branches` leaves a move
//! in an `Exchange` and suspends the fiber, which goes on when the engine has left its reply there.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use logitbox_engine::{
    Choice, FinishReason, Move, Needs, Reply, Search, Stage, StageError, Start, Token, Work,
};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use wasmtime::{Result, bail, ensure, format_err};

use crate::Limits;
use crate::bindings::{Searching, branches};
use crate::freeing::free;
use crate::host::{Export, Host};
use crate::instance::{Instance, explained, flatten};
use crate::limits::MAX_MOVES_PER_PASS;
use crate::stage::PluginStage;

const VECTORS_PER_BRANCH: usize = 5;

type Run = Pin<Box<dyn Future<Output = Result<(), String>> + Send>>;

pub(crate) struct PluginSearch {
    /// It has the instance until that runs.
    pub stage: PluginStage,
    run: Option<Run>,
    exchange: Arc<Mutex<Exchange>>,
}

#[derive(Default)]
pub(crate) struct Exchange {
    asked: Option<Move>,
    reply: Option<Reply>,
    emitted: Vec<Box<RawValue>>,
    memory_bytes: usize,
    spent: Spent,
}

#[derive(Default)]
struct Spent {
    /// Beside the first.
    branches: usize,
    passes: usize,
    /// The branches that it has forked, and those that it has asked to advance.
    tokens: usize,
    moves_since_pass: usize,
}

impl PluginSearch {
    pub fn new(stage: PluginStage) -> Self {
        Self { stage, run: None, exchange: Arc::default() }
    }
}

async fn run(mut instance: Instance, exchange: Arc<Mutex<Exchange>>) -> Result<(), String> {
    let raw = instance.raw;
    let (_, store) = instance.enter(Export::Run);
    store.data_mut().exchange = Some(Arc::clone(&exchange));
    let exports = explained(Searching::new(&mut *store, &raw), store)?;
    let outcome = flatten(exports.logitbox_plugin_search().call_run(&mut *store).await, store);
    exchange.lock().take_from(store.data_mut());
    outcome
}

impl Drop for PluginSearch {
    fn drop(&mut self) {
        let bytes = self.exchange.lock().memory_bytes;
        self.run.take().into_iter().for_each(|run| free(run, bytes));
    }
}

impl Search for PluginSearch {
    fn start<'a>(&'a mut self, start: Start<'a>) -> Work<'a, ()> {
        Work::later(async move {
            self.stage.start(start).outcome().await?;
            match self.stage.take_needs() == Needs::default() {
                true => Ok(()),
                false => Err(StageError::Failed("a search can use no other power".into())),
            }
        })
    }

    fn resume(&mut self, reply: Reply) -> Work<'_, Option<Move>> {
        match self.stage.instance.take() {
            Some(instance) => self.run = Some(Box::pin(run(instance, Arc::clone(&self.exchange)))),
            None => self.exchange.lock().reply = Some(reply),
        }
        Work::later(poll_fn(|context| {
            match self.run.as_mut().map_or(Poll::Ready(Ok(())), |run| run.as_mut().poll(context)) {
                Poll::Ready(outcome) => {
                    self.run = None;
                    Poll::Ready(outcome.map(|()| None).map_err(StageError::Failed))
                }
                // Without a move it has only yielded, and has asked to be woken.
                Poll::Pending => match self.exchange.lock().asked.take() {
                    Some(asked) => Poll::Ready(Ok(Some(asked))),
                    None => Poll::Pending,
                },
            }
        }))
    }

    fn take_emitted(&mut self) -> Vec<Box<RawValue>> {
        let mut emitted = self.stage.take_emitted();
        emitted.append(&mut self.exchange.lock().emitted);
        emitted
    }

    fn took(&mut self, time: Duration) {
        self.stage.took(time);
    }
}

impl Exchange {
    fn take_from(&mut self, host: &mut Host) {
        self.emitted.append(&mut host.emitted);
        self.memory_bytes = host.memory_bytes;
    }
}

impl Spent {
    fn add(&mut self, asked: &Move, limits: &Limits) -> Result<()> {
        self.moves_since_pass += 1;
        match asked {
            Move::Fork(_) => (self.branches, self.tokens) = (self.branches + 1, self.tokens + 1),
            Move::Discard(_) => self.branches = self.branches.saturating_sub(1),
            Move::Advance(all) => {
                (self.passes, self.tokens) = (self.passes + 1, self.tokens + all.len());
            }
            _ => {}
        }
        let Limits { branches, search_passes, search_tokens, .. } = *limits;
        ensure!(self.branches < branches.get() as usize, "it had more than branches = {branches}");
        ensure!(
            self.passes <= search_passes as usize,
            "it asked for more than search_passes = {search_passes}"
        );
        ensure!(
            self.tokens <= search_tokens as usize,
            "it forked and advanced more than search_tokens = {search_tokens}"
        );
        ensure!(
            self.moves_since_pass <= MAX_MOVES_PER_PASS,
            "it made more than {MAX_MOVES_PER_PASS} calls without a pass"
        );
        Ok(())
    }
}

impl Host {
    /// `step_ms` bounds its own time from one pass to the next.
    async fn ask(&mut self, asked: Move) -> Result<Reply> {
        let exchange = self.exchange.clone();
        let exchange = exchange.ok_or_else(|| format_err!("it may use branches only in `run`"))?;
        self.check_time()?;
        let is_advance = matches!(asked, Move::Advance(_));
        {
            let mut exchange = exchange.lock();
            exchange.spent.add(&asked, &self.limits)?;
            self.pay_for(exchange.spent.branches)?;
            exchange.take_from(self);
            exchange.asked = Some(asked);
        }
        let reply = poll_fn(|_| exchange.lock().reply.take().map_or(Poll::Pending, Poll::Ready));
        let reply = reply.await;
        if is_advance && reply == Reply::Whether(true) {
            exchange.lock().spent.moves_since_pass = 0;
            self.begin(Export::Run);
        } else {
            self.go_on();
        }
        Ok(reply)
    }

    /// The engine holds several logit vectors for each branch.
    fn pay_for(&mut self, branches: usize) -> Result<()> {
        let logits = self.tokenizer.as_ref().map_or(0, |own| own.vocabulary().size());
        let bytes = self.memory_bytes + branches * VECTORS_PER_BRANCH * logits * size_of::<f32>();
        let has_room = self.share.as_mut().is_none_or(|share| share.grow_to(bytes));
        ensure!(has_room, "its branches need more than is left of plugin_memory_mb");
        Ok(())
    }

    async fn choices(&mut self, asked: Move) -> Result<Vec<branches::Choice>> {
        let Reply::Choices(choices) = self.ask(asked).await? else { bail!(MISMATCH) };
        let convert = |Choice { token, logprob, score }| branches::Choice { token, logprob, score };
        Ok(choices.into_iter().map(convert).collect())
    }
}

const MISMATCH: &str = "the engine's reply doesn't fit the call";

impl branches::Host for Host {
    async fn fork(&mut self, branch: u32) -> Result<u32> {
        let Reply::Branch(fork) = self.ask(Move::Fork(branch)).await? else { bail!(MISMATCH) };
        Ok(fork)
    }

    async fn discard(&mut self, branch: u32) -> Result<()> {
        self.ask(Move::Discard(branch)).await.map(drop)
    }

    async fn advance(&mut self, branches: Vec<u32>) -> Result<()> {
        self.ask(Move::Advance(branches)).await.map(drop)
    }

    async fn best(&mut self, branch: u32, count: u32) -> Result<Vec<branches::Choice>> {
        self.choices(Move::Best(branch, count as usize)).await
    }

    async fn draw(&mut self, branch: u32, number: Option<f64>) -> Result<Option<branches::Choice>> {
        Ok(self.choices(Move::Draw(branch, number)).await?.pop())
    }

    async fn allowed_mass(&mut self, branch: u32) -> Result<f64> {
        let reply = self.ask(Move::AllowedMass(branch)).await?;
        let Reply::LogMass(mass) = reply else { bail!(MISMATCH) };
        Ok(mass)
    }

    async fn may_end(&mut self, branch: u32) -> Result<bool> {
        Ok(self.ask(Move::MayEnd(branch)).await? == Reply::Whether(true))
    }

    async fn extend(&mut self, branch: u32, token: Token) -> Result<bool> {
        Ok(self.ask(Move::Extend(branch, token)).await? == Reply::Whether(true))
    }

    async fn cut(&mut self, branch: u32, length: u32) -> Result<()> {
        self.ask(Move::Cut(branch, length as usize)).await.map(drop)
    }

    async fn reseed(&mut self, branch: u32, sample: u32) -> Result<()> {
        self.ask(Move::Reseed(branch, sample as usize)).await.map(drop)
    }

    async fn inspect(&mut self, branch: u32) -> Result<branches::State> {
        let Reply::State(state) = self.ask(Move::Inspect(branch)).await? else { bail!(MISMATCH) };
        let ending = state.ending.map(|reason| match reason {
            FinishReason::EndToken => branches::Ending::EndToken,
            FinishReason::Length => branches::Ending::Length,
            FinishReason::StopString => branches::Ending::StopString,
            FinishReason::Stage => branches::Ending::Plugin,
        });
        Ok(branches::State {
            length: state.length as u32,
            logprob: state.logprob,
            score: state.score,
            ending,
            is_cut_short: state.is_cut_short,
        })
    }

    async fn tokens(&mut self, branch: u32) -> Result<Vec<Token>> {
        let Reply::Tokens(tokens) = self.ask(Move::Tokens(branch)).await? else { bail!(MISMATCH) };
        Ok(tokens)
    }

    async fn commit_shared(&mut self) -> Result<()> {
        self.ask(Move::CommitShared).await.map(drop)
    }

    async fn commit(&mut self, branch: u32) -> Result<()> {
        self.ask(Move::Commit(branch)).await.map(drop)
    }
}
