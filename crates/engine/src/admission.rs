//! How many sequences may run or wait, in all and for one owner.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Argument, Error};

/// Sequences that were admitted and haven't ended.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Load {
    pub running: usize,
    pub waiting: usize,
}

#[derive(Clone)]
pub(crate) struct Admissions(Arc<Mutex<Counts>>);

struct Counts {
    slots: usize,
    queue: usize,
    taken: usize,
    by_owner: HashMap<String, usize>,
    /// For the owners that have a limit of their own.
    most_by_owner: HashMap<String, usize>,
}

/// Places that are given back when this is dropped.
pub(crate) struct Places {
    admissions: Admissions,
    owner: Option<String>,
    count: usize,
}

impl Admissions {
    pub fn new(slots: usize, queue: usize) -> Self {
        Self(Arc::new(Mutex::new(Counts {
            slots,
            queue,
            taken: 0,
            by_owner: HashMap::new(),
            most_by_owner: HashMap::new(),
        })))
    }

    pub fn set_queue(&self, queue: usize) {
        self.0.lock().queue = queue;
    }

    pub fn limit_owner(&self, owner: &str, most: usize) {
        self.0.lock().most_by_owner.insert(owner.to_owned(), most);
    }

    pub fn load(&self) -> Load {
        let Counts { slots, taken, .. } = *self.0.lock();
        Load { running: taken.min(slots), waiting: taken.saturating_sub(slots) }
    }

    /// `argument` is what asked for `count`.
    pub fn take(
        &self,
        owner: Option<&str>,
        argument: Argument,
        count: usize,
    ) -> Result<Places, Error> {
        let counts = &mut *self.0.lock();
        let all = counts.slots.saturating_add(counts.queue);
        // Less than all, so that one owner can't keep the others out of the queue.
        let share = if owner.is_some() { all - counts.queue / 4 } else { all };
        let own_limit = owner.and_then(|owner| counts.most_by_owner.get(owner));
        let share = own_limit.map_or(share, |&most| most.min(share));
        if count > share {
            let message = format!("{count} are more than the {share} that can run or wait");
            return Err(Error::invalid(argument, message));
        }
        let own = owner.map(|owner| counts.by_owner.entry(owner.to_owned()).or_default());
        if counts.taken + count > all || own.as_deref().is_some_and(|own| own + count > share) {
            return Err(Error::Busy);
        }
        counts.taken += count;
        own.into_iter().for_each(|own| *own += count);
        Ok(Places { admissions: self.clone(), owner: owner.map(str::to_owned), count })
    }
}

impl Places {
    pub fn split_one(&mut self) -> Self {
        let count = self.count.min(1);
        self.count -= count;
        Self { admissions: self.admissions.clone(), owner: self.owner.clone(), count }
    }
}

impl Drop for Places {
    fn drop(&mut self) {
        let counts = &mut *self.admissions.0.lock();
        counts.taken -= self.count;
        if let Some(own) = self.owner.as_ref().and_then(|owner| counts.by_owner.get_mut(owner)) {
            *own -= self.count;
        }
    }
}

#[test]
fn one_owner_cannot_fill_the_queue() {
    let admissions = Admissions::new(2, 8);
    let mut greedy = admissions.take(Some("greedy"), Argument::Samples, 8).unwrap();
    assert_eq!(admissions.take(Some("greedy"), Argument::Samples, 1).err(), Some(Error::Busy));
    let _other = admissions.take(Some("other"), Argument::Samples, 2).unwrap();
    assert_eq!(admissions.take(None, Argument::Samples, 1).err(), Some(Error::Busy));
    drop(greedy.split_one());
    assert!(admissions.take(Some("greedy"), Argument::Samples, 1).is_ok());
}
