/// Hears of long work, one task at a time.
pub trait Reporter {
    fn begin(&self, task: &str, total_bytes: u64);
    fn advance(&self, bytes: u64);
}

pub struct Unreported;

impl Reporter for Unreported {
    fn begin(&self, _task: &str, _total_bytes: u64) {}
    fn advance(&self, _bytes: u64) {}
}
