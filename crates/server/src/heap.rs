//! Left alone, glibc keeps what a busy moment took: up to 64 MB in each of eight arenas to a core.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use crate::metrics::Metrics;

const PERIOD: Duration = Duration::from_secs(5);

/// Call it before there is a second thread.
pub fn bound_what_is_kept() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set numbers. The largest vocabulary's logits are below both thresholds,
    // so a step doesn't go to the system for memory.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 4);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// Only between requests, because it locks each arena in turn.
pub async fn trim_when_idle(metrics: Arc<Metrics>) {
    loop {
        tokio::time::sleep(PERIOD).await;
        if metrics.open_requests.get() == 0 {
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            // SAFETY: it takes no pointer, and gives back only pages that are free.
            unsafe {
                libc::malloc_trim(0);
            }
        }
    }
}
