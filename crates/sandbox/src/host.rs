//! The `host` interface, and the account of what an instance has spent.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use logitbox_engine::{Needs, RandomStream, Shape, Sights, Token, Tokenizer, Vocabulary};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use wasmtime::{ResourceLimiter, Result, UpdateDeadline, bail, ensure, format_err};

use crate::Limits;
use crate::bindings::host;
use crate::budget::Share;
use crate::clock::{ALERT_TICK, Clock, Ticking};
use crate::limits::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLES, MESSAGE_OVERHEAD};
use crate::search::Exchange;
use crate::spellings::Spellings;
use crate::stopwatch::Stopwatch;

/// A call that has run this long yields, so that the scheduler can move it off its thread.
const QUICK_CALL: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Export {
    Instantiate,
    Describe,
    Prepare,
    Start,
    Draft,
    Step,
    Accept,
    Rewind,
    Finish,
    Fork,
    Run,
}

impl Export {
    pub fn name(self) -> &'static str {
        match self {
            Self::Instantiate => "initialisation",
            Self::Describe => "`describe`",
            Self::Prepare => "`prepare`",
            Self::Start => "`start`",
            Self::Draft => "`draft`",
            Self::Step => "`step`",
            Self::Accept => "`accept`",
            Self::Rewind => "`rewind`",
            Self::Finish => "`finish`",
            Self::Fork => "a fork",
            Self::Run => "`run`",
        }
    }

    fn time_limit(self, limits: &Limits) -> (&'static str, NonZeroU32) {
        match self {
            Self::Prepare => ("prepare_ms", limits.prepare_ms),
            Self::Instantiate | Self::Describe | Self::Start | Self::Fork => {
                ("start_ms", limits.start_ms)
            }
            _ => ("step_ms", limits.step_ms),
        }
    }

    fn may_run_on_model_thread(self) -> bool {
        !matches!(self, Self::Instantiate | Self::Describe | Self::Prepare | Self::Start)
    }

    /// Only such a call may use `random` and `emit`.
    fn shapes_output(self) -> bool {
        !matches!(self, Self::Instantiate | Self::Describe | Self::Prepare | Self::Draft)
    }
}

pub(crate) struct Host {
    /// For the log.
    pub name: Arc<str>,
    /// Of the request that made it, since later calls come from the model's thread.
    pub span: tracing::Span,
    pub limits: Limits,
    /// Absent in `describe`.
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub random: Option<RandomStream>,
    pub sample: usize,
    pub shape: Shape,
    pub needs: Needs,
    pub sights: Sights,
    /// For a search that is running.
    pub exchange: Option<Arc<Mutex<Exchange>>>,
    pub emitted: Vec<Box<RawValue>>,
    /// The message that a kit logs just before it traps.
    pub panic: Option<String>,
    /// Linear memory never shrinks, so this is its peak.
    pub memory_bytes: usize,
    /// Of the memory of all running plugins. Loading and preparing take none.
    pub share: Option<Share>,
    call: Export,
    call_began: Instant,
    stopwatch: Stopwatch,
    clock: Ticking,
    spellings: Spellings,
    table_elements: usize,
    emitted_bytes: usize,
    /// With its forks.
    logged_bytes: Arc<AtomicUsize>,
}

impl Host {
    pub fn new(
        name: Arc<str>,
        limits: Limits,
        tokenizer: Option<Arc<Tokenizer>>,
        clock: &Clock,
    ) -> Self {
        Self {
            name,
            span: tracing::Span::current(),
            limits,
            tokenizer,
            random: None,
            sample: 0,
            shape: Shape::default(),
            needs: Needs::default(),
            sights: Sights::default(),
            exchange: None,
            emitted: Vec::new(),
            panic: None,
            share: None,
            call: Export::Instantiate,
            call_began: Instant::now(),
            stopwatch: Stopwatch::start(),
            clock: clock.keep_ticking(),
            spellings: Spellings::default(),
            memory_bytes: 0,
            table_elements: 0,
            emitted_bytes: 0,
            logged_bytes: Arc::default(),
        }
    }

