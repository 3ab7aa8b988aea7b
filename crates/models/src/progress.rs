/// Hears of long work, one task at a time.
pub trait Progress {
    fn begin(&self, task: &str, total_bytes: u64);
    fn advance(&self, bytes: u64);
}

pub struct NoProgress;

impl Progress for NoProgress {
    fn begin(&self, _task: &str, _total_bytes: u64) {}
    fn advance(&self, _bytes: u64) {}
}
