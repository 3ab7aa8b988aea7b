/// Hears of long work, one task at a time.
pub trait Reporter {
    fn begin(&self, task: &str, total_bytes: u64);
    fn advance(&self, bytes: u64);
    /// For a task that doesn't tell how far it is.
    fn begin_unmeasured(&self, task: &str);
}