    /// Takes over all that a fork has beside its memory.
    pub fn inherit(&mut self, original: &Self) {
        (self.span, self.random) = (original.span.clone(), original.random.clone());
        (self.sample, self.shape) = (original.sample, original.shape);
        (self.needs, self.emitted_bytes) = (original.needs.clone(), original.emitted_bytes);
        self.logged_bytes = Arc::clone(&original.logged_bytes);
    }

    /// What it has emitted and logged no longer counts toward its limits.
    pub fn forget_output(&mut self) {
        self.emitted.clear();
        (self.emitted_bytes, self.logged_bytes) = Default::default();
    }

    pub fn call(&self) -> Export {
        self.call
    }

    pub fn begin(&mut self, call: Export) {
        (self.call, self.call_began, self.panic) = (call, Instant::now(), None);
        self.stopwatch = Stopwatch::start();
    }

    /// After a wait in the middle of a call, which isn't charged to it.
    pub fn go_on(&mut self) {
        self.call_began = Instant::now();
        self.stopwatch.skip();
    }

    /// Runs at each tick of the clock that finds the plugin running.
    pub fn on_tick(&self) -> Result<UpdateDeadline> {
        let is_slow = self.call_began.elapsed() >= QUICK_CALL;
        if is_slow && self.call.may_run_on_model_thread() {
            self.clock.alert();
        }
        self.check_time()?;
        Ok(if is_slow { UpdateDeadline::Yield(1) } else { UpdateDeadline::Continue(1) })
    }

    /// Runs after each call, which can begin and end between two ticks.
    pub fn on_return(&self) -> Result<()> {
        let passed = self.call_began.elapsed();
        if passed >= ALERT_TICK && self.call.may_run_on_model_thread() {
            self.clock.alert();
        }
        // No limit is that low, and reading the processor's time takes a system call.
        if passed < QUICK_CALL { Ok(()) } else { self.check_time() }
    }

    /// Time inside host calls counts too.
    pub fn check_time(&self) -> Result<()> {
        let (setting, limit) = self.call.time_limit(&self.limits);
        let allowed = Duration::from_millis(limit.get().into());
        ensure!(self.stopwatch.spent() <= allowed, "it ran past {setting} = {limit}");
        Ok(())
    }

    fn tokenizer(&self) -> Result<&Arc<Tokenizer>> {
        let tokenizer = self.tokenizer.as_ref();
        tokenizer.ok_or_else(|| format_err!("it may call only `log` here"))
    }

    /// As a client's raw prompt is read. It can be as long as one, since `start` holds up no model.
    pub fn tokenize_prompt(&self, text: &str) -> Result<Vec<Token>> {
        let tokens = self.tokenizer()?.tokenize(text)?;
        self.check_time().map(|()| tokens)
    }

    fn vocabulary_with(&self, token: Token) -> Result<&Vocabulary> {
        let vocabulary = self.tokenizer()?.vocabulary();
        let known = vocabulary.tokens().contains(&token);
        ensure!(known, "it asked about token {token}, which doesn't exist");
        Ok(vocabulary)
    }
}

fn spend(spent: &mut usize, text: &str, setting: &str, limit_kb: u32) -> Result<()> {
    *spent += text.len() + MESSAGE_OVERHEAD;
    let within = *spent <= limit_kb as usize * 1024;
    ensure!(within, "it wrote more than {setting} = {limit_kb}");
    Ok(())
}

/// Checked and kept as text, because a tree of values can take 36 times the memory.
fn on_one_line(json: &str) -> serde_json::Result<Box<RawValue>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let line = serde_json::value::to_raw_value(&serde_transcode::Transcoder::new(&mut reader))?;
    reader.end().map(|()| line)
}

impl host::Host for Host {
    fn vocab_size(&mut self) -> Result<u32> {
        Ok(self.tokenizer()?.vocabulary().size() as u32)
    }

    fn token_bytes(&mut self, token: Token) -> Result<Vec<u8>> {
        Ok(self.vocabulary_with(token)?.bytes(token).to_vec())
    }

    fn is_control(&mut self, token: Token) -> Result<bool> {
        Ok(self.vocabulary_with(token)?.is_control(token))
    }

    fn end_tokens(&mut self) -> Result<Vec<Token>> {
        Ok(self.tokenizer()?.vocabulary().end_tokens().to_vec())
    }

