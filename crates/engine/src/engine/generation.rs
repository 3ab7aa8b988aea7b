use std::task;
use std::thread::Thread;

use crate::{Error, Event};

/// A request's events: pieces, then `Finished` or `Failed`. Dropping it cancels the request.
pub struct Generation {
    pub(super) events: tokio::sync::mpsc::Receiver<Event>,
    pub(super) scheduler: Thread,
}

impl Generation {
    pub async fn next(&mut self) -> Event {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// For waiting on several generations at once.
    pub fn poll_next(&mut self, context: &mut task::Context) -> task::Poll<Event> {
        let event = task::ready!(self.events.poll_recv(context));
        // The sequence may have paused for this reader.
        self.scheduler.unpark();
        task::Poll::Ready(event.unwrap_or_else(|| Event::Failed(Error::dropped())))
    }

    pub fn blocking_next(&mut self) -> Event {
        futures_lite::future::block_on(self.next())
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        self.events.close();
        self.scheduler.unpark();
    }
}
