//! How many sequences may run or wait, in all and for one owner.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Error;

pub(crate) struct Admissions {
    all: Limit,
    /// Less than all, so that one owner can't keep the others out of the queue.
    share: usize,
    by_owner: Mutex<HashMap<String, Limit>>,
}

#[derive(Clone)]
struct Limit {
    size: usize,
    free: Arc<Semaphore>,
}

/// Places that are given back when this is dropped.
pub(crate) struct Places(Vec<OwnedSemaphorePermit>);

impl Admissions {
    pub fn new(slots: usize, queue: usize) -> Self {
        let queue = queue.min(1 << 24);
        Self {
            all: Limit::new(slots + queue),
            share: slots + queue - queue / 4,
            by_owner: Mutex::default(),
        }
    }

    /// `param` is the field that asked for `count`.
    pub fn take(
        &self,
        owner: Option<&str>,
        param: &'static str,
        count: usize,
    ) -> Result<Places, Error> {
        let own = owner.map(|owner| {
            let mut by_owner = self.by_owner.lock().unwrap_or_else(PoisonError::into_inner);
            by_owner.entry(owner.to_owned()).or_insert_with(|| Limit::new(self.share)).clone()
        });
        let limits = own.iter().chain([&self.all]);
        limits.map(|limit| limit.take(param, count)).collect::<Result<_, _>>().map(Places)
    }
}

impl Limit {
    fn new(size: usize) -> Self {
        Self { size, free: Arc::new(Semaphore::new(size)) }
    }

    fn take(&self, param: &'static str, count: usize) -> Result<OwnedSemaphorePermit, Error> {
        if count > self.size {
            let message = format!("{count} are more than the {} that can run or wait", self.size);
            return Err(Error::invalid(param, message));
        }
        Arc::clone(&self.free).try_acquire_many_owned(count as u32).map_err(|_| Error::Busy)
    }
}

impl Places {
    pub fn split_one(&mut self) -> Self {
        Self(self.0.iter_mut().filter_map(|permit| permit.split(1)).collect())
    }
}

#[test]
fn one_owner_cannot_fill_the_queue() {
    let admissions = Admissions::new(2, 8);
    let mut greedy = admissions.take(Some("greedy"), "n", 8).unwrap();
    assert_eq!(admissions.take(Some("greedy"), "n", 1).err(), Some(Error::Busy));
    let _other = admissions.take(Some("other"), "n", 2).unwrap();
    assert_eq!(admissions.take(None, "n", 1).err(), Some(Error::Busy));
    drop(greedy.split_one());
    assert!(admissions.take(Some("greedy"), "n", 1).is_ok());
}