    fn tokenize(&mut self, text: String) -> Result<Result<Vec<Token>, String>> {
        let limit = self.limits.tokenize_kb;
        let within = text.len() <= limit as usize * 1024;
        ensure!(within, "it passed more than tokenize_kb = {limit}");
        let tokenizer = Arc::clone(self.tokenizer()?);
        let tokens = self.spellings.spell(&tokenizer, text);
        self.check_time()?;
        Ok(tokens)
    }

    fn random(&mut self) -> Result<f64> {
        match &mut self.random {
            Some(stream) if self.call.shapes_output() => Ok(stream.next_unit()),
            _ => bail!("it may not call `random` here"),
        }
    }

    fn emit(&mut self, json: String) -> Result<()> {
        ensure!(self.call.shapes_output(), "it may not call `emit` here");
        spend(&mut self.emitted_bytes, &json, "emit_kb", self.limits.emit_kb)?;
        let value = on_one_line(&json)
            .map_err(|error| format_err!("what it emitted is not JSON: {error}"))?;
        self.emitted.push(value);
        Ok(())
    }

    fn log(&mut self, message: String) -> Result<()> {
        let mut logged = self.logged_bytes.load(Ordering::Relaxed);
        spend(&mut logged, &message, "log_kb", self.limits.log_kb)?;
        self.logged_bytes.store(logged, Ordering::Relaxed);
        // Quoted and escaped, so that it can't pass for a line of the server's.
        tracing::info!(target: "plugin", parent: &self.span, plugin = %self.name, "{message:?}");
        if message.starts_with("panicked at ") {
            self.panic = Some(message);
        }
        Ok(())
    }
}

// An error traps at once with its reason, where a plain refusal would end in an anonymous abort.
impl ResourceLimiter for Host {
    fn memory_growing(&mut self, old: usize, new: usize, most: Option<usize>) -> Result<bool> {
        let limit = self.limits.memory_mb;
        let allowed = (limit.get() as usize) << 20;
        let grows = grow(&mut self.memory_bytes, allowed, (old, new, most))
            .ok_or_else(|| format_err!("it needed more than memory_mb = {limit}"))?;
        let has_room = self.share.as_mut().is_none_or(|share| share.grow_to(self.memory_bytes));
        ensure!(
            has_room,
            "it needed more than is left of plugin_memory_mb, which all plugins share"
        );
        Ok(grows)
    }

    fn table_growing(&mut self, old: usize, new: usize, most: Option<usize>) -> Result<bool> {
        let limit = self.limits.table_elements;
        grow(&mut self.table_elements, limit as usize, (old, new, most))
            .ok_or_else(|| format_err!("it needed more than table_elements = {limit}"))
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }
}

/// Adds one memory's or table's growth to the total of all. `None` if that passes `allowed`.
fn grow(
    total: &mut usize,
    allowed: usize,
    (old, new, declared_most): (usize, usize, Option<usize>),
) -> Option<bool> {
    if declared_most.is_some_and(|most| new > most) {
        return Some(false);
    }
    *total = total.checked_add(new - old).filter(|&sum| sum <= allowed)?;
    Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_in(call: Export, milliseconds: u64) -> Host {
        let clock = Clock::start(wasmtime::Engine::default()).unwrap();
        let limits =
            Limits { step_ms: NonZeroU32::MAX, start_ms: NonZeroU32::MAX, ..Limits::default() };
        let mut host = Host::new("slow".into(), limits, None, &clock);
        host.begin(call);
        host.call_began -= Duration::from_millis(milliseconds);
        host
    }

    #[test]
    fn a_slow_call_yields_and_alerts_the_clock_if_it_can_hold_the_model() {
        for (call, alerts) in [(Export::Start, false), (Export::Step, true)] {
            let host = host_in(call, 2);
            assert!(matches!(host.on_tick(), Ok(UpdateDeadline::Yield(1))));
            assert_eq!(host.clock.is_alert(), alerts, "{call:?}");
        }
    }

    #[test]
    fn a_slow_call_that_no_tick_found_alerts_the_clock_too() {
        for (call, alerts) in [(Export::Start, false), (Export::Step, true)] {
            let host = host_in(call, 25);
            host.on_return().unwrap();
            assert_eq!(host.clock.is_alert(), alerts, "{call:?}");
        }
    }
}
