//! The thread that owns a model.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle, Thread};

use crate::Error;

pub(super) struct Worker<T> {
    // Dropped in this order: the thread stops once the sender is gone.
    sender: Sender<T>,
    joined: Joined,
}

struct Joined {
    thread: Thread,
    handle: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Worker<T> {
    pub fn spawn(
        name: &str,
        run: impl FnOnce(Receiver<T>) + Send + 'static,
    ) -> Result<Self, String> {
        let (sender, receiver) = channel();
        let handle = thread::Builder::new().name(name.into()).spawn(move || run(receiver));
        let handle = handle.map_err(|error| error.to_string())?;
        Ok(Self {
            sender,
            joined: Joined { thread: handle.thread().clone(), handle: Some(handle) },
        })
    }

    pub fn thread(&self) -> &Thread {
        &self.joined.thread
    }

    /// False after a panic.
    pub fn is_running(&self) -> bool {
        self.joined.handle.as_ref().is_some_and(|handle| !handle.is_finished())
    }

    pub fn send(&self, work: T) -> Result<(), Error> {
        self.sender.send(work).map_err(|_| Error::dropped())?;
        self.thread().unpark();
        Ok(())
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        self.thread.unpark();
        // A panic there was already reported, and its requests have failed.
        let _ = self.handle.take().map(JoinHandle::join);
    }
}
