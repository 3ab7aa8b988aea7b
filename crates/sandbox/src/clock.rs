//! Ticks wasmtime's epoch, at which running plugins check their time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

/// Each tick takes a core from the model for 20 µs or more, so they are rare while plugins are quick.
const CALM_TICK: Duration = Duration::from_millis(50);

/// Once a call was slow. A tick is how long such a call can hold the model's thread.
pub(crate) const ALERT_TICK: Duration = Duration::from_millis(5);

/// A minute's worth, so that a plugin can't win a calm tick more often.
const ALERT_TICKS: u32 = 12_000;

/// Ticks while any instance exists, and sleeps otherwise.
pub(crate) struct Clock {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    instances: AtomicUsize,
    alert_ticks_left: AtomicU32,
    stopped: AtomicBool,
}

impl State {
    fn next_tick(&self) -> Duration {
        let count_down = |left: u32| left.checked_sub(1);
        match self.alert_ticks_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count_down) {
            Ok(_) => ALERT_TICK,
            Err(_) => CALM_TICK,
        }
    }
}

/// Keeps the clock ticking, even after the `Clock` is dropped.
pub(crate) struct Ticking {
    state: Arc<State>,
    thread: Thread,
}

impl Clock {
    pub fn start(engine: wasmtime::Engine) -> std::io::Result<Self> {
        let state = Arc::new(State::default());
        let shared = Arc::clone(&state);
        let tick = move || {
            loop {
                if shared.instances.load(Ordering::Acquire) > 0 {
                    thread::park_timeout(shared.next_tick());
                    engine.increment_epoch();
                } else if shared.stopped.load(Ordering::Acquire) {
                    return;
                } else {
                    thread::park();
                }
            }
        };
        let thread = thread::Builder::new().name("plugin-clock".into());
        let thread = thread.spawn(tick)?.thread().clone();
        Ok(Self { state, thread })
    }

    pub fn keep_ticking(&self) -> Ticking {
        if self.state.instances.fetch_add(1, Ordering::Release) == 0 {
            self.thread.unpark();
        }
        Ticking { state: Arc::clone(&self.state), thread: self.thread.clone() }
    }
}

impl Ticking {
    /// Quickens the ticks for all plugins.
    pub fn alert(&self) {
        if self.state.alert_ticks_left.swap(ALERT_TICKS, Ordering::Relaxed) == 0 {
            self.thread.unpark();
        }
    }

    #[cfg(test)]
    pub fn is_alert(&self) -> bool {
        self.state.next_tick() == ALERT_TICK
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.state.instances.fetch_sub(1, Ordering::Release);
    }
}

#[test]
fn ticks_are_close_for_a_minute_after_the_last_alert() {
    let clock = Ticking { state: Arc::default(), thread: thread::current() };
    let ticks = || std::iter::repeat_with(|| clock.state.next_tick());
    assert_eq!(ticks().next(), Some(Duration::from_millis(50)));
    clock.alert();
    assert_eq!(ticks().nth(100), Some(Duration::from_millis(5)));
    clock.alert();
    let alert_for: Duration = ticks().take_while(|&tick| tick != CALM_TICK).sum();
    assert_eq!(alert_for, Duration::from_secs(60));
}
