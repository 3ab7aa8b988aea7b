//! Ticks wasmtime's epoch, at which running plugins check their time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

/// Each tick takes a core from the model for a moment, so they are no closer than need be.
const TICK: Duration = Duration::from_millis(5);

/// Ticks while any instance exists, and sleeps otherwise.
pub(crate) struct Clock {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    instances: AtomicUsize,
    stopped: AtomicBool,
}

/// Keeps the clock ticking, even after the `Clock` is dropped.
pub(crate) struct Ticking {
    state: Arc<State>,
}

impl Clock {
    pub fn start(engine: wasmtime::Engine) -> std::io::Result<Self> {
        let state = Arc::new(State::default());
        let shared = Arc::clone(&state);
        let tick = move || {
            loop {
                if shared.instances.load(Ordering::Acquire) > 0 {
                    thread::sleep(TICK);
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
        self.state.instances.fetch_add(1, Ordering::Release);
        self.thread.unpark();
        Ticking { state: Arc::clone(&self.state) }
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
