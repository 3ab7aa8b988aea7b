//! The memory of all running plugins together.
//!
//! An instance starts only if its snapshot and some headroom fit, so one that stays within those
//! never fails for another's sake. One account may take half of the whole, and so may all growth
//! past the headroom, which leaves room for others however greedy a client or a plugin is.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

pub(crate) const HEADROOM: usize = 16 << 20;

/// For a fork, beyond what its original has. A search has many, and most live for one token.
pub(crate) const FORK_HEADROOM: usize = 1 << 20;

/// What the instances of one client have taken together.
#[derive(Clone, Default)]
pub struct Account(Arc<AtomicUsize>);

pub(crate) struct Budget(Mutex<Totals>);

struct Totals {
    most: usize,
    taken: usize,
    /// The part of `taken` that is past its instances' headroom.
    growth: usize,
}

/// One instance's part, which goes back when this is dropped.
pub(crate) struct Share {
    budget: Arc<Budget>,
    account: Account,
    assured: usize,
    growth: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self(Mutex::new(Totals { most: usize::MAX, taken: 0, growth: 0 }))
    }
}

impl Totals {
    fn take(&mut self, bytes: usize, account: &Account) -> bool {
        let fits =
            self.taken + bytes <= self.most && account.0.load(Relaxed) + bytes <= self.most / 2;
        if fits {
            self.taken += bytes;
            account.0.fetch_add(bytes, Relaxed);
        }
        fits
    }
}

impl Budget {
    pub fn limit(&self, bytes: usize) {
        self.0.lock().most = bytes;
    }

    pub fn taken(&self) -> usize {
        self.0.lock().taken
    }

    pub fn share(self: &Arc<Self>, assured: usize, account: &Account) -> Option<Share> {
        let share =
            || Share { budget: Arc::clone(self), account: account.clone(), assured, growth: 0 };
        self.0.lock().take(assured, account).then(share)
    }
}

impl Share {
    /// Whether the instance may have this many bytes in all.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.assured + self.growth);
        let mut totals = self.budget.0.lock();
        let fits = totals.growth + more <= totals.most / 2 && totals.take(more, &self.account);
        if fits {
            totals.growth += more;
            self.growth += more;
        }
        fits || more == 0
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut totals = self.budget.0.lock();
        totals.taken -= self.assured + self.growth;
        totals.growth -= self.growth;
        self.account.0.fetch_sub(self.assured + self.growth, Relaxed);
    }
}

#[test]
fn the_greedy_leave_room_for_the_modest() {
    let (budget, [a, b, c]) = (Arc::new(Budget::default()), [(); 3].map(|()| Account::default()));
    budget.limit(100);
    let mut first = budget.share(10, &a).unwrap();
    assert!(first.grow_to(50) && !first.grow_to(51) && budget.share(1, &a).is_none());
    let mut second = budget.share(10, &b).unwrap();
    assert!(second.grow_to(20) && !second.grow_to(21));
    let mut modest = budget.share(30, &c).unwrap();
    assert!(budget.share(1, &c).is_none());
    budget.limit(1);
    assert!(modest.grow_to(30) && !modest.grow_to(31));
    drop((first, second, modest));
    assert_eq!((budget.taken(), a.0.load(Relaxed)), (0, 0));
}
