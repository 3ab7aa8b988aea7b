//! The processor time of one call, which a busy machine or a pause doesn't add to.

use std::cell::Cell;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

pub(crate) struct Stopwatch {
    spent: Cell<Duration>,
    last: Cell<Reading>,
}

#[derive(Clone, Copy)]
struct Reading {
    at: Instant,
    thread: ThreadId,
    thread_time: Duration,
}

impl Reading {
    fn now() -> Self {
        let thread_time = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
        Self { at: Instant::now(), thread: thread::current().id(), thread_time }
    }
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { spent: Cell::default(), last: Cell::new(Reading::now()) }
    }

    /// Leaves out what has happened since it was last read.
    pub fn skip(&self) {
        self.last.set(Reading::now());
    }

    /// Read it before the call yields, since it may go on in another thread.
    pub fn spent(&self) -> Duration {
        let now = Reading::now();
        let last = self.last.replace(now);
        let more = match last.thread == now.thread {
            true => now.thread_time - last.thread_time,
            // A slow turn gets a new thread, which has done nothing else.
            false => now.thread_time.min(now.at - last.at),
        };
        self.spent.update(|spent| spent + more);
        self.spent.get()
    }
}

#[test]
fn it_counts_work_on_any_thread_and_no_waiting() {
    let work = |stopwatch: &Stopwatch, until| while stopwatch.spent() < until {};
    let (stopwatch, step) = (Stopwatch::start(), Duration::from_millis(20));
    work(&stopwatch, step);
    thread::sleep(10 * step);
    let go_on = move || {
        let before = stopwatch.spent();
        work(&stopwatch, 2 * step);
        (before, Reading::now().thread_time)
    };
    let (before, own_time) = thread::spawn(go_on).join().unwrap();
    assert!((step..5 * step).contains(&before) && own_time + before >= 2 * step, "{before:?}");
}
