//! How many cores the machine's other processes leave to this one.

use std::time::{Duration, Instant};

/// The kernel counts in ticks of 10 ms, so a shorter look would be mostly noise.
const WINDOW: Duration = Duration::from_millis(250);
/// An older count says little about now.
const STALE: Duration = Duration::from_secs(2);
/// From about this share of a core, waiting for the thread that shares it costs more than it gives.
const TAKEN: f64 = 0.35;

pub(super) struct Neighbours {
    usable_cores: usize,
    window_start: Option<Usage>,
    /// When the free cores were last counted, and how many they were.
    count: Option<(Instant, usize)>,
}

impl Neighbours {
    pub fn new(usable_cores: usize) -> Self {
        Self { usable_cores, window_start: None, count: None }
    }

    /// After a rest. What ran during it was in nobody's way, and may be a client that now waits.
    pub fn wake(&mut self) {
        self.window_start = self.usage();
        self.count.take_if(|(at, _)| at.elapsed() > STALE);
    }

    /// `None` until a window has passed, and where the system doesn't tell.
    pub fn free_cores(&mut self) -> Option<usize> {
        if let Some(start) = self.window_start.filter(|start| start.at.elapsed() >= WINDOW) {
            self.window_start = self.usage();
            self.count = self.window_start.map(|now| (now.at, now.free_cores_since(start)));
        }
        self.count.map(|(_, free)| free)
    }

    /// With more cores than are usable there is a quota, a share that others must give way to.
    /// With fewer, the kernel's list has gaps and doesn't line up with the mask.
    fn usage(&self) -> Option<Usage> {
        Usage::read().filter(|usage| usage.cores == self.usable_cores)
    }
}

/// Of the cores in this process's affinity mask.
#[derive(Clone, Copy)]
struct Usage {
    at: Instant,
    cores: usize,
    /// Seconds that other processes have run on them, from an arbitrary start.
    others: f64,
}

impl Usage {
    #[cfg(target_os = "linux")]
    fn read() -> Option<Self> {
        use procfs::CurrentSI;

        let process = procfs::process::Process::myself().ok()?;
        let (own, mask) = (process.stat().ok()?, process.status().ok()?.cpus_allowed_list?);
        let (mut cores, mut ticks) = (0, 0);
        for (index, time) in (0..).zip(procfs::KernelStats::current().ok()?.cpu_time) {
            if mask.iter().any(|&(first, last)| (first..=last).contains(&index)) {
                cores += 1;
                // Work of low priority gives way, unless ours is low too.
                ticks += time.user + time.system + if own.nice > 0 { time.nice } else { 0 };
            }
        }
        let others = ticks as f64 - (own.utime + own.stime) as f64;
        let others = others / procfs::ticks_per_second() as f64;
        Some(Self { at: Instant::now(), cores, others })
    }

    #[cfg(not(target_os = "linux"))]
    fn read() -> Option<Self> {
        None
    }

    fn free_cores_since(self, earlier: Self) -> usize {
        let load = (self.others - earlier.others) / (self.at - earlier.at).as_secs_f64();
        self.cores.saturating_sub((load + 1.0 - TAKEN).max(0.0) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_is_taken_by_a_good_share_of_it_and_not_by_noise() {
        let start = Usage { at: Instant::now(), cores: 4, others: 100.0 };
        let free = |seconds_run: f64| {
            let (at, others) = (start.at + Duration::from_secs(2), start.others + seconds_run);
            Usage { at, others, ..start }.free_cores_since(start)
        };
        let seconds_run = [-3.0, 0.0, 0.4, 1.0, 2.0, 2.2, 5.0, 8.0, 11.0];
        assert_eq!(seconds_run.map(free), [4, 4, 4, 3, 3, 3, 1, 0, 0]);
    }

    #[test]
    fn waking_keeps_a_recent_count_and_not_what_ran_meanwhile() {
        let after = |rest| {
            let at = Instant::now() - rest;
            let window_start = Some(Usage { at, cores: 4, others: 0.0 });
            let mut neighbours = Neighbours { usable_cores: 4, window_start, count: Some((at, 1)) };
            neighbours.wake();
            neighbours.free_cores()
        };
        assert_eq!([WINDOW, 2 * STALE].map(after), [Some(1), None]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_busy_process_is_seen_unless_there_is_a_quota() {
        use std::process::{Command, Stdio};

        let cores = Usage::read().unwrap().cores;
        let mut busy = Command::new("yes").stdout(Stdio::null()).spawn().unwrap();
        let (mut neighbours, mut with_quota) = (Neighbours::new(cores), Neighbours::new(cores - 1));
        with_quota.wake();
        neighbours.wake();
        let seen = (0..200).any(|_| {
            std::thread::sleep(WINDOW);
            neighbours.free_cores().is_some_and(|free| free < cores)
        });
        busy.kill().unwrap();
        busy.wait().unwrap();
        assert!(seen);
        assert_eq!(with_quota.free_cores(), None);
    }
}
