//! glibc keeps what a busy moment took, in an arena for each thread, until it is told to let go.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use crate::metrics::Metrics;

const PERIOD: Duration = Duration::from_secs(5);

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
