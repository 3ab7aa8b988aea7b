//! Gives instances' memory back without holding up the model's thread, on which they are dropped.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Giving back more than this takes milliseconds.
const QUICK_BYTES: usize = 32 << 20;

/// A request's plugins and samples all end at once, so what is freed this close together adds up.
const BURST: Duration = Duration::from_millis(10);

/// What the freeing thread has yet to drop, or `None` while there is no such thread.
static WAITING: Mutex<Option<Vec<Box<dyn Send>>>> = Mutex::new(None);

/// Drops `owner` here if that is quick, so that the client's next request finds its budget back.
pub(crate) fn free(owner: impl Send + 'static, bytes: usize) {
    if !is_quick(bytes, Instant::now()) {
        free_elsewhere(Box::new(owner));
    }
}

fn is_quick(bytes: usize, now: Instant) -> bool {
    thread_local!(static FREED: Cell<Option<(Instant, usize)>> = const { Cell::new(None) });
    let burst = FREED.get().filter(|&(last, _)| now - last < BURST);
    let total = bytes + burst.map_or(0, |(_, freed)| freed);
    if total <= QUICK_BYTES {
        FREED.set(Some((now, total)));
    }
    total <= QUICK_BYTES
}

fn free_elsewhere(owner: Box<dyn Send>) {
    let mut waiting = WAITING.lock();
    let has_thread = waiting.is_some();
    waiting.get_or_insert_default().push(owner);
    drop(waiting);
    if !has_thread && thread::Builder::new().name("plugin-free".into()).spawn(drain).is_err() {
        drain();
    }
}

fn drain() {
    loop {
        let mut waiting = WAITING.lock();
        let Some(owner) = waiting.as_mut().and_then(Vec::pop) else {
            *waiting = None;
            return;
        };
        drop(waiting);
        drop(owner);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};
    use std::thread::ThreadId;

    use super::*;

    struct Witness(Sender<ThreadId>);

    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.send(thread::current().id()).unwrap();
        }
    }

    #[test]
    fn what_is_freed_together_adds_up() {
        let (start, half) = (Instant::now(), QUICK_BYTES / 2);
        let quick = [half, QUICK_BYTES, half, 1].map(|bytes| is_quick(bytes, start));
        assert_eq!(quick, [true, false, true, false]);
        assert!(is_quick(QUICK_BYTES, start + BURST));
    }

    #[test]
    fn all_is_freed_and_only_the_small_here() {
        let (sender, threads) = channel();
        let freed_here = |count, bytes| {
            (0..count).for_each(|_| free(Witness(sender.clone()), bytes));
            threads.iter().take(count).filter(|&id| id == thread::current().id()).count()
        };
        assert_eq!(freed_here(8, 1 << 20), 8);
        // Again and again, because the other thread ends whenever it is idle.
        (0..20).for_each(|_| assert_eq!(freed_here(64, QUICK_BYTES + 1), 0));
    }
}
