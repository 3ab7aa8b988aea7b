use std::cell::RefCell;
use std::io::{IsTerminal, stderr};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::printable;

/// A bar per task on a terminal, and a line of the log per task elsewhere.
#[derive(Default)]
pub struct ProgressBars {
    current: RefCell<Option<ProgressBar>>,
}

impl logitbox_models::Reporter for ProgressBars {
    fn begin(&self, task: &str, total_bytes: u64) {
        const WORTH_SHOWING: u64 = 1 << 20;
        const LAYOUT: &str = "{msg:30!} {wide_bar} {bytes}/{total_bytes} {eta:>4}";
        self.current.take();
        if total_bytes < WORTH_SHOWING {
            return;
        }
        let task = printable(task);
        if !stderr().is_terminal() {
            return tracing::info!(target: "logitbox_models", "{task} ({})", HumanBytes(total_bytes));
        }
        let style = ProgressStyle::with_template(LAYOUT).expect("the layout is valid");
        let bar = ProgressBar::new(total_bytes).with_style(style);
        let bar = bar.with_message(task).with_finish(ProgressFinish::AndClear);
        self.current.replace(Some(bar));
    }

    fn begin_unmeasured(&self, task: &str) {
        self.current.take();
        if !stderr().is_terminal() {
            return tracing::info!(target: "logitbox_models", "{task}");
        }
        let spinner = ProgressBar::new_spinner().with_message(printable(task));
        spinner.enable_steady_tick(Duration::from_millis(200));
        self.current.replace(Some(spinner.with_finish(ProgressFinish::AndClear)));
    }

    fn advance(&self, bytes: u64) {
        if let Some(bar) = &*self.current.borrow() {
            bar.inc(bytes);
        }
    }
}

/// A bar over a number of equal steps, on a terminal. It is cleared when dropped.
pub struct Counter(ProgressBar);

impl Counter {
    pub fn new(unit: &'static str, total: usize) -> Self {
        const LAYOUT: &str = "{wide_bar} {pos}/{len} {msg} {eta:>4}";
        let style = ProgressStyle::with_template(LAYOUT).expect("the layout is valid");
        let bar = ProgressBar::new(total as u64).with_style(style).with_message(unit);
        bar.tick();
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn advance(&self) {
        self.0.inc(1);
    }
}
