//! The memory of all running plugins together.
//!
//! An instance starts only if its snapshot and some headroom fit, so one that stays within those
//! never fails for another's sake. Growth past them shares half of the whole, which leaves the other
//! half for new requests however greedy the running ones are.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const HEADROOM: usize = 16 << 20;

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
    assured: usize,
    growth: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self(Mutex::new(Totals { most: usize::MAX, taken: 0, growth: 0 }))
    }
}

impl Budget {
    pub fn limit(&self, bytes: usize) {
        self.totals().most = bytes;
    }

    pub fn taken(&self) -> usize {
        self.totals().taken
    }

    /// For an instance that starts with `snapshot` bytes, and may have `most`.
    pub fn share(self: &Arc<Self>, snapshot: usize, most: usize) -> Option<Share> {
        let (assured, mut totals) = (most.min(snapshot + HEADROOM), self.totals());
        totals.taken = Some(totals.taken + assured).filter(|&taken| taken <= totals.most)?;
        Some(Share { budget: Arc::clone(self), assured, growth: 0 })
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Share {
    /// Whether the instance may have this many bytes in all.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let more = bytes.saturating_sub(self.assured + self.growth);
        let totals = &mut *self.budget.totals();
        let fits = totals.taken + more <= totals.most && totals.growth + more <= totals.most / 2;
        if fits {
            for count in [&mut totals.taken, &mut totals.growth, &mut self.growth] {
                *count += more;
            }
        }
        fits || more == 0
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut totals = self.budget.totals();
        totals.taken -= self.assured + self.growth;
        totals.growth -= self.growth;
    }
}

#[test]
fn a_greedy_instance_leaves_room_for_modest_ones() {
    const MB: usize = 1 << 20;
    let budget = Arc::new(Budget::default());
    budget.limit(100 * MB);
    let mut greedy = budget.share(4 * MB, 256 * MB).unwrap();
    assert!(greedy.grow_to(70 * MB) && !greedy.grow_to(71 * MB));
    let mut modest = budget.share(4 * MB, 256 * MB).unwrap();
    assert!(budget.share(4 * MB, 256 * MB).is_none());
    budget.limit(MB);
    assert!(modest.grow_to(20 * MB) && !modest.grow_to(21 * MB));
    drop((greedy, modest));
    assert_eq!(budget.taken(), 0);
}
